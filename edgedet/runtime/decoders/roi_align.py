"""RoIAlign over a feature pyramid, as torchvision's detectors pool their regions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping, Sequence

import numpy as np

from edgedet.runtime.boxes import box_area

_MAX_SAMPLES = 16


@dataclass(frozen=True)
class Pooler:
    features: Sequence[str]
    strides: Sequence[float]
    samples: int
    """Along each side of a bin."""
    first_side: float
    """A box goes to the first map until its side is twice this, then to the next, and so on."""

    def __post_init__(self) -> None:
        if type(self.samples) is not int or not 0 < self.samples <= _MAX_SAMPLES:
            raise ValueError(f"samples must be a whole number up to {_MAX_SAMPLES}")
        if not (len(self.features) == len(self.strides) and min(*self.strides, self.first_side) > 0):
            raise ValueError(f"impossible pooling: {self}")

    def __call__(self, maps: Mapping[str, np.ndarray], boxes: np.ndarray, bins: int) -> np.ndarray:
        """(N, bins, bins, channels), from float maps of (height, width, channels)."""
        sides = np.sqrt(np.maximum(box_area(boxes), 1e-6))
        levels = np.floor(np.log2(sides / self.first_side) + 1e-6).clip(0, len(self.features) - 1)
        pooled = np.empty((len(boxes), bins, bins, maps[self.features[0]].shape[2]), np.float32)
        for level, (name, stride) in enumerate(zip(self.features, self.strides)):
            rows = np.flatnonzero(levels == level)
            pooled[rows] = roi_align(maps[name], boxes[rows] / np.float32(stride), bins, self.samples)
        return pooled


def roi_align(features: np.ndarray, boxes: np.ndarray, bins: int, samples: int) -> np.ndarray:
    """The mean of bilinear samples is separable, so each box takes two small matrix products and no gathering."""
    height, width, channels = features.shape
    downs, row_spans = _weights(boxes[:, 1], boxes[:, 3], height, bins, samples)
    acrosses, column_spans = _weights(boxes[:, 0], boxes[:, 2], width, bins, samples)
    lines = features.reshape(height, -1)
    pooled = np.empty((len(boxes), bins, bins, channels), np.float32)
    for result, down, across, (top, bottom), (left, right) in zip(
        pooled, downs, acrosses, row_spans, column_spans
    ):
        bands = down[:, top:bottom] @ lines[top:bottom, left * channels : right * channels]
        np.matmul(across[:, left:right], bands.reshape(bins, -1, channels), out=result)
    return pooled


def _weights(
    starts: np.ndarray, ends: np.ndarray, cells: int, bins: int, samples: int
) -> tuple[np.ndarray, list[list[int]]]:
    """Along one axis: each cell's share in each bin of each box, and the span of the cells that have any."""
    fractions = (np.arange(bins * samples, dtype=np.float32) + 0.5) / (bins * samples)
    positions = (starts[:, None] + np.maximum(ends - starts, 1)[:, None] * fractions).reshape(
        -1, bins, samples
    )
    share = ((positions >= -1) & (positions <= cells)) / np.float32(samples)
    positions = positions.clip(0, cells - 1)
    before = positions.astype(np.intp)
    weights = np.zeros((len(starts), bins, cells + 1), np.float32)
    box, bin_ = np.indices(before.shape, sparse=True)[:2]
    np.add.at(weights, (box, bin_, before), share * (before + 1 - positions))
    np.add.at(weights, (box, bin_, before + 1), share * (positions - before))
    return weights, np.column_stack([before[:, 0, 0], np.minimum(before[:, -1, -1] + 2, cells)]).tolist()
