"""An Ultralytics .pt checkpoint. That library supplies the layers and the reference detections."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgedet.errors import InputError, ModelError
from edgedet.export.passes.transposed_to_conv import transposed_to_conv
from edgedet.export.sources.base import Request, Source, round_up, size_variant
from edgedet.export.sources.distance_head import distance_head, head_name, head_thresholds
from edgedet.export.sources.head import Pixels, head_source
from edgedet.export.sources.plain import final_rows, with_masks
from edgedet.extras import require
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.description import class_names
from edgedet.runtime.manifest import Thresholds

torch = require("torch", "ultralytics")
ultralytics = require("ultralytics", "ultralytics")
non_max_suppression = require("ultralytics.utils.nms", "ultralytics").non_max_suppression
process_mask = require("ultralytics.utils.ops", "ultralytics").process_mask

from edgedet.export.sources.capture import capture  # noqa: E402  After the check that names the right extra.
from edgedet.export.sources.safe_checkpoint import pickled_network, read_checkpoint, revive, runnable  # noqa: E402
from edgedet.export.sources.ultralytics_queries import rt_detr_source  # noqa: E402

_PIXELS = Pixels()
_DEFAULT_SIZE = 640
_BOX_HEADS, _MASK_HEADS, _QUERY_HEAD = ("Detect", "v10Detect"), ("Segment", "Segment26"), "RTDETRDecoder"
# Classes that released checkpoints name, and that Ultralytics has since replaced.
_RENAMED = {"Silence": "Identity", "YOLOv10DetectionModel": "DetectionModel"}


def load(path: Path, request: Request) -> Source:
    network, trained = _read_network(path, request.trust)
    size, head = request.input_size(trained, int(network.stride.max())), network.model[-1]
    labels = class_names(network.names)
    origin = {"model": path.name, "framework": f"ultralytics {ultralytics.__version__}"}
    variant, head.export = size_variant(size, trained), True
    if type(head).__name__ == _QUERY_HEAD:
        request.refuse_unused("RT-DETR", "head")
        return rt_detr_source(
            network.fuse(verbose=False), size, labels=labels, origin=origin, variant=variant
        )

    has_nms_head, masks = head.cv2 is not None, type(head).__name__ in _MASK_HEADS
    nms_free = request.head == "nms-free" if request.head else not has_nms_head
    if getattr(head, "one2one_cv2" if nms_free else "cv2", None) is None:
        raise InputError(f"'{path}' has no {request.head} head. Leave --head out.")
    head.end2end, head.shape = nms_free, None
    model = capture(network.fuse(verbose=False), torch.zeros(1, 3, *size))
    transposed_to_conv(model)
    source = head_source(
        model,
        distance_head(model, len(labels), nms_free, masks),
        pixels=_PIXELS,
        labels=labels,
        thresholds=head_thresholds(nms_free),
        reference=partial(_reference, network, nms_free),
        origin={**origin, "head": head_name(nms_free)},
        variant=variant + (("nms-free",) if nms_free and has_nms_head else ()),
    )
    return replace(source, masks=masks)


def _reference(network: Any, nms_free: bool, pixels: np.ndarray, conf: float) -> Candidates:
    with torch.inference_mode():
        output = network(torch.from_numpy(_PIXELS.normalization.apply(pixels)))
        output, prototypes = (output, None) if torch.is_tensor(output) else output
        (rows,) = (
            output if nms_free else non_max_suppression(output, conf, Thresholds().iou, nc=len(network.names))
        )
    rows = rows[rows[:, 4] >= conf]
    found = final_rows(rows.numpy(), conf)
    if prototypes is None:
        return found

    @torch.inference_mode()
    def images(chosen: np.ndarray) -> np.ndarray:
        return (
            process_mask(prototypes[0], rows[chosen, 6:], rows[chosen, :4], pixels.shape[1:3], True)
            .bool()
            .numpy()
        )

    return with_masks(found, images)


def _read_network(path: Path, trust: bool) -> tuple[Any, tuple[int, int]]:
    """The model in float32, and the size that it was trained at."""
    checkpoint = read_checkpoint(path, trust)
    network = revive(pickled_network(checkpoint), _find_class)
    if not isinstance(network, require("ultralytics.nn.tasks", "ultralytics").BaseModel):
        raise ModelError(
            f"'{path}' holds no Ultralytics model. Pass the best.pt or last.pt of a training run."
        )
    head = type(network.model[-1]).__name__
    if head not in (*_BOX_HEADS, *_MASK_HEADS, _QUERY_HEAD):
        raise ModelError(
            f"'{path}' has a {head} head, which edgedet does not export. Pass a detection or segmentation model."
        )
    channels = next(network.parameters()).shape[1]
    if channels != 3:
        raise ModelError(
            f"'{path}' takes {channels}-channel images. edgedet exports only models trained on RGB."
        )
    for module in network.modules():
        # A layer that was saved after fusing has lost its normalisation and must not call it.
        if hasattr(module, "forward_fuse") and not any(hasattr(module, part) for part in ("bn", "conv1")):
            module.forward = module.forward_fuse
    side = int(np.max((checkpoint.get("train_args") or {}).get("imgsz") or _DEFAULT_SIZE))
    side = round_up(side, int(network.stride.max()))  # Training rounds the size up in the same way.
    return runnable(network), (side, side)


def _find_class(pickled_name: str) -> Any:
    module, _, name = pickled_name.rpartition(".")
    name = _RENAMED.get(name, name)
    if module.startswith("ultralytics.nn."):
        homes = [
            require(f"ultralytics.nn.{home}", "ultralytics")
            for home in ("modules.block", "modules.transformer", "modules", "tasks")
        ]
    else:
        homes = []
    if module.startswith(("ultralytics.nn.", "torch.nn.modules.")):
        homes += [torch.nn, torch.nn.modules.linear]
    return next((getattr(home, name) for home in homes if hasattr(home, name)), None)
