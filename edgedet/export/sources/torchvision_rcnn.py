"""torchvision's Faster R-CNN and Mask R-CNN, as a graph for the image, one for boxes and one for masks."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from edgedet.errors import ModelError
from edgedet.export.passes.cut_head import cut_at
from edgedet.export.passes.linear_layers import linear_to_conv
from edgedet.export.passes.plain_operators import plain_operators
from edgedet.export.passes.transposed_to_conv import transposed_to_conv
from edgedet.export.sources.base import LaterStage, Size, Source
from edgedet.export.sources.capture import capture, torch
from edgedet.export.sources.head import cut_source
from edgedet.export.sources.prior_boxes import torchvision_levels
from edgedet.graph import name_of, shape_of
from edgedet.runtime.manifest import Thresholds

# Regions in one run of a stage. Many share the box head's large weights; a mask's work is its own.
_MAX_BOXES_A_RUN, _MASKS_A_RUN = 128, 2


class _Proposals(torch.nn.Module):  # type: ignore[name-defined]
    def __init__(self, detector: Any):
        super().__init__()
        self.backbone, self.rpn = detector.backbone, detector.rpn.head

    def features(self, image: Any) -> dict[str, Any]:
        maps = self.backbone(image)
        return {"0": maps} if torch.is_tensor(maps) else maps

    def forward(self, image: Any) -> list[Any]:
        features = list(self.features(image).values())
        scores, boxes = self.rpn(features)
        return [*features, *scores, *boxes]


class _RegionHead(torch.nn.Module):  # type: ignore[name-defined]
    def __init__(self, kind: str, heads: Any):
        super().__init__()
        for part in ("head", "predictor"):
            self.add_module(f"{kind}_{part}", getattr(heads, f"{kind}_{part}"))

    def forward(self, pooled: Any) -> Any:
        head, predictor = self.children()
        return predictor(head(pooled.permute(0, 3, 1, 2)))


def region_source(detector: Any, size: Size, **described: Any) -> Source:
    """`described` is what `cut_source` takes, but for the thresholds."""
    heads, rpn = detector.roi_heads, detector.rpn
    if heads.has_keypoint():
        raise ModelError("edgedet does not export keypoints. Pass a Faster R-CNN or a Mask R-CNN.")
    first, example = _Proposals(detector).eval(), torch.zeros(1, 3, *size)
    model, features = capture(first, example), first.features(example)
    count, values = len(features), list(model.graph.outputs)
    maps = [{"scores": scores, "boxes": boxes} for scores, boxes in zip(values[count:], values[2 * count :])]
    outputs, levels = {}, torchvision_levels(maps, rpn.anchor_generator, list(features.values()), size)
    for index, level in enumerate(levels):
        for role in ("scores", "boxes"):
            outputs[f"proposal_{role}_{index}"], level[role] = level[role], f"proposal_{role}_{index}"

    proposed = rpn.post_nms_top_n()
    batches = {"box": math.ceil(proposed / math.ceil(proposed / _MAX_BOXES_A_RUN)), "mask": _MASKS_A_RUN}
    later, pooling = {}, {}
    for kind, stage in {"box": "boxes", **({"mask": "masks"} if heads.has_mask() else {})}.items():
        pooler = getattr(heads, f"{kind}_roi_pool")
        read = {
            f"features_{index}": values[index]
            for index, key in enumerate(features)
            if key in pooler.featmap_names
        }
        pooling[stage] = {"stage": stage, **_pooling(pooler, read, size)}
        outputs.update({name: read[name] for name in pooling[stage]["features"]})
        pooled = torch.zeros(batches[kind], *pooler.output_size, detector.backbone.out_channels)
        later[stage] = _later_stage(kind, heads, pooled)

    decoder = {
        "kind": "regions",
        "proposals": {
            "levels": levels,
            "centre": "anchor",
            "size": "exp",
            "max_exponent": rpn.box_coder.bbox_xform_clip,
            "before_nms": rpn.pre_nms_top_n(),
            "after_nms": proposed,
            "iou": rpn.nms_thresh,
            "conf": rpn.score_thresh,
        },
        "gains": [1 / weight for weight in heads.box_coder.weights],
        "max_exponent": heads.box_coder.bbox_xform_clip,
        **pooling,
    }
    thresholds = Thresholds(iou=heads.nms_thresh, max_detections=heads.detections_per_img)
    source = cut_source(model, outputs, decoder, channels_last=True, thresholds=thresholds, **described)
    scores = frozenset(level["scores"] for level in levels)
    return replace(source, logits=scores, presence=scores, later=later, masks=heads.has_mask())


def _pooling(pooler: Any, features: dict[str, Any], size: Size) -> dict[str, Any]:
    if pooler.sampling_ratio < 1 or len(set(pooler.output_size)) > 1:
        raise ModelError(
            "edgedet pools regions only into squares, with a fixed sampling_ratio. Set one, such as 2."
        )
    strides = [2 ** round(math.log2(size[0] / shape_of(value)[2])) for value in features.values()]
    # torchvision has a level for each doubling of the stride, so it never reads MobileNet's second map.
    levels = (strides[-1] // strides[0]).bit_length()
    return {
        "features": list(features)[:levels],
        "strides": strides[:levels],
        "samples": pooler.sampling_ratio,
        "first_side": pooler.canonical_scale * strides[0] / 2**pooler.canonical_level,
    }


def _later_stage(kind: str, heads: Any, pooled: Any) -> LaterStage:
    model = capture(_RegionHead(kind, heads).eval(), pooled)
    model.graph.inputs[0].name = "regions"
    names = ("class_logits", "box_steps") if kind == "box" else ("mask_logits",)
    cut_at(model, dict(zip(names, model.graph.outputs)), channels_last=kind == "mask")
    plain_operators(model)
    transposed_to_conv(model)
    # The predictor is a small part of the work, and every class's box would share one grid.
    linear_to_conv(model, lambda node: "/box_predictor/" not in name_of(node))
    return LaterStage(model, logits=frozenset({"mask_logits"}))
