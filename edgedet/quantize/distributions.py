"""Histograms of a graph's tensors, in memory that does not grow with the number of inputs."""

from __future__ import annotations

import math
from typing import Callable, Iterable, Mapping, NamedTuple

import numpy as np
import onnx_ir as ir

from edgedet.errors import ModelError
from edgedet.graph import activations, gated_product, name_of, producer, shape_of
from edgedet.quantize.activations import gated_after
from edgedet.quantize.layers import MOVES

# A float32's sign, exponent and top 6 fraction bits index its bin: 1.6% wide, with no range to know first.
_DROPPED_BITS = 17
_BINS = 1 << (32 - _DROPPED_BITS)
_BIN_CENTRES = ((np.arange(_BINS, dtype=np.uint32) << _DROPPED_BITS) | (1 << (_DROPPED_BITS - 1))).view(
    np.float32
)
_VALUES_PER_INPUT = 30_000
# Chosen on images kept out of all reports.
_STRENGTH_POWER, _EVEN_SHARE = 3, 0.2

# A max pool picks the peaks, so its histogram is quite unlike its input's.
COPIES = MOVES - {"MaxPool"}

CellChoice = Callable[[np.ndarray, int], np.ndarray]
"""From a map's planes and a count to the flat positions of at most so many cells."""


def at(spots: np.ndarray) -> CellChoice:
    """`spots` are (y, x) pairs from 0 to below 1."""

    def choose(planes: np.ndarray, count: int) -> np.ndarray:
        rows, columns = (spots[:count] * planes.shape[1:]).astype(np.intp).T
        return rows * planes.shape[2] + columns

    return choose


def strong_cells(random: np.random.Generator, planes: np.ndarray, count: int) -> np.ndarray:
    """Mostly where the map responds most, so that its grid does not clip what objects cause."""
    peaks = np.nan_to_num(np.abs(planes).max(axis=0).ravel()).astype(np.float64)
    weights = peaks**_STRENGTH_POWER + 1e-100
    return random.choice(
        len(peaks), count, p=(1 - _EVEN_SHARE) * weights / weights.sum() + _EVEN_SHARE / len(peaks)
    )


class Histogram(NamedTuple):
    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def join(cls, parts: Iterable[Histogram]) -> Histogram:
        return cls(*map(np.concatenate, zip(*parts)))


class Distributions:
    """Only some tensors are watched: a copied tensor's histogram, or a gated activation's, follows from its input's."""

    def __init__(self, values: Iterable[ir.Value]):
        self._counts: dict[str, np.ndarray] = {}
        waiting = list(values)
        while waiting:
            value = waiting.pop()
            waiting += (sources := _sources(value))
            if not sources:
                self._counts.setdefault(name_of(value), np.zeros(_BINS, np.float32))

    @property
    def watched(self) -> Iterable[str]:
        return self._counts

    def add(self, tensors: Mapping[str, np.ndarray], choose: CellChoice) -> None:
        """Count a feature map's values in the chosen cells, and an even sample of any other tensor's."""
        for name, counts in self._counts.items():
            tensor = tensors[name]
            if tensor.ndim == 4:
                channels = tensor.shape[1]
                cells = np.sort(choose(tensor[0], _VALUES_PER_INPUT // channels + 1))
                sample = tensor[0].reshape(channels, -1).take(cells, axis=1).ravel()
            else:
                sample = tensor.ravel()[:: tensor.size // _VALUES_PER_INPUT | 1]
            if not np.isfinite(sample).all():
                raise ModelError(f"The tensor '{name}' holds NaN or infinity. Check the model's weights.")
            counts += np.bincount(sample.view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)

    def __getitem__(self, value: ir.Value) -> Histogram:
        """The counts add up to the tensor's size."""
        if sources := _sources(value):
            values, counts = Histogram.join(self[source] for source in sources)
            values = gated.exact(values) if (gated := gated_after(sources[0])) else values
        else:
            seen = np.flatnonzero(self._counts[name_of(value)])
            values, counts = _BIN_CENTRES[seen], self._counts[name_of(value)][seen]
        return Histogram(values, counts * (math.prod(shape_of(value)) / counts.sum()))


def _sources(value: ir.Value) -> list[ir.Value]:
    if move := producer(value, *COPIES):
        return activations(move)
    product = producer(value, "Mul")
    return [source for source in activations(product) if gated_product(source) is product] if product else []
