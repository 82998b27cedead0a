"""Keep every core busy: an engine for each, and results that come back in order."""

from __future__ import annotations

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Callable, Generator, Iterable, Iterator, TypeVar

import numpy as np

from edgedet.errors import InputError
from edgedet.runtime.engines import available_cores
from edgedet.runtime.engines.refusal import CPU

if TYPE_CHECKING:
    from edgedet.runtime.detections import Detections
    from edgedet.runtime.detector import Detector
    from edgedet.runtime.images import ImageLike

T = TypeVar("T")
R = TypeVar("R")

# Each worker holds a copy of the model. Beyond these, further cores go to the engines' own threads.
_MAX_WORKERS = 8
_MAX_COPIED_BYTES = 200 * 2**20
STOP_SECONDS = 1.0
"""How long to wait for a thread that may be stuck in a camera's or a caller's read."""


def share_cores(threads: int | None, model_bytes: int = 1) -> tuple[int, int]:
    """How many workers to start, and how many threads each one's engine gets."""
    cores = available_cores() if threads is None else threads
    most = max(1, min(cores, _MAX_WORKERS, _MAX_COPIED_BYTES // model_bytes))
    workers = max(range(1, most + 1), key=lambda count: (cores // count * count >= 0.8 * cores, count))
    return workers, cores // workers


class DetectorPool:
    """Is called like a detector, by `workers` threads at once, and gives each an engine of its own.

    Engines side by side use cores better than one engine's threads, and hide decoding and NMS behind one another.
    The detector's threads are divided among copies of it. With `workers`, it is instead the first of that many.
    """

    def __init__(self, detector: Detector, workers: int | None = None) -> None:
        # A GPU gains nothing from a copy of the model, and may lack the memory. Two workers keep it fed.
        self._shared = detector.engine.accelerator != CPU
        if workers is None and not self._shared:
            workers, threads = share_cores(detector.engine.threads, detector.files.size)
            if workers > 1:
                detector = detector.copy(threads)
        self.first, self.workers = detector, workers or 2
        self._idle: SimpleQueue[Detector] = SimpleQueue()
        self._idle.put(detector)

    def __call__(self, image: ImageLike, *arguments: Any, **options: Any) -> Detections:
        if self._shared:
            return self.first(image, *arguments, **options)
        try:
            detector = self._idle.get_nowait()
        except Empty:
            detector = self.first.copy(self.first.engine.threads)
        try:
            return detector(image, *arguments, **options)
        finally:
            self._idle.put(detector)


def owned(images: Iterable[ImageLike]) -> Iterator[ImageLike]:
    """Arrays are copied: a camera or reader may fill the same one again while a worker still looks at it."""
    if isinstance(images, (str, bytes, os.PathLike)) or getattr(images, "ndim", 4) in (2, 3):
        raise InputError("This takes several images. Pass a list of them, or call the detector with one.")
    return (image.copy() if isinstance(image, np.ndarray) else image for image in images)


def ordered_map(function: Callable[[T], R], items: Iterable[T], workers: int) -> Generator[R, None, None]:
    """`map` on several threads, with only a few items in memory. An error is raised at its place in the order.

    A further thread draws the items, so that a finished result never waits for a slow source.
    """
    results: SimpleQueue[Future[R] | BaseException | None] = SimpleQueue()
    room, stopped = threading.Semaphore(2 * workers), threading.Event()
    pool = ThreadPoolExecutor(workers, "edgedet")

    def run(item: T) -> Any:
        return None if stopped.is_set() else function(item)

    def feed() -> None:
        try:
            for item in items:
                results.put(pool.submit(run, item))
                room.acquire()
                if stopped.is_set():
                    break
            results.put(None)
        except BaseException as error:
            results.put(error)

    feeder = threading.Thread(target=feed, name="edgedet-feeder", daemon=True)
    feeder.start()
    try:
        while (result := results.get()) is not None:
            if isinstance(result, BaseException):
                raise result
            yield result.result()
            room.release()
    finally:
        stopped.set()
        room.release()
        pool.shutdown()
        feeder.join(STOP_SECONDS)
