"""Measure, layer by layer, the harm of INT8 and the cost of float."""

from __future__ import annotations

import timeit
from functools import partial
from pathlib import Path
from typing import Sequence

import numpy as np
import onnx_ir as ir

from edgedet.export.image_sets import spread
from edgedet.export.simulation import simulate
from edgedet.export.sources import Source
from edgedet.graph import GraphRunner, name_of, shape_of
from edgedet.progress import Progress
from edgedet.quantize.layers import is_layer
from edgedet.quantize.plan import Plan, Quantizer
from edgedet.runtime.boxes import box_iou
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.preprocess import prepare

_IMAGES = 8
_MIN_SCORE, _MIN_PARTNER_SCORE = 0.1, 0.03
_MAX_CANDIDATES = 1000


def layer_harm(
    source: Source, quantizer: Quantizer, images: Sequence[Path], progress: Progress
) -> dict[str, float]:
    """How far the candidates move when one layer alone is quantized."""
    inputs = [prepare(path, source.manifest.preprocess)[0] for path in spread(images, _IMAGES)]

    def candidates(plan: Plan | None) -> list[Candidates]:
        run = simulate(source, plan)
        return [run(pixels, _MIN_PARTNER_SCORE) for pixels in inputs]

    exact, layers = candidates(None), quantizer.layers
    return {
        layer: sum(map(distortion, exact, candidates(quantizer.plan(set(layers) - {layer}))))
        for layer in progress(layers, "Over budget: ranking layers", len(layers))
    }


def layer_seconds(model: ir.Model) -> dict[str, float]:
    """The time that each layer takes in float on this machine."""
    seconds = {}
    for layer in filter(is_layer, model.graph):
        source = layer.inputs[0]
        assert source is not None
        alone = ir.convenience.extract(model.graph, inputs=[source], outputs=layer.outputs)
        run = GraphRunner(ir.Model(alone, ir_version=model.ir_version))
        feed = {name_of(source): np.zeros(shape_of(source), np.float32)}
        seconds[name_of(layer)] = min(timeit.repeat(partial(run, feed), number=1, repeat=5))
    return seconds


def distortion(first: Candidates, second: Candidates) -> float:
    """Squared changes of score and overlap. Taken before NMS, whose choices would turn a nudge into a jump."""
    return _one_way(first, second) + _one_way(second, first)


def _one_way(these: Candidates, others: Candidates) -> float:
    boxes, scores, class_ids, _ = _best(these, _MIN_SCORE)
    others = _best(others, _MIN_PARTNER_SCORE)
    change = (scores[:, None] - others.scores) ** 2 + scores[:, None] * (
        1 - box_iou(boxes, others.boxes)
    ) ** 2
    nearest = change.min(axis=1, where=class_ids[:, None] == others.class_ids, initial=1)
    return float(np.minimum(nearest, scores**2).sum())


def _best(found: Candidates, min_score: float) -> Candidates:
    rows = np.argsort(-found.scores)[: min(_MAX_CANDIDATES, np.count_nonzero(found.scores >= min_score))]
    return Candidates(found.boxes[rows], found.scores[rows], found.class_ids[rows])
