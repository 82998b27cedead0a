"""What decoders share: their interface, and picking candidates from raw scores without converting them all."""

from __future__ import annotations

import itertools
import math
from typing import Callable, Dict, Mapping, NamedTuple, Protocol

import numpy as np

from edgedet.runtime.manifest import Tensor
from edgedet.runtime.masks import Masks
from edgedet.runtime.preprocess import Placement

RunStage = Callable[[str, Mapping[str, np.ndarray]], Dict[str, np.ndarray]]
"""Runs a later stage, by its name."""


class Candidates(NamedTuple):
    boxes: np.ndarray
    """(N, 4) xyxy, in pixels of the graph's input."""
    scores: np.ndarray
    class_ids: np.ndarray
    paint: Callable[[np.ndarray, Placement], Masks] | None = None
    """For a model with masks: computes those of the candidates at these indices, in the frame."""


class Decoder(Protocol):
    def __call__(self, outputs: Mapping[str, np.ndarray], conf: float) -> Candidates:
        """Every candidate that scores at least `conf`, and perhaps a few just below it."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -80)))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def slightly_below(conf: float) -> float:
    """So that rounding never hides a score that equals the threshold."""
    return conf * (1 - 1e-5)


def raw_threshold(tensor: Tensor, conf: float) -> np.generic:
    """A stored value below which a logit of `tensor` cannot have a sigmoid of `conf`."""
    conf = slightly_below(conf)
    logit = math.log(conf / (1 - conf)) if conf > 0 else -math.inf
    stored, dtype = logit / tensor.scale + tensor.zero_point, np.dtype(tensor.dtype)
    if dtype.kind == "f":
        return dtype.type(stored)
    return dtype.type(math.ceil(min(max(stored, np.iinfo(dtype).min), np.iinfo(dtype).max)))


def select(rows: np.ndarray, threshold: np.generic, multi_label: bool) -> tuple[np.ndarray, np.ndarray]:
    """The (row, class) pairs of raw scores that reach `threshold`: all of them, or each row's best."""
    hits = np.flatnonzero(rows >= threshold)
    if multi_label:
        return np.divmod(hits, rows.shape[1])
    has_hit = np.zeros(len(rows), bool)
    has_hit[hits // rows.shape[1]] = True
    chosen = np.flatnonzero(has_hit)
    return chosen, rows.take(chosen, axis=0).argmax(axis=1)


def is_peak(heat: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Whether each flat position of a (height, width, channels) map is the highest of its 3x3 cells.

    Of equal neighbours, which INT8 makes common, only the first in reading order counts.
    """
    height, width, _ = heat.shape
    rows, columns, channels = np.unravel_index(positions, heat.shape)
    own, peak = heat.take(positions), np.ones(len(positions), bool)
    for down, right in itertools.product((-1, 0, 1), repeat=2):
        y, x = rows + down, columns + right
        other = heat[y.clip(0, height - 1), x.clip(0, width - 1), channels]
        outside = (y < 0) | (y >= height) | (x < 0) | (x >= width)
        peak &= outside | (own > other if (down, right) < (0, 0) else own >= other)
    return peak
