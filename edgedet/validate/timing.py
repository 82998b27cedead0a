"""Time one file in this process. `bench` runs this in a fresh one for each file."""

from __future__ import annotations

from array import array
from dataclasses import asdict, dataclass
from functools import partial
from itertools import cycle
from time import perf_counter
from typing import Any, Sequence

import numpy as np

from edgedet.devices import Conditions, Monitor
from edgedet.errors import EdgedetError
from edgedet.runtime import Detector
from edgedet.runtime.decoders.prompted import PromptDecoder
from edgedet.runtime.images import load_image
from edgedet.runtime.selection import Selection
from edgedet.runtime.tiles import OVERLAP, Tile
from edgedet.validate.answers import error_answer
from edgedet.validate.files import FileInfo, PathLike
from edgedet.validate.machine import peak_memory_mb

STAGES = ("preprocess", "inference", "postprocess", "total")
NOISE_FRAME = (720, 1280)
# Frames are decoded beforehand and count towards peak memory, so only this much is held.
_FRAME_BYTES = 16_000_000
_WINDOWS = 10


@dataclass(frozen=True)
class Schedule:
    runs: int
    warmup: int = 5
    duration: float | None = None
    """Seconds to run for, instead of `runs` calls."""
    tile: Tile = None
    tile_overlap: float = OVERLAP


@dataclass(frozen=True)
class Percentiles:
    """A phone reports only the mean, and perhaps the median."""

    p50: float | None
    p90: float | None
    p99: float | None
    mean: float


@dataclass(frozen=True)
class Timing:
    """Times are in milliseconds."""

    info: FileInfo
    threads: int
    runs: int
    load_ms: float
    """Importing the engine and opening the file."""
    first_call_ms: float
    warmup_ms: float
    """All the calls before the measured ones, the first included."""
    latency_ms: dict[str, Percentiles]
    """By stage; "total" is the whole call, from a decoded frame to detections. A phone has only "inference",
    and a tiled call only "total"."""
    fps: float
    peak_memory_mb: float | None
    timeline_ms: list[float]
    """The median call in each tenth of the run."""
    conditions: Conditions

    @property
    def median_ms(self) -> float:
        """Of the whole call. For a phone it is of inference, and the mean where it gives no median."""
        times = self.latency_ms.get("total") or self.latency_ms["inference"]
        return times.mean if times.p50 is None else times.p50

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return {**fields.pop("info"), **fields}

    @classmethod
    def from_fields(
        cls, info: dict[str, Any], latency_ms: dict[str, Any], conditions: dict[str, Any], **fields: Any
    ) -> Timing:
        stages = {stage: Percentiles(**values) for stage, values in latency_ms.items()}
        return cls(FileInfo(**info), latency_ms=stages, conditions=Conditions(**conditions), **fields)


def time_file(
    file: str, threads: int | None, accelerator: str | None, frames: Sequence[np.ndarray], schedule: Schedule
) -> Timing:
    """With no frames, on one of noise."""
    feed = cycle(frames or [np.random.default_rng(0).integers(256, size=(*NOISE_FRAME, 3), dtype=np.uint8)])
    started = perf_counter()
    detector = Detector(file, threads, accelerator=accelerator)
    load_ms = 1000 * (perf_counter() - started)
    stages = STAGES[-1:] if schedule.tile else STAGES
    call = partial(_tiled_call, detector, schedule) if schedule.tile else partial(_timed_call, detector)
    warmups = [call(next(feed))[-1] for _ in range(schedule.warmup)]
    seconds, count, duration, monitor = array("d"), 0, schedule.duration, Monitor()
    started = perf_counter()
    while not count or (perf_counter() - started < duration if duration else count < schedule.runs):
        seconds.extend(call(next(feed)))
        count += 1
    fps = count / (perf_counter() - started)
    conditions, memory = monitor.finish(), peak_memory_mb()
    by_stage = dict(zip(stages, 1000 * np.array(seconds).reshape(count, -1).T))
    return Timing(
        FileInfo.of(detector),
        detector.engine.threads,
        count,
        load_ms,
        first_call_ms=1000 * (warmups[0] if warmups else seconds[len(stages) - 1]),
        warmup_ms=1000 * sum(warmups),
        latency_ms={stage: _percentiles(ms) for stage, ms in by_stage.items()},
        fps=fps,
        peak_memory_mb=memory,
        timeline_ms=[
            float(np.median(part)) for part in np.array_split(by_stage["total"], min(count, _WINDOWS))
        ],
        conditions=conditions,
    )


def answer(images: list[str], schedule: dict[str, Any], **options: Any) -> dict[str, Any]:
    """`time_file`, in plain data, for a child process."""
    try:
        return asdict(time_file(frames=load_frames(images), schedule=Schedule(**schedule), **options))
    except EdgedetError as error:
        return error_answer(error)


def load_frames(images: Sequence[PathLike]) -> list[np.ndarray]:
    frames: list[np.ndarray] = []
    for image in images:
        if sum(frame.nbytes for frame in frames) < _FRAME_BYTES:
            frames.append(load_image(image))
    return frames


def _percentiles(ms: np.ndarray) -> Percentiles:
    p50, p90, p99 = np.percentile(ms, [50, 90, 99]).tolist()
    return Percentiles(p50, p90, p99, float(ms.mean()))


def _tiled_call(detector: Detector, schedule: Schedule, frame: np.ndarray) -> tuple[float, ...]:
    start = perf_counter()
    detector(frame, tile=schedule.tile, tile_overlap=schedule.tile_overlap)
    return (perf_counter() - start,)


def _timed_call(detector: Detector, frame: np.ndarray) -> tuple[float, ...]:
    """Seconds for each of `STAGES`. A model that needs a prompt gets one box, in the middle."""
    height, width = frame.shape[:2]
    prompted = isinstance(detector.network.decode, PromptDecoder)
    boxes = [(width / 4, height / 4, width * 3 / 4, height * 3 / 4)] if prompted else None
    start = perf_counter()
    pixels, placement = detector.preprocess(frame)
    prepared = perf_counter()
    outputs = detector.infer(pixels)
    inferred = perf_counter()
    detector.postprocess(outputs, placement, Selection.resolve(detector.manifest), boxes)
    end = perf_counter()
    return prepared - start, inferred - prepared, end - inferred, end - start
