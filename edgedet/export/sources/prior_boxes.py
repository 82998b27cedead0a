"""Turn a library's list of anchor boxes into a decoder's grid."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Sequence

import numpy as np

from edgedet.errors import ModelError
from edgedet.export.sources import plain
from edgedet.export.sources.base import Size
from edgedet.graph import shape_of

_TOLERANCE_PIXELS = 0.01


def anchor_grids(boxes: np.ndarray, shapes: Sequence[tuple[int, ...]], size: Size) -> list[dict[str, Any]]:
    """`boxes` are xyxy, level by level. A level's shape is its rows, columns and anchors in a cell."""
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    if ends[-1] != len(boxes):
        raise ModelError(
            f"The model has {len(boxes)} anchors for {ends[-1]} predictions. Export it at its own size."
        )
    levels = np.split(boxes.astype(np.float64), ends[:-1])
    return [_grid(level.reshape(*shape, 4), size) for level, shape in zip(levels, shapes)]


def torchvision_levels(
    maps: Sequence[dict[str, Any]], generator: Any, features: Sequence[Any], size: Size
) -> list[dict[str, Any]]:
    """Each level's maps, joined with the grid of the anchors that torchvision's generator lays over them."""
    images = SimpleNamespace(tensors=features[0].new_zeros(1, 3, *size), image_sizes=[size])
    (priors,) = generator(images, features)
    shapes = [(*shape_of(level["boxes"])[2:], shape_of(level["boxes"])[1] // 4) for level in maps]
    return [{**level, **grid} for level, grid in zip(maps, anchor_grids(priors.numpy(), shapes, size))]


def _grid(boxes: np.ndarray, size: Size) -> dict[str, Any]:
    centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[0, 0, :, 2:] - boxes[0, 0, :, :2]
    first, steps = centres[0, 0, 0], np.array(boxes.shape[1::-1]) - 1
    stride = np.where(steps > 0, (centres[-1, -1, 0] - first) / np.maximum(steps, 1), size[::-1])
    regular = plain.around(first + plain.cell_positions(boxes) * stride, sizes)
    if np.abs(regular - boxes).max() > _TOLERANCE_PIXELS:
        raise ModelError(
            "The model's anchors do not lie on a regular grid. Pass a --description of its decoded boxes."
        )
    grid = {"stride": stride, "offset": first / stride, "anchors": sizes}
    return {key: values.round(5).tolist() for key, values in grid.items()}
