"""Time contenders in turns, so that the machine's moods fall on all alike."""

from __future__ import annotations

import statistics
import time
from pathlib import Path
from typing import Callable, Sequence

import numpy as np

from benchmarks.files import ASSETS
from edgedet import Detector
from edgedet.extras import require
from edgedet.runtime.images import find_images, load_image
from edgedet.runtime.video import sample_frames

Call = Callable[[np.ndarray], object]

_ROUNDS = 10
# Long enough for the last engine's threads to stop spinning.
_PAUSE_SECONDS = 0.15


def race(calls: Sequence[Call], frames: Sequence[np.ndarray]) -> list[float]:
    """Each call's median milliseconds. A turn's first call is a warm-up."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, taken in zip(calls, seconds):
            time.sleep(_PAUSE_SECONDS)
            call(frames[0])
            for frame in frames:
                started = time.perf_counter()
                call(frame)
                taken.append(time.perf_counter() - started)
    return [1000 * statistics.median(taken) for taken in seconds]


def our_call(path: Path) -> Call:
    detector = Detector(path)
    return lambda frame: detector(frame, conf=0.25, color="bgr")


def peer_call(path: Path, size: tuple[int, int] = (640, 640), task: str = "detect") -> Call:
    model = require("ultralytics", "ultralytics").YOLO(str(path), task=task)
    return lambda frame: model.predict(frame, conf=0.25, imgsz=size, rect=False, device="cpu", verbose=False)


def photos(count: int = 10) -> list[np.ndarray]:
    """Decoded, in OpenCV's channel order, which both sides take."""
    return [load_image(path)[..., ::-1].copy() for path in find_images(ASSETS / "data" / "coco500")[:count]]


def video_frames(count: int = 10) -> list[np.ndarray]:
    return [frame[..., ::-1].copy() for frame in sample_frames(ASSETS / "video" / "people.mp4", count)]
