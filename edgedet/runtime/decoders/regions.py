"""Two-stage detectors: the first graph proposes regions, a second names them, and a third may draw their masks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Mapping

import numpy as np

from edgedet.runtime.decoders.anchors import AnchorDecoder
from edgedet.runtime.decoders.base import Candidates, RunStage, sigmoid, slightly_below, softmax
from edgedet.runtime.decoders.grid import input_corner
from edgedet.runtime.decoders.roi_align import Pooler
from edgedet.runtime.manifest import Manifest
from edgedet.runtime.masks import Masks
from edgedet.runtime.nms import nms
from edgedet.runtime.painting import paint_masks, whole_map
from edgedet.runtime.preprocess import Placement

Maps = Mapping[str, np.ndarray]
_MIN_PROPOSAL_SIDE, _MIN_SIDE = 1e-3, 1e-2


class RegionDecoder:
    def __init__(
        self,
        manifest: Manifest,
        *,
        run: RunStage,
        proposals: dict[str, Any],
        boxes: dict[str, Any],
        gains: list[float],
        max_exponent: float,
        masks: dict[str, Any] | None = None,
    ):
        self._propose = _Proposer(manifest, **proposals)
        self._boxes = _Head(manifest, run, **boxes)
        self._masks = _Head(manifest, run, **masks) if masks else None
        self._gains, self._max_exponent = np.array(gains, np.float32).reshape(4), float(max_exponent)
        self._corner, self._classes = input_corner(manifest), len(manifest.labels)
        heads = [head for head in (self._boxes, self._masks) if head]
        self._features = {name: manifest.output(name) for head in heads for name in head.pool.features}
        widths = [tensor.shape[-1] for head in heads for tensor in head.outputs]
        if widths != [self._classes, 4 * self._classes, self._classes][: len(heads) + 1]:
            raise ValueError(f"the later stages do not fit {self._classes} labels")

    def __call__(self, outputs: Maps, conf: float) -> Candidates:
        return self.at(outputs, conf, self._propose(outputs))

    def at(self, outputs: Maps, conf: float, regions: np.ndarray) -> Candidates:
        maps = {name: tensor.dequantize(outputs[name][0]) for name, tensor in self._features.items()}
        logits, steps = self._boxes(maps, regions)
        table = softmax(logits)
        table[:, 0] = -1  # The background.
        rows, class_ids = np.nonzero(table >= slightly_below(conf))
        steps = steps.reshape(-1, self._classes, 4)[rows, class_ids] * self._gains
        starts, sizes = regions[rows, :2], regions[rows, 2:] - regions[rows, :2]
        centres = starts + (steps[:, :2] + 0.5) * sizes
        halves = np.exp(np.minimum(steps[:, 2:], self._max_exponent)) * sizes / 2
        boxes = np.hstack([centres - halves, centres + halves]).clip(0, self._corner)
        kept = _at_least(boxes, _MIN_SIDE)
        found = Candidates(boxes[kept], table[rows, class_ids][kept], class_ids[kept])
        return found._replace(paint=partial(_paint, self._masks, maps, found)) if self._masks else found


class _Proposer:
    def __init__(
        self, manifest: Manifest, *, before_nms: int, after_nms: int, iou: float, conf: float, **anchors: Any
    ):
        self._anchors = AnchorDecoder(
            replace(manifest, labels=("object",)), multi_label=True, clip=True, **anchors
        )
        self._before, self._after, self._iou, self._conf = (
            int(before_nms),
            int(after_nms),
            float(iou),
            float(conf),
        )

    def __call__(self, outputs: Maps) -> np.ndarray:
        parts = []
        for index, level in enumerate(self._anchors.levels):
            logits = level.scores.dequantize(outputs[level.scores.name].ravel())
            rows = np.sort(np.argpartition(-logits, min(self._before, len(logits)) - 1)[: self._before])
            boxes = self._anchors.boxes(level.cells.take(rows, axis=0), level.box_values(outputs, rows))
            parts.append((boxes, sigmoid(logits[rows]), np.full(len(rows), index)))
        boxes, scores, levels = map(np.concatenate, zip(*parts))
        kept = _at_least(boxes, _MIN_PROPOSAL_SIDE) & (scores >= self._conf)
        boxes, scores, levels = boxes[kept], scores[kept], levels[kept]
        return boxes[nms(boxes, scores, levels, iou=self._iou, max_detections=self._after)]


class _Head:
    """A later stage. It takes a fixed number of pooled regions, and is run as often as needed."""

    def __init__(self, manifest: Manifest, run: RunStage, *, stage: str, **pooling: Any):
        self._run, self.pool = partial(run, stage), Pooler(**pooling)
        (self._input,), self.outputs = manifest.stage(stage).inputs, manifest.stage(stage).outputs
        self._batch, self._bins, _, _ = self._input.shape

    def __call__(self, maps: Maps, regions: np.ndarray) -> list[np.ndarray]:
        results = [np.empty((len(regions), *tensor.shape[1:]), np.float32) for tensor in self.outputs]
        for start in range(0, len(regions), self._batch):
            batch = regions[start : start + self._batch]
            pooled = self.pool(maps, batch, self._bins)
            outputs = self._run({self._input.name: np.resize(pooled, self._input.shape)})
            for result, tensor in zip(results, self.outputs):
                result[start : start + self._batch] = tensor.dequantize(outputs[tensor.name][: len(batch)])
        return results


def _paint(head: _Head, maps: Maps, found: Candidates, chosen: np.ndarray, placement: Placement) -> Masks:
    (logits,) = head(maps, found.boxes[chosen])
    chances = sigmoid(logits[np.arange(len(chosen)), :, :, found.class_ids[chosen]])
    # As torchvision pastes: with a border of one empty cell, over whole pixels.
    fields = np.pad(chances, ((0, 0), (1, 1), (1, 1))) - np.float32(0.5)
    boxes = placement.to_frame(found.boxes[chosen])
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    halves *= fields.shape[1] / chances.shape[1]
    covers = np.hstack([np.trunc(centres - halves), np.trunc(centres + halves) + 1])
    return paint_masks(map(whole_map, fields), fields.shape[1:], covers, covers, placement)


def _at_least(boxes: np.ndarray, side: float) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2] >= side).all(axis=1)
