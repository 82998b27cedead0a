"""A checkpoint of the original YOLOv5 repository, loaded without that repository."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from edgedet.errors import ModelError
from edgedet.export.sources import plain
from edgedet.export.sources.anchor_head import THRESHOLDS, anchor_head
from edgedet.export.sources.base import Request, Source, round_up, size_variant
from edgedet.export.sources.capture import capture, torch
from edgedet.export.sources.head import Pixels, head_source, numbered_labels
from edgedet.export.sources.safe_checkpoint import pickled_network, read_checkpoint, revive, runnable
from edgedet.export.sources.yolov5_layers import CLASSES, RawMaps
from edgedet.runtime.decoders import Candidates

_PIXELS = Pixels()
# The sizes of the released models, by their largest stride.
_DEFAULT_SIZES = {32: 640, 64: 1280}


def load(path: Path, request: Request) -> Source:
    network, options = _read_network(path, request.trust)
    head = network.model[-1]
    if not hasattr(head, "anchors") or hasattr(head, "proto") or hasattr(head, "ia"):
        raise ModelError(f"'{path}' has no YOLOv5 detection head. Pass its repository's ONNX export instead.")
    strides = [int(stride) for stride in head.stride]
    side = round_up(int(options.get("imgsz") or _DEFAULT_SIZES.get(max(strides), 640)), max(strides))
    size = request.input_size((side, side), max(strides))
    anchors = [sizes.double().numpy() * stride for sizes, stride in zip(head.anchors, strides)]
    raw_maps = RawMaps(network).eval()

    def reference(pixels: np.ndarray, conf: float) -> Candidates:
        with torch.inference_mode():
            maps = raw_maps(torch.from_numpy(_PIXELS.normalization.apply(pixels)))
        return plain.detections(list(map(_decode, maps, strides, anchors)), conf, THRESHOLDS)

    model = capture(raw_maps, torch.zeros(1, 3, *size))
    names = getattr(network, "names", None) or numbered_labels(head.nc)
    return head_source(
        model,
        anchor_head(list(model.graph.outputs), strides, anchors),
        pixels=_PIXELS,
        labels=[str(names[index]) for index in range(head.nc)],
        thresholds=THRESHOLDS,
        reference=reference,
        origin={"model": path.name, "framework": "yolov5"},
        variant=size_variant(size, (side, side)),
    )


def _decode(planes: Any, stride: int, anchors: np.ndarray) -> plain.Table:
    cells = plain.by_anchor(planes.sigmoid().numpy(), len(anchors))
    centres = (plain.cell_positions(cells) + 2 * cells[..., :2] - 0.5) * stride
    return plain.around(centres, 4 * cells[..., 2:4] ** 2 * anchors), cells[..., 4:5] * cells[..., 5:]


def _read_network(path: Path, trust: bool) -> tuple[Any, dict[str, Any]]:
    """The model in float32 and its training options. Trust is used only for layers that are not known here."""
    try:
        checkpoint = read_checkpoint(path, trust=False)
        network = revive(pickled_network(checkpoint), _find_class)
    except ModelError:
        if not trust:
            raise
        checkpoint = read_checkpoint(path, trust=True)
        network = pickled_network(checkpoint)
    if not hasattr(network, "model"):
        raise ModelError(f"'{path}' holds no YOLOv5 model. Pass the best.pt or last.pt of a training run.")
    options = checkpoint.get("opt")
    return runnable(network), options if isinstance(options, dict) else {}


def _find_class(pickled_name: str) -> Any:
    if pickled_name.startswith("torch.nn.modules."):
        return getattr(torch.nn, pickled_name.rpartition(".")[2], None)
    return CLASSES.get(pickled_name)
