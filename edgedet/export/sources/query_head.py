"""Detectors that answer a fixed set of queries, as DETR does: each row is a box and its scores, with no NMS."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Callable, Sequence

import numpy as np

from edgedet.export.passes.grid_sample import gather_samples
from edgedet.export.passes.linear_layers import linear_to_conv
from edgedet.export.passes.single_precision import single_precision
from edgedet.export.sources.base import Reference, Size, Source
from edgedet.export.sources.capture import capture, torch
from edgedet.export.sources.head import Pixels, head_source
from edgedet.graph import name_of, tidy
from edgedet.quantize.layers import reads_pixels
from edgedet.runtime.manifest import Thresholds

Predict = Callable[[Any, Any], tuple[Any, Any]]
"""From the normalised image and its padding mask, if any, to cxcywh boxes as fractions and their scores."""

# The first with GridSample, which deformable attention is traced as.
_OPSET = 16
# The linear layers of the transformer's blocks. Heads, and the layers that say where to look, stay float.
_INT8_LINEAR = re.compile(r"/layers?\.\d+/(?!.*(sampling_offsets|attention_weights))")
_HEADS = re.compile(r"head|embed|predictor|classifier|lqe")


class _Rows(torch.nn.Module):  # type: ignore[name-defined]
    def __init__(self, network: Any, predict: Predict, padding: Any):
        super().__init__()
        self.network, self.predict, self.padding = network, predict, padding

    def forward(self, inputs: tuple[Any, Any]) -> tuple[Any, Any]:
        image, pixels = inputs
        if self.padding is None:
            return self.predict(image, None)
        # The file has one input, so it finds the frame's end by the padding's colour.
        differs = (pixels - torch.tensor(self.padding, dtype=torch.float32)).abs().flatten(2)
        rows = _up_to_last(differs.amax(2))
        columns = _up_to_last(differs.amax(1).reshape(1, -1, 3).amax(2))
        boxes, scores = self.predict(image, rows[:, :, None] * columns[:, None])
        # A model that is told of padding gives fractions of the frame.
        return boxes * torch.cat([columns.mean(1), rows.mean(1)] * 2), scores


def _up_to_last(differences: Any) -> Any:
    """Ones from the first line to the last that differs, then zeros."""
    positions = torch.arange(differences.shape[1], dtype=torch.float32)
    last = (differences.clamp(max=1) * positions).amax(1, keepdim=True)
    return (last + 1 - positions).clamp(0, 1)


def frame_size(pixels: np.ndarray, padding: Any) -> Size:
    """The part of prepared pixels that is not padding, for a reference."""
    differs = (pixels[0] != padding).any(axis=2)
    height, width = (int(np.flatnonzero(differs.any(axis)).max(initial=0)) + 1 for axis in (1, 0))
    return height, width


def query_source(
    network: Any,
    predict: Predict,
    size: Size,
    *,
    pixels: Pixels,
    masked: bool,
    int8_linear: bool,
    multi_label: bool,
    max_detections: int,
    labels: Sequence[str],
    reference: Reference,
    origin: dict[str, Any],
    variant: tuple[str, ...],
) -> Source:
    rows = _Rows(network, predict, pixels.pad_value if masked else None).eval()
    model = capture(rows, (torch.zeros(1, 3, *size), torch.zeros(1, *size, 3)), _OPSET)
    single_precision(model)
    gather_samples(model)
    if int8_linear:
        linear_to_conv(model, _may_be_int8)
    decoder = {"kind": "decoded", "box_format": "cxcywh", "normalized": True, "multi_label": multi_label}
    source = head_source(
        model,
        {**decoder, **dict(zip(("boxes", "scores"), model.graph.outputs))},
        pixels=pixels,
        labels=labels,
        thresholds=Thresholds(iou=None, max_detections=max_detections),
        reference=reference,
        origin=origin,
        variant=variant,
    )
    if len(model.graph.inputs) > 1:
        model.graph.inputs.pop().replace_all_uses_with(next(filter(reads_pixels, model.graph)).outputs[0])
        tidy(model)
    return replace(source, attends=True)


def _may_be_int8(node: Any) -> bool:
    return bool(_INT8_LINEAR.search(name_of(node))) and not _HEADS.search(name_of(node))
