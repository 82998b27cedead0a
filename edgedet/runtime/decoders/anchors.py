"""Heads in which each anchor of each grid cell predicts a box's centre and size."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from edgedet.runtime.decoders.base import sigmoid
from edgedet.runtime.decoders.grid import GridDecoder, Level
from edgedet.runtime.manifest import Manifest

# From a predicted value to the centre's shift in pixels.
_SHIFTS = {
    "sigmoid": lambda values, stride, anchors: (sigmoid(values) - np.float32(0.5)) * stride,
    "cell": lambda values, stride, anchors: values * stride,
    "anchor": lambda values, stride, anchors: values * anchors,
}
# From a predicted value to a multiple of the anchor's side.
_GROWTHS: dict[str, Callable[[Any], Any]] = {
    "exp": np.exp,
    "sigmoid": lambda values: np.square(2 * sigmoid(values)),
    "square": np.square,
    "linear": np.positive,
}
# Keeps a box's area finite in float32.
_MAX_EXPONENT = 20.0


class AnchorDecoder(GridDecoder):
    def __init__(
        self,
        manifest: Manifest,
        *,
        levels: list[dict[str, Any]],
        centre: str,
        size: str,
        size_gain: float = 1.0,
        max_exponent: float = _MAX_EXPONENT,
        **settings: Any,
    ):
        if centre not in _SHIFTS or size not in _GROWTHS:
            raise ValueError(f"centre must be one of {list(_SHIFTS)} and size one of {list(_GROWTHS)}")
        super().__init__(manifest, [_AnchorLevel(manifest, **level) for level in levels], 1, **settings)
        self._shift, self._growth = _SHIFTS[centre], _GROWTHS[size]
        self._size_gain = np.float32(float(size_gain))
        self._size_limit = np.float32(float(max_exponent) if size == "exp" else np.inf)

    def _corners(self, cells: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        anchors, strides, gains = cells[:, 2:4], cells[:, 4:6], cells[:, 6:]
        centres = cells[:, :2] + self._shift(values[:, :2], strides, anchors) * gains
        halves = self._growth(np.minimum(values[:, 2:] * self._size_gain, self._size_limit)) * anchors / 2
        return [centres - halves, centres + halves]


class _AnchorLevel(Level):
    def __init__(
        self, manifest: Manifest, *, anchors: Sequence[Sequence[float]], centre_gain: float = 1.0, **maps: Any
    ):
        super().__init__(manifest, len(anchors), 4, **maps)
        sides = np.array(anchors, np.float32).reshape(len(anchors), 2)
        cell = np.hstack([sides, np.full((len(sides), 3), [*self.stride, centre_gain], np.float32)])
        self.cells = np.hstack([self.centres, np.tile(cell, (len(self.centres) // len(cell), 1))])
