"""Draw detections on a picture."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from edgedet.runtime.images import ImageLike, load_image
from edgedet.runtime.preprocess import is_bgr

if TYPE_CHECKING:
    from edgedet.runtime.detections import Detections

# Steps of the golden angle keep the hues of neighbouring classes far apart.
_HUE_STEP = 137.5
_MASK_OPACITY = np.uint8(110)


def draw_detections(image: ImageLike, found: Detections, color: str = "rgb") -> Image.Image:
    pixels = load_image(image)
    picture = Image.fromarray(pixels[..., ::-1] if is_bgr(image, color) else pixels)
    pen = ImageDraw.Draw(picture)
    line = max(2, round(max(picture.size) / 400))
    font = ImageFont.load_default(size=6 * line)
    inks = [
        ImageColor.getrgb(f"hsv({(class_id * _HUE_STEP + 50) % 360:.0f},70%,100%)")
        for class_id in found.class_ids.tolist()
    ]
    if found.masks is not None:
        for index in reversed(range(len(found))):
            tint = Image.fromarray(found.masks.crop(index) * _MASK_OPACITY)
            picture.paste(inks[index], tuple(found.masks.windows[index].tolist()), tint)
    rows = zip(found.boxes.tolist(), found.scores.tolist(), inks, found.labels)
    # Best last, so that it lies on top.
    for (x1, y1, x2, y2), score, ink, label in reversed(list(rows)):
        pen.rectangle((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), outline=ink, width=line)
        caption = f"{label} {score:.2f}"
        _, _, text_width, text_height = pen.textbbox((0, 0), caption, font)
        width, height = text_width + 2 * line, text_height + line
        left, top = max(0, min(x1, picture.width - width)), max(0, y1 - height)
        pen.rectangle((left, top, left + width, top + height), fill=ink)
        pen.text((left + line, top), caption, fill="black", font=font)
    return picture
