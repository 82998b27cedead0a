"""What heads on a grid share: the cells of a level, and the choice of those that score high enough."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, Sequence, Union

import numpy as np

from edgedet.runtime.decoders.base import (
    Candidates,
    is_peak,
    raw_threshold,
    select,
    sigmoid,
    slightly_below,
    softmax,
)
from edgedet.runtime.manifest import Manifest, Tensor

Pair = Union[float, Sequence[float]]
"""One number for both axes, or x and y."""

_LOGITS = Tensor("logits", "float32", ())


def pair(value: Pair) -> np.ndarray:
    return np.broadcast_to(np.array(value, np.float32), 2)


class Level:
    """Maps of one size, NHWC. A row is one anchor of one cell."""

    cells: np.ndarray
    """For each row, the constants that its decoder's `boxes` needs."""

    def __init__(
        self,
        manifest: Manifest,
        anchor_count: int,
        box_width: int,
        *,
        boxes: str | Sequence[str],
        scores: str,
        stride: Pair,
        objectness: str | None = None,
        offset: Pair = 0.5,
    ):
        self.boxes = [manifest.output(name) for name in ([boxes] if isinstance(boxes, str) else boxes)]
        self.scores = manifest.output(scores)
        self.objectness = None if objectness is None else manifest.output(objectness)
        self.stride, self.classes = pair(stride), len(manifest.labels)
        if not self.boxes or not (self.stride > 0).all():
            raise ValueError("a level needs boxes, and a stride above 0")
        _, height, width, _ = self.scores.shape
        widths = [(self.scores, self.classes), (self.objectness, 1)]
        for tensor, values in widths + [(part, box_width // len(self.boxes)) for part in self.boxes]:
            if tensor and tensor.shape != (1, height, width, anchor_count * values):
                raise ValueError(
                    f"{tensor.name} does not fit {self.classes} labels and {anchor_count} anchors: it needs "
                    f"{height}x{width} cells of {anchor_count * values} channels"
                )
        cells = np.indices((height, width), np.float32).reshape(2, -1)[::-1].T
        self.centres = ((cells + pair(offset)) * self.stride).repeat(anchor_count, axis=0)

    def box_values(self, outputs: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        parts = [
            tensor.dequantize(outputs[tensor.name].reshape(len(self.centres), -1).take(rows, axis=0))
            for tensor in self.boxes
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


@dataclass(frozen=True)
class Scoring:
    """A score is `(activation(class value) * objectness) ** power`."""

    multi_label: bool
    activation: str = "sigmoid"
    background: bool = False
    power: float = 1.0
    peaks: bool = False

    def __post_init__(self) -> None:
        if self.activation not in ("sigmoid", "softmax", "linear") or not self.power > 0:
            raise ValueError("the activation must be sigmoid, softmax or linear, and the power above 0")
        if self.background and self.activation != "softmax":
            raise ValueError("only softmax scores have a background class")
        if self.peaks and not self.multi_label:
            raise ValueError("peaks are found class by class, so they need multi_label")

    def survivors(
        self, level: Level, outputs: Mapping[str, np.ndarray], conf: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, class ids and scores."""
        raw, floor = outputs[level.scores.name].reshape(-1, level.classes), conf ** (1 / self.power)
        if self.activation == "sigmoid" and level.objectness is None:
            rows, class_ids = select(raw, raw_threshold(level.scores, floor), self.multi_label)
            scores = sigmoid(level.scores.dequantize(raw[rows, class_ids]))
        else:
            rows = self._possible_rows(level, outputs, raw, floor)
            table = self._activated(level.scores.dequantize(raw.take(rows, axis=0)))
            if level.objectness:
                present = level.objectness.dequantize(outputs[level.objectness.name].take(rows))[:, None]
                table *= present if self.activation == "linear" else sigmoid(present)
            if self.background:
                table[:, 0] = -1
            chosen, class_ids = select(table, np.float32(slightly_below(floor)), self.multi_label)
            rows, scores = rows[chosen], table[chosen, class_ids]
        if self.peaks:
            kept = is_peak(outputs[level.scores.name][0], rows * level.classes + class_ids)
            rows, class_ids, scores = rows[kept], class_ids[kept], scores[kept]
        return rows, class_ids, scores if self.power == 1 else scores ** np.float32(self.power)

    def _possible_rows(
        self, level: Level, outputs: Mapping[str, np.ndarray], raw: np.ndarray, floor: float
    ) -> np.ndarray:
        """Both factors of a score are at most 1, so each must reach the floor. Linear ones have no such bound."""
        if self.background:
            # A class cannot have more of the softmax than it would have against the background alone.
            lead = (raw[:, 1:].max(axis=1) - raw[:, 0].astype(np.float32)) * np.float32(level.scores.scale)
            return np.flatnonzero(lead >= raw_threshold(_LOGITS, floor))
        if level.objectness is None or self.activation == "linear":
            return np.arange(len(raw))
        rows = np.flatnonzero(outputs[level.objectness.name] >= raw_threshold(level.objectness, floor))
        if self.activation == "softmax":
            return rows
        return rows[select(raw.take(rows, axis=0), raw_threshold(level.scores, floor), multi_label=False)[0]]

    def _activated(self, values: np.ndarray) -> np.ndarray:
        if self.activation == "softmax":
            return softmax(values)
        return sigmoid(values) if self.activation == "sigmoid" else values


class GridDecoder:
    """With `bins` above 1, each of a box's four values is the mean of a softmax over that many bins."""

    def __init__(
        self, manifest: Manifest, levels: Sequence[Level], bins: int, clip: bool = False, **scoring: Any
    ):
        if not levels:
            raise ValueError("there are no levels")
        self.levels, self.bins, self.scoring = levels, bins, Scoring(**scoring)
        self._corner = input_corner(manifest) if clip else None

    def __call__(self, outputs: Mapping[str, np.ndarray], conf: float) -> Candidates:
        return self.locate(outputs, conf)[0]

    def locate(self, outputs: Mapping[str, np.ndarray], conf: float) -> tuple[Candidates, list[np.ndarray]]:
        """The candidates, and for each level the rows that they come from."""
        per_level, origins = [], []
        for level in self.levels:
            rows, class_ids, scores = self.scoring.survivors(level, outputs, conf)
            origins.append(rows)
            per_level.append(
                (level.cells.take(rows, axis=0), level.box_values(outputs, rows), scores, class_ids)
            )
        cells, values, scores, class_ids = (np.concatenate(parts) for parts in zip(*per_level))
        if self.bins > 1:
            values = _expected_bin(values.reshape(-1, self.bins)).reshape(-1, 4)
        return Candidates(self.boxes(cells, values), scores, class_ids), origins

    def boxes(self, cells: np.ndarray, values: Any) -> Any:
        """Rows of xyxy. `--outputs decoded` traces this into the graph, so `values` need not be an array."""
        boxes = np.concatenate(self._corners(cells, values), axis=1)
        return boxes if self._corner is None else boxes.clip(0, self._corner)

    def _corners(self, cells: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        """Top-left and bottom-right."""
        raise NotImplementedError


def _expected_bin(logits: np.ndarray) -> np.ndarray:
    # Bins first: NumPy reduces across long rows far faster than along short ones.
    logits = np.ascontiguousarray(logits.T)
    weights = np.exp(logits - logits.max(axis=0))
    bins = np.arange(len(logits), dtype=np.float32)[:, None]
    return (weights * bins).sum(axis=0) / weights.sum(axis=0)


def input_corner(manifest: Manifest) -> np.ndarray:
    """The right and bottom of the input, twice: the shape of a box."""
    return np.array([manifest.preprocess.width, manifest.preprocess.height] * 2, np.float32)
