"""The mean and covariance of what a layer's weights multiply, gathered one input at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from edgedet.graph import attribute, name_of, shape_of

_PATCHES_PER_INPUT = 200
# Rounding errors then cancel best where the objects are. The rest are distinct cells from all over the map.
_SHARE_AT_SPOTS = 0.6
# One large product is much faster than several thin ones.
_INPUTS_PER_PRODUCT = 4
# A covariance grows with the square of the width: for an R-CNN's box head it would take 4 GB to factor.
_MAX_WIDTH, _PART_WIDTH = 4608, 2304


@dataclass(frozen=True)
class Window:
    """How a convolution slides over its input."""

    size: tuple[int, ...]
    output_size: tuple[int, ...]
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    pads: tuple[int, ...]
    dilations: tuple[int, ...]


@dataclass(frozen=True)
class Patches:
    """What a layer reads. Layers that read the same share their moments."""

    tensor: str
    channels: int
    groups: int
    """The layer's own, or the parts that a very wide layer's input is rounded in."""
    window: Window

    @classmethod
    def of(cls, conv: ir.Node) -> Patches:
        source, weights = conv.inputs[:2]
        sizes = (shape_of(value)[2:] for value in (source, conv.outputs[0], weights))
        steps = (
            tuple(attribute(conv, name, (one, one)))
            for name, one in (("strides", 1), ("pads", 0), ("dilations", 1))
        )
        channels, groups = shape_of(source)[1], attribute(conv, "group", 1)
        if groups == 1 and (width := math.prod(shape_of(weights)[1:])) > _MAX_WIDTH:
            counts = range(math.ceil(width / _PART_WIDTH), channels)
            groups = next((count for count in counts if channels % count == 0), channels)
        return cls(name_of(source), channels, groups, Window(*sizes, *steps))


class Sites(dict[Window, tuple[np.ndarray, np.ndarray]]):
    """Where one input's patches are taken: the input cell under each kernel cell, and 0 where that is padding.

    `spots` are (y, x) pairs from 0 to below 1.
    """

    def __init__(self, seed: int, spots: np.ndarray | None = None):
        self._seed, self._spots = seed, spots

    def __missing__(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        (height, width), taps = window.size, np.indices(window.kernel).reshape(2, -1, 1)
        rows, columns = (
            cell * stride - pad + tap * dilation
            for cell, tap, stride, pad, dilation in zip(
                self._output_cells(*window.output_size), taps, window.strides, window.pads, window.dilations
            )
        )
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return self.setdefault(window, (rows * width + columns, inside.astype(np.float32)))

    def _output_cells(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        count = min(_PATCHES_PER_INPUT, height * width)
        cells = np.random.default_rng(self._seed).choice(height * width, count, replace=False)
        if self._spots is not None:
            near = (self._spots[: int(count * _SHARE_AT_SPOTS)] * (height, width)).astype(np.intp)
            cells[: len(near)] = near @ (width, 1)
        return np.divmod(np.sort(cells), width)


class Moments:
    def __init__(self, patches: Patches):
        self._window = patches.window
        width = patches.channels // patches.groups * int(np.prod(patches.window.kernel))
        self._count = 0
        self._sum = np.zeros((patches.groups, width), np.float32)
        self._products = np.zeros((patches.groups, width, width), np.float32)
        self._waiting: list[np.ndarray] = []

    def add(self, tensor: np.ndarray, sites: Sites) -> None:
        cells, inside = sites[self._window]
        patches = tensor[0].reshape(tensor.shape[1], -1).take(cells, axis=1, mode="clip")
        if not inside.all():
            patches *= inside
        self._waiting.append(patches.reshape(*self._sum.shape, -1))
        if len(self._waiting) == _INPUTS_PER_PRODUCT:
            self._absorb()

    def mean_and_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """For each group of channels."""
        self._absorb()
        mean = self._sum / self._count
        return mean, self._products / self._count - mean[:, :, None] * mean[:, None, :]

    def _absorb(self) -> None:
        if self._waiting:
            patches = np.concatenate(self._waiting, axis=2)
            self._waiting.clear()
            self._count += patches.shape[2]
            self._sum += patches.sum(axis=2)
            self._products += patches @ patches.transpose(0, 2, 1)
