"""The head of YOLOv6, YOLOv8 and their successors: a box map and a score map at each stride."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, Mapping, Sequence

import onnx_ir as ir

from edgedet.errors import ModelError
from edgedet.export.passes.cut_head import last_learned_maps
from edgedet.graph import shape_of
from edgedet.runtime.manifest import Thresholds


def distance_head(model: ir.Model, classes: int, nms_free: bool, masks: bool = False) -> dict[str, Any]:
    """The decoder for a simplified graph that still ends in its own decoding, and with `masks` in prototypes."""
    prototypes = model.graph.outputs.pop() if masks else None
    by_stride = maps_by_stride(model)
    channels = {tuple(shape_of(value)[1] for value in maps) for maps in by_stride.values()}
    box_channels, *score_channels = min(channels, default=[0])
    if (
        len(channels) != 1
        or box_channels % 4
        or score_channels != [classes, *(shape_of(prototypes)[1:2] if masks else ())]
    ):
        raise unexpected_head(by_stride, f"a box map and a map of {classes} class scores")
    # The decoding reads a level's boxes before its scores, which tells them apart even with 4 or 64 classes.
    levels = [
        {"stride": stride, **dict(zip(("boxes", "scores", "coefficients"), maps))}
        for stride, maps in by_stride.items()
    ]
    decoder = {"kind": "distances", "levels": levels, "bins": box_channels // 4, "multi_label": nms_free}
    return {**decoder, "kind": "prototypes", "prototypes": prototypes} if masks else decoder


def head_thresholds(nms_free: bool) -> Thresholds:
    return Thresholds(iou=None) if nms_free else Thresholds()


def head_name(nms_free: bool) -> str:
    return "nms-free" if nms_free else "nms"


def maps_by_stride(model: ir.Model) -> Mapping[int, Sequence[ir.Value]]:
    height, by_stride = shape_of(model.graph.inputs[0])[2], defaultdict(list)
    for value in last_learned_maps(model):
        # Strides are powers of two, though a map's side may have been rounded up.
        by_stride[2 ** round(math.log2(height / shape_of(value)[2]))].append(value)
    return by_stride


def unexpected_head(by_stride: Mapping[int, Sequence[ir.Value]], wanted: str) -> ModelError:
    channels = sorted({tuple(shape_of(value)[1] for value in maps) for maps in by_stride.values()})
    return ModelError(
        f"The model does not end in {wanted} at each stride (its last layers have {channels} channels). "
        "Pass an object detection model with its own --family, or a --description."
    )
