"""Our own work around the engine: resizing, decoding and NMS."""

from __future__ import annotations

import time
import timeit
from functools import partial
from typing import Iterator

import cv2
import numpy as np
import torch
from torchvision.ops import batched_nms
from torchvision.ops import nms as torchvision_nms

from benchmarks.files import ASSETS, FORMATS, MODELS, Files
from benchmarks.tables import at_least, at_most, table
from benchmarks.timing import video_frames
from edgedet import Detector
from edgedet.runtime.decoders import Candidates, build_decoder
from edgedet.runtime.images import find_images
from edgedet.runtime.nms import nms
from edgedet.runtime.selection import Selection

_TARGETS = {(1920, 1080): 1 / 10, (1280, 720): 1 / 10, (1640, 1232): 1 / 7, (2592, 1944): 1 / 7}


def tables(files: Files) -> Iterator[str]:
    video, rows = [frame[..., ::-1].copy() for frame in video_frames(6)], []
    for model in MODELS:
        detectors = [Detector(files.ours(model, format)) for format in FORMATS]
        for size, target in _TARGETS.items():
            frames = [cv2.resize(frame, size) for frame in video]
            before, engine, after = np.transpose([_stage_ms(detector, frames) for detector in detectors])
            shares = [at_most(share, target, "{:.0%}") for share in (before + after) / engine]
            times = [f"{np.median(stage):.2f}" for stage in (before, after)]
            rows.append([model, "{}x{}".format(*size), *times, *shares])
    headers = ["Model", "Frame", "Before, ms", "After, ms", *(f"Share of {format}" for format in FORMATS)]
    yield table("Pre- and post-processing against the 640x640 INT8 engine", headers, rows)
    headers = [
        "Model",
        "Candidates an image",
        "edgedet ms",
        "torchvision ms",
        "Speed-up",
        "Images that differ",
    ]
    yield table("NMS on coco500 at confidence 0.001", headers, [_nms_row(files, model) for model in MODELS])


def _stage_ms(detector: Detector, frames: list[np.ndarray]) -> np.ndarray:
    selection, marks = Selection.resolve(detector.manifest, conf=0.25), []
    for frame in frames * 8:
        started = time.perf_counter()
        pixels, placement = detector.preprocess(frame)
        prepared = time.perf_counter()
        outputs = detector.infer(pixels)
        inferred = time.perf_counter()
        detector.postprocess(outputs, placement, selection)
        marks.append([started, prepared, inferred, time.perf_counter()])
    return 1000 * np.median(np.diff(marks), axis=0)


def _nms_row(files: Files, model: str) -> list[object]:
    detector = Detector(files.ours(model, "tflite"))
    decode, paths = build_decoder(detector.manifest), find_images(ASSETS / "data" / "coco500")
    images = [decode(detector.infer(detector.preprocess(path)[0]), 0.001) for path in paths]
    seconds, differing = [], 0
    for candidates in images:
        calls = (
            partial(nms, *candidates[:3], iou=0.7),
            partial(batched_nms, *map(torch.from_numpy, candidates[:3]), 0.7),
        )
        seconds.append([min(timeit.repeat(call, number=1, repeat=3)) for call in calls])
        differing += set(calls[0]().tolist()) != _torchvision_choice(candidates)
    ours, theirs = 1000 * np.mean(seconds, axis=0)
    count = round(np.mean([len(candidates.scores) for candidates in images]))
    return [
        model,
        count,
        f"{ours:.3f}",
        f"{theirs:.3f}",
        at_least(theirs / ours, 1),
        at_most(differing, 0, "{}"),
    ]


def _torchvision_choice(candidates: Candidates) -> set[int]:
    """Class by class. The batched form, which is timed, shifts each class's boxes and so rounds their overlaps."""
    boxes, scores, class_ids = map(torch.from_numpy, candidates[:3])
    by_class = (torch.where(class_ids == class_id)[0] for class_id in class_ids.unique())
    return {
        index for rows in by_class for index in rows[torchvision_nms(boxes[rows], scores[rows], 0.7)].tolist()
    }
