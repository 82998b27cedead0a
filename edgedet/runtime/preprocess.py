"""Fit a frame into the graph's input, and map boxes back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgedet.errors import InputError
from edgedet.runtime.images import ImageLike, load_reduced
from edgedet.runtime.manifest import Preprocess
from edgedet.runtime.resize import resize_into


@dataclass(frozen=True)
class Placement:
    """Where a frame's pixels lie in the input. The inverse uses these numbers and rounds nothing again."""

    frame_height: int
    frame_width: int
    top: int
    left: int
    height: int
    width: int

    def to_frame(self, boxes: np.ndarray) -> np.ndarray:
        corner = np.array([self.left, self.top] * 2, np.float32)
        frame = np.array([self.frame_width, self.frame_height] * 2, np.float32)
        pasted = np.array([self.width, self.height] * 2, np.float32)
        return np.minimum(np.maximum((boxes - corner) * (frame / pasted), 0), frame)


def place(frame_height: int, frame_width: int, settings: Preprocess) -> Placement:
    if settings.fit == "stretch":
        return Placement(frame_height, frame_width, 0, 0, settings.height, settings.width)
    ratio = min(settings.height / frame_height, settings.width / frame_width)
    height, width = max(1, round(frame_height * ratio)), max(1, round(frame_width * ratio))
    if settings.fit == "top-left":
        return Placement(frame_height, frame_width, 0, 0, height, width)
    top, left = (settings.height - height) // 2, (settings.width - width) // 2
    return Placement(frame_height, frame_width, top, left, height, width)


def prepare(image: ImageLike, settings: Preprocess, color: str = "rgb") -> tuple[np.ndarray, Placement]:
    """The uint8 RGB input of shape (1, height, width, 3), and where the frame went."""

    def placed_size(frame_height: int, frame_width: int) -> tuple[int, int]:
        placement = place(frame_height, frame_width, settings)
        return placement.height, placement.width

    frame, frame_size = load_reduced(image, placed_size)
    placement = place(*frame_size, settings)
    canvas = np.empty((1, settings.height, settings.width, 3), np.uint8)
    # A colour is filled in by whole rows: NumPy is slow on an inner axis of 3.
    is_colour = isinstance(settings.pad_value, tuple)
    canvas[:] = (
        np.tile(np.array(settings.pad_value, np.uint8), (settings.width, 1))
        if is_colour
        else settings.pad_value
    )
    window = canvas[0, placement.top :, placement.left :][: placement.height, : placement.width]
    resize_into(frame, window, reverse_channels=is_bgr(image, color))
    return canvas, placement


def is_bgr(image: ImageLike, color: str) -> bool:
    """`color` describes arrays only: files and PIL images know their own order."""
    if color not in ("rgb", "bgr"):
        raise InputError(f"color must be 'rgb' or 'bgr', not {color!r}.")
    return color == "bgr" and isinstance(image, np.ndarray)
