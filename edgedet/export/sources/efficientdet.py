"""EfficientDet, from the effdet package. Its prediction bench gives the reference."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from edgedet.errors import InputError, ModelError
from edgedet.export.passes.cut_head import take_channels
from edgedet.export.sources.base import Request, Source, size_variant
from edgedet.export.sources.capture import capture, frozen_copy, torch
from edgedet.export.sources.head import Pixels, head_source, numbered_labels
from edgedet.export.sources.plain import final_rows
from edgedet.export.sources.prior_boxes import anchor_grids
from edgedet.export.sources.state_dict import class_count, fill, read_state_dict
from edgedet.extras import require
from edgedet.graph import shape_of
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.manifest import Thresholds
from edgedet.runtime.normalization import Normalization

effdet = require("effdet", "effdet")

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NMS_IOU = 0.5
# effdet writes y before x.
_X_FIRST = [1, 0, 3, 2]


def from_name(name: str, request: Request) -> Source:
    try:
        config = effdet.get_efficientdet_config(name)
    except KeyError as error:
        raise InputError(
            f"effdet has no model {name!r}. Pass a name such as effdet:tf_efficientdet_d0."
        ) from error
    state = read_state_dict(name, request.weights, request.trust)
    config.num_classes = class_count(name, state, "class_net.predict", "box_net.predict")
    trained = tuple(config.image_size)
    config.image_size = size = request.input_size(trained, 2**config.max_level)
    network = fill(name, effdet.EfficientDet(config, pretrained_backbone=False), state)
    return replace(from_module(network, Request(), name), variant=size_variant(size, trained))


def from_module(module: Any, request: Request, name: str) -> Source:
    network = getattr(module, "model", module)
    if not isinstance(network, effdet.EfficientDet):
        raise ModelError(f"edgedet does not export effdet's {name}. Pass an EfficientDet or its bench.")
    network, config = frozen_copy(network), network.config
    size = request.fixed_size(tuple(config.image_size), "An EfficientDet that is already built")
    bench = effdet.DetBenchPredict(network).eval()
    priors = bench.anchors.boxes.numpy()[:, _X_FIRST]
    bench.soft_nms = False
    bench.max_detection_points = min(bench.max_detection_points, len(priors) * config.num_classes)
    mean = config.get("mean") or _IMAGENET_MEAN
    normalization = Normalization.of_fractions(mean, config.get("std") or _IMAGENET_STD)
    fill_colour = config.get("fill_color", "mean")

    def reference(pixels: np.ndarray, conf: float) -> Candidates:
        with torch.no_grad():
            rows = bench(torch.from_numpy(normalization.apply(pixels)))[0].numpy()
        boxes, scores, labels, _ = final_rows(rows[rows[:, 5] > 0], conf)
        return Candidates(boxes, scores, labels - 1)

    model = capture(network, torch.zeros(1, 3, *size))
    scores, boxes = model.graph.outputs[: config.num_levels], model.graph.outputs[config.num_levels :]
    anchor_count = shape_of(boxes[0])[1] // 4
    x_first = np.arange(4 * anchor_count).reshape(-1, 4)[:, _X_FIRST].ravel()
    grids = anchor_grids(priors, [(*shape_of(value)[2:], anchor_count) for value in boxes], size)
    levels = [
        {"boxes": take_channels(box_map, x_first, "boxes"), "scores": score_map, **grid}
        for box_map, score_map, grid in zip(boxes, scores, grids)
    ]
    pad_value = tuple(round(255 * level) for level in mean) if fill_colour == "mean" else int(fill_colour)
    return head_source(
        model,
        {"kind": "anchors", "levels": levels, "centre": "anchor", "size": "exp", "multi_label": True},
        pixels=Pixels(normalization, "top-left", pad_value),
        labels=numbered_labels(config.num_classes),
        thresholds=Thresholds(iou=_NMS_IOU, max_detections=config.max_det_per_image),
        reference=reference,
        origin={"model": name, "framework": "effdet"},
    )
