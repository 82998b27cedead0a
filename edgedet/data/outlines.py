"""Labelled masks as their files give them, polygons or run lengths. They become pixels one image at a time."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from edgedet.extras import require
from edgedet.runtime.masks import Masks


class Outline(NamedTuple):
    shape: list[np.ndarray] | dict[str, Any]
    """Polygons as [x1, y1, x2, y2, ...] in pixels, or COCO's compressed run lengths."""
    area: float | None = None
    """What the labels state, if anything."""

    @classmethod
    def of_box(cls, box: np.ndarray) -> Outline:
        return cls([box[[0, 1, 2, 1, 2, 3, 0, 3]]])

    @classmethod
    def of_runs(cls, counts: list[int] | str, size: tuple[int, int], area: float | None) -> Outline:
        """Raises ValueError or TypeError for counts that cannot be."""
        return cls(_coco_masks().frPyObjects({"size": list(size), "counts": counts}, *size), area)


def draw_outlines(outlines: Sequence[Outline], size: tuple[int, int]) -> Masks:
    """The very pixels that COCO's own tools give."""
    tools = _coco_masks()

    def pixels(shape: list[np.ndarray] | dict[str, Any]) -> np.ndarray:
        if isinstance(shape, list):
            shape = tools.merge(tools.frPyObjects([polygon.tolist() for polygon in shape], *size))
        return tools.decode(shape).view(bool)

    return Masks.from_images((pixels(outline.shape) for outline in outlines), size)


def _coco_masks() -> Any:
    return require("hotcoco", "validate").mask
