"""YOLO26n-seg: its masks against those of Ultralytics' PyTorch model, and the whole call against its export."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from benchmarks.files import ASSETS, FORMATS, Files
from benchmarks.tables import at_least, table
from benchmarks.timing import our_call, peer_call, photos, race
from edgedet import Detections, Detector
from edgedet.extras import require
from edgedet.runtime import Masks
from edgedet.runtime.boxes import box_iou

_MODEL, _IMAGES = "yolo26n-seg", 100
_IOU_TARGETS = {"fp32": 0.98, "int8": 0.93}


def tables(files: Files) -> Iterator[str]:
    frames = photos(_IMAGES)
    model = require("ultralytics", "ultralytics").YOLO(ASSETS / "models" / f"{_MODEL}.pt")
    wanted = [_detections(model.predict(frame, rect=False, retina_masks=True)[0]) for frame in frames]
    peer = peer_call(files.peer(_MODEL, "onnx"), task="segment")
    peer_ms, *times = race([peer, *(our_call(files.ours(_MODEL, format)) for format in FORMATS)], frames[:10])
    rows = []
    for format, ms in zip(FORMATS, times):
        row = [format]
        for precision, target in _IOU_TARGETS.items():
            detector = Detector(files.ours(_MODEL, format, precision))
            found = (detector(frame, conf=0.1, color="bgr") for frame in frames)
            overlaps = np.concatenate(list(map(_mask_overlaps, wanted, found)))
            row.append(at_least(overlaps.mean(), target, "{:.3f}"))
        rows.append([*row, f"{ms:.1f}", at_least(peer_ms / ms, 2)])
    title = f"{_MODEL}: {len(overlaps)} masks on {_IMAGES} images of coco500"
    headers = [
        "Format",
        "fp32 mean IoU",
        "INT8 mean IoU",
        "INT8 ms",
        f"Against Ultralytics' ONNX INT8, {peer_ms:.1f} ms",
    ]
    yield table(title, headers, rows)


def _detections(result: object) -> Detections:
    rows = result.boxes.data.numpy()
    masks = Masks.from_images(result.masks.data.bool().numpy() if len(rows) else [], result.orig_shape)
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), (), masks)


def _mask_overlaps(wanted: Detections, found: Detections) -> np.ndarray:
    """With the mask of the nearest box of its class. An object that is not found counts as 0."""
    if not len(found):
        return np.zeros(len(wanted))
    nearness = box_iou(wanted.boxes, found.boxes) * (wanted.class_ids[:, None] == found.class_ids)
    overlaps = wanted.masks.iou(found.masks) * (nearness > 0)
    return overlaps[np.arange(len(wanted)), nearness.argmax(axis=1)]
