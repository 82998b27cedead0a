"""The result of one call."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from edgedet.errors import InputError
from edgedet.runtime.images import ImageLike
from edgedet.runtime.masks import Masks

if TYPE_CHECKING:
    from PIL.Image import Image

MASK_FORMS = ("rle", "polygons")


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects found in one frame, best first. The arrays belong to this result; no later call touches them."""

    boxes: np.ndarray
    """(N, 4) float32: left, top, right, bottom, in pixels of the frame."""
    scores: np.ndarray
    class_ids: np.ndarray
    class_names: tuple[str, ...] = field(repr=False)
    """Every label of the model, by class id."""
    masks: Masks | None = None
    """None if the model predicts no masks, or the call wanted none."""

    @property
    def labels(self) -> list[str]:
        return [self.class_names[class_id] for class_id in self.class_ids.tolist()]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: int | slice | np.ndarray) -> Detections:
        """The detections at an index, a slice or a mask, such as `found[found.scores > 0.5]`."""
        rows = np.atleast_1d(np.arange(len(self))[selection])
        masks = None if self.masks is None else self.masks.take(rows)
        return Detections(self.boxes[rows], self.scores[rows], self.class_ids[rows], self.class_names, masks)

    def to_dict(self, masks: str | None = None) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`. With `masks` as "rle" or "polygons", each detection has a "mask"."""
        boxes = self.boxes.astype(np.float64).round(2).tolist()
        scores = self.scores.astype(np.float64).round(5).tolist()
        rows = [
            {"box": box, "score": score, "class_id": class_id, "label": label}
            for box, score, class_id, label in zip(boxes, scores, self.class_ids.tolist(), self.labels)
        ]
        if masks is not None:
            if masks not in MASK_FORMS:
                raise InputError(f"Masks are written as {' or '.join(MASK_FORMS)}, not as {masks!r}.")
            if self.masks is None:
                raise InputError(
                    "These detections have no masks. Export a segmentation model, or ask for none."
                )
            for row, mask in zip(rows, self.masks.to_rle() if masks == "rle" else self.masks.to_polygons()):
                row["mask"] = mask
        return {"detections": rows}

    def draw(self, image: ImageLike, color: str = "rgb") -> Image:
        """A copy of `image` with the masks, boxes and labels on it."""
        from edgedet.runtime.drawing import draw_detections

        return draw_detections(image, self, color)
