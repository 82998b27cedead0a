"""How fast files run here or on a device. This itself runs on a board: Python 3.8, the base install and one engine."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any, Iterator, Literal, Mapping, Sequence

from edgedet.data import dataset_images
from edgedet.devices import Conditions
from edgedet.errors import InputError
from edgedet.progress import Progress, silent
from edgedet.runtime.tiles import OVERLAP, Tile
from edgedet.validate.answers import DeviceError
from edgedet.validate.files import Files, PathLike, distinct_paths, require_files, short_names
from edgedet.validate.gates import Check, Gates
from edgedet.validate.machine import Machine
from edgedet.validate.target import Target, open_target
from edgedet.validate.timing import NOISE_FRAME, Schedule, Timing

_MAX_IMAGES = 16
# A run whose end is this much slower than its start has met throttling or a busy machine.
_SLOWDOWN = 1.2


@dataclass(frozen=True)
class BenchResult:
    name: str
    timing: Timing
    checks: tuple[Check, ...]

    def to_dict(self) -> dict[str, Any]:
        return {**self.timing.to_dict(), "gates": [asdict(check) for check in self.checks]}


@dataclass(frozen=True)
class Benchmark:
    results: tuple[BenchResult, ...]
    """One for each file and thread count."""
    machine: Machine
    notes: tuple[str, ...]
    complete: bool = True
    """False for what was kept of an interrupted run, which never passes."""

    @property
    def passed(self) -> bool:
        return self.complete and all(check.passed for result in self.results for check in result.checks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "results": [result.to_dict() for result in self.results],
            "passed": self.passed,
            "complete": self.complete,
            "machine": asdict(self.machine),
            "notes": list(self.notes),
        }


def benchmark(
    files: Files,
    *,
    data: PathLike | Sequence[Path] | None = None,
    threads: int | Sequence[int] | Literal["sweep"] | None = None,
    runs: int = 100,
    warmup: int = 5,
    duration: float | None = None,
    max_latency: float | None = None,
    tile: Tile = None,
    tile_overlap: float = OVERLAP,
    accelerator: str | None = None,
    on: str | None = None,
    python: str | None = None,
    benchmark_model: PathLike | None = None,
    progress: Progress = silent,
) -> Benchmark:
    """Time each file in a process of its own, so that no other adds to its load time or memory.

    Args:
        data: Images to run on: a dataset, a folder, an image, or a list of paths. By default a frame of noise.
        threads: The engine's threads, several counts to try, or "sweep" for 1, 2, 4 and so on. By default all cores.
        duration: Run for this many seconds instead of `runs` calls.
        max_latency: A gate on the median whole call, in milliseconds.
        tile: With `tile_overlap`, time a tiled call; see `Detector`.
        accelerator: Such as "tensorrt" or "gpu". By default the one that the board's profile prefers.
        on: "ssh://user@host[:port]" or "adb://[serial]". If the device is lost, the DeviceError's `partial` holds
            the files timed so far.
        python: The interpreter on a board. By default python3.
        benchmark_model: LiteRT's program of that name, built for the phone.
    """
    gates = Gates(max_latency=max_latency)
    threads = [threads] if isinstance(threads, int) else threads
    counts = [] if threads is None or isinstance(threads, str) else threads
    if min([runs, *counts]) < 1 or warmup < 0 or not (duration is None or 0 < duration < math.inf):
        raise InputError(
            "--runs and --threads must be at least 1, --warmup at least 0, and --duration above 0."
        )
    names = short_names(distinct_paths(files))
    require_files(names)
    images = spread(data)
    with open_target(on, accelerator, python, benchmark_model) as target:
        tried = thread_sweep(target.machine.cores) if threads == "sweep" else list(dict.fromkeys(counts))
        schedule = Schedule(runs, warmup, duration, tile, tile_overlap)
        return time_files(target, names, tried or [None], images, schedule, gates, progress)


def time_files(
    target: Target,
    names: Mapping[Path, str],
    counts: Sequence[int | None],
    images: Sequence[Path],
    schedule: Schedule,
    gates: Gates,
    progress: Progress,
) -> Benchmark:
    results: list[BenchResult] = []

    def summary(complete: bool) -> Benchmark:
        notes = [*slower_than_float(results), *(slowdowns(results) if schedule.duration else ())]
        notes += [note for result in results for note in throttling(result.name, result.timing.conditions)]
        if not images and not target.timing_notes:
            notes.append(
                "Timed on a {1}x{0} frame of noise, which leaves NMS little to do. ".format(*NOISE_FRAME)
                + "Pass --data to time your own images."
            )
        if schedule.tile and target.timing_notes:
            notes.append("Times are of one tile, not of a whole frame.")
        return Benchmark(tuple(results), target.machine, (*notes, *target.timing_notes), complete)

    try:
        for path, count in progress(list(product(names, counts)), "Timing"):
            timing = target.time(path, count, images, schedule)
            name = f"{names[path]} (threads: {count})" if len(counts) > 1 else names[path]
            results.append(BenchResult(name, timing, gates.check(latency=timing.median_ms)))
    except DeviceError as error:
        error.partial = summary(complete=False) if results else None
        raise
    return summary(complete=True)


def thread_sweep(cores: int) -> list[int]:
    """1, 2, 4 and so on, up to all cores."""
    return sorted({cores, *(2**power for power in range(cores.bit_length()))})


def throttling(subject: str, conditions: Conditions) -> Iterator[str]:
    if conditions.throttled:
        yield (
            f"The device throttled while running {subject} ({', '.join(conditions.throttle_causes)}), so it was "
            "slower than it can be. Check the cooling and the power supply."
        )


def slower_than_float(results: Sequence[BenchResult]) -> Iterator[str]:
    floats = [result for result in results if result.timing.info.precision in ("fp16", "fp32")]
    for result in results:
        timing = result.timing
        rivals = [rival for rival in floats if rival.timing.threads == timing.threads]
        best = min(rivals, key=lambda rival: rival.timing.median_ms, default=result)
        if timing.info.precision == "int8" and best.timing.median_ms < timing.median_ms:
            yield (
                f"INT8 loses here: {result.name} takes {timing.median_ms:.1f} ms and the float {best.name} "
                f"{best.timing.median_ms:.1f} ms. Try another format, or stay with float."
            )


def slowdowns(results: Sequence[BenchResult]) -> Iterator[str]:
    for result in results:
        timeline = result.timing.timeline_ms or [0]
        first, last = timeline[0], timeline[-1]
        if last > _SLOWDOWN * first:
            yield (
                f"{result.name} slowed from {first:.1f} to {last:.1f} ms during the run. "
                "Check the cooling, the power supply and what else is running."
            )


def spread(data: PathLike | Sequence[Path] | None) -> list[Path]:
    """A few images from across the data."""
    if data is None:
        return []
    images = (
        data
        if isinstance(data, Sequence) and not isinstance(data, str)
        else dataset_images(data, split="val")
    )
    return [Path(image) for image in images[:: len(images) // _MAX_IMAGES or 1][:_MAX_IMAGES]]
