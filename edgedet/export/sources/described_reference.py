"""What a description says, done the plain way on the model's own outputs. docs/decoders.md is the common source."""

from __future__ import annotations

from typing import Any, Collection, Mapping

import numpy as np

from edgedet.export.sources import plain
from edgedet.export.sources.base import Size
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.description import Description

Parameters = Mapping[str, Any]
Outputs = Mapping[str, np.ndarray]


def described_detections(
    decoder: Parameters,
    outputs: Outputs,
    squashed: Collection[str],
    description: Description,
    size: Size,
    conf: float,
) -> Candidates:
    """`squashed` names the outputs to which the model has already applied a sigmoid."""
    limits = description.thresholds
    if decoder["kind"] == "decoded":
        table = _decoded(decoder, outputs, len(description.labels), size)
    elif decoder["kind"] == "corners":
        boxes, scores, class_ids, _ = _corners(
            decoder, [_Level(at, outputs, squashed, size) for at in decoder["levels"]]
        )
        return plain.suppress(
            Candidates(boxes[scores >= conf], scores[scores >= conf], class_ids[scores >= conf]), limits
        )
    else:
        levels = [_Level(level, outputs, squashed, size) for level in decoder["levels"]]
        decode = _anchors if decoder["kind"] == "anchors" else _distances
        low, high = (0, size[::-1] * 2) if decoder.get("clip") else (-np.inf, np.inf)
        tables = [(decode(decoder, level).clip(low, high), _scores(decoder, level)) for level in levels]
        return plain.detections(tables, conf, limits, decoder["multi_label"])
    return plain.detections([table], conf, limits, decoder.get("multi_label", False))


class _Level:
    def __init__(self, stated: Parameters, outputs: Outputs, squashed: Collection[str], size: Size):
        def cells(names: str | list[str]) -> np.ndarray:
            parts = [outputs[name] for name in ([names] if isinstance(names, str) else names)]
            return np.concatenate(
                [plain.by_anchor(part, len(stated.get("anchors", [0]))) for part in parts], -1
            )

        self.stated = stated
        roles = ("boxes", "scores", "objectness", "shifts", "embeddings")
        self.maps = {role: cells(stated[role]) for role in roles if role in stated}
        if "packed" in stated:
            self.maps = dict(
                zip(("boxes", "objectness", "scores"), np.split(cells(stated["packed"]), [4, 5], -1))
            )
        self._squashed = {role for role in ("scores", "objectness") if stated.get(role) in squashed}
        grid = self.maps["scores"]
        self.stride = np.array(stated.get("stride", np.array(size[::-1]) / grid.shape[1::-1]))
        self.centres = (plain.cell_positions(grid) + np.array(stated.get("offset", 0.5))) * self.stride

    def sigmoid(self, role: str) -> np.ndarray:
        return self.maps[role] if role in self._squashed else plain.logistic(self.maps[role])


def _scores(decoder: Parameters, level: _Level) -> np.ndarray:
    activation, raw = decoder.get("activation", "sigmoid"), level.maps["scores"]
    scores = (
        raw
        if activation == "linear"
        else plain.softmax(raw)
        if activation == "softmax"
        else level.sigmoid("scores")
    )
    if "objectness" in level.maps:
        scores = scores * (
            level.maps["objectness"] if activation == "linear" else level.sigmoid("objectness")
        )
    scores = scores.clip(0) ** decoder.get("power", 1)
    if decoder.get("background"):
        scores[..., 0] = -1
    return np.where(_peaks(raw), scores, -1) if decoder.get("peaks") else scores


def _peaks(heat: np.ndarray) -> np.ndarray:
    """Where the first maximum of a cell's 3x3 window is the cell itself."""
    padded = np.pad(heat, [(1, 1), (1, 1), (0, 0), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    return windows.reshape(*heat.shape, 9).argmax(axis=-1) == 4


def _anchors(decoder: Parameters, level: _Level) -> np.ndarray:
    shift, growth = np.split(level.maps["boxes"], 2, axis=-1)
    anchors, growth = np.array(level.stated["anchors"]), growth * decoder.get("size_gain", 1)
    if decoder["centre"] == "sigmoid":
        shift = plain.logistic(shift) - 0.5
    shift = (
        shift
        * (anchors if decoder["centre"] == "anchor" else level.stride)
        * level.stated.get("centre_gain", 1)
    )
    if decoder["size"] == "exp":
        growth = np.exp(np.minimum(growth, decoder.get("max_exponent", 20)))
    elif decoder["size"] != "linear":
        growth = (2 * plain.logistic(growth) if decoder["size"] == "sigmoid" else growth) ** 2
    return plain.around(level.centres + shift, growth * anchors)


def _distances(decoder: Parameters, level: _Level) -> np.ndarray:
    sides = plain.mean_bin(level.maps["boxes"]) if decoder["bins"] > 1 else level.maps["boxes"]
    unit = np.array(level.stated.get("unit", level.stride))
    return np.concatenate(
        [level.centres - sides[..., :2] * unit, level.centres + sides[..., 2:] * unit], axis=-1
    )


def _corners(decoder: Parameters, levels: list[_Level]) -> Candidates:
    def best(level: _Level) -> list[tuple[np.ndarray, float, int, float]]:
        heat, scores = level.maps["scores"], level.sigmoid("scores")
        peaks = np.argwhere(_peaks(heat))
        peaks = peaks[np.argsort(-heat[tuple(peaks.T)], kind="stable")[: decoder.get("top_k", 100)]]
        shifts, tags = level.maps["shifts"], level.maps["embeddings"]
        return [
            (((x, y) + shifts[y, x, 0]) * level.stride, scores[y, x, 0, label], label, tags[y, x, 0, 0])
            for y, x, _, label in peaks
        ]

    starts, ends = map(best, levels)
    rows = [
        [*start, *end, (start_score + end_score) / 2, label]
        for start, start_score, label, start_tag in starts
        for end, end_score, end_label, end_tag in ends
        if label == end_label
        and abs(start_tag - end_tag) <= decoder.get("max_distance", 0.5)
        and all(start <= end)
    ]
    return plain.final_rows(np.reshape(rows, (-1, 6)), 0)


def _decoded(decoder: Parameters, outputs: Outputs, classes: int, size: Size) -> plain.Table:
    def columns(role: str, width: int) -> np.ndarray:
        place = decoder[role]
        name, first = (place, 0) if isinstance(place, str) else (place["output"], place["column"])
        table = outputs[name][0].T if decoder.get("transposed") and outputs[name].ndim == 3 else outputs[name]
        table = table.reshape(
            len(boxes) if role != "boxes" else -1, -1 if role != "boxes" else table.shape[-1]
        )
        return table[:, first : first + width].astype(np.float64)

    boxes = columns("boxes", 4)
    if decoder["box_format"] in ("cxcywh", "cycxhw"):
        boxes = plain.around(boxes[:, :2], boxes[:, 2:])
    if decoder["box_format"] in ("yxyx", "cycxhw"):
        boxes = boxes[:, [1, 0, 3, 2]]
    if "class_ids" in decoder:
        scores = np.where(columns("class_ids", 1).round() == np.arange(classes), columns("scores", 1), -1)
    else:
        scores = columns("scores", classes)
    if "objectness" in decoder:
        scores = scores * columns("objectness", 1)
    count = round(outputs[decoder["count"]].item()) if "count" in decoder else len(boxes)
    return boxes[:count] * (size[::-1] * 2 if decoder.get("normalized") else 1), scores[:count]
