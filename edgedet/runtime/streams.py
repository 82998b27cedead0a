"""Detect in frame after frame: of a recording, which loses none, or of a live source, which never lags."""

from __future__ import annotations

import os
import threading
import time
import weakref
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, Mapping, Union

import numpy as np

from edgedet.errors import InputError
from edgedet.runtime.addresses import Address
from edgedet.runtime.detections import Detections
from edgedet.runtime.images import ImageLike
from edgedet.runtime.live import Feed, Newest
from edgedet.runtime.parallel import STOP_SECONDS, ordered_map, owned
from edgedet.runtime.preprocess import is_bgr
from edgedet.runtime.video import Frame, Video

if TYPE_CHECKING:
    from PIL.Image import Image

    from edgedet.runtime.detector import Detector

Source = Union[str, "os.PathLike[str]", int, Iterable[ImageLike]]


@dataclass(frozen=True, eq=False)
class FrameResult:
    """One frame and what was found in it."""

    detections: Detections
    _pixels: Callable[[], np.ndarray] = field(repr=False)
    color: str
    index: int
    """The frame's number in its source, from 0. A dropped frame leaves a gap."""
    time: float
    """Seconds into a recording. For any other source, the Unix time at which the frame arrived."""
    arrived: float
    """By `time.monotonic`."""

    @cached_property
    def image(self) -> np.ndarray:
        """Upright, at full size, and RGB unless the caller supplied it in another order. Made on first use."""
        return self._pixels()

    @property
    def age(self) -> float:
        """Seconds since the frame reached this process."""
        return time.monotonic() - self.arrived

    def draw(self) -> Image:
        return self.detections.draw(self.image, self.color)


class Stream(Iterator[FrameResult]):
    """What `Detector.stream` returns. Leaving its `with` block, or dropping it, releases the source.

    `name` is safe to show, `rate` is the frames a second that a video states, and `frames` counts the results.
    """

    def __init__(
        self,
        detector: Detector,
        source: Source,
        live: bool | None,
        reconnect: float,
        input_options: Mapping[str, str],
        options: Mapping[str, Any],
    ) -> None:
        if not reconnect >= 0:
            raise InputError(f"reconnect is a number of seconds, at least 0, not {reconnect}.")
        self.frames = self.dropped = 0
        self.rate: float | None = None
        options, stopped = dict(options), threading.Event()
        color = options.pop("color", "rgb")
        self._feed: Feed | None = None
        if isinstance(source, (str, os.PathLike, int)):
            address = Address.parse(source)
            if address.is_endless and live is not False:
                # What FFmpeg reads while it examines the stream would come out stale.
                input_options = {"fflags": "+nobuffer", **input_options}
            video = Video(address, input_options)
            self.name, self.rate = address.name, video.rate
            self.live = not video.is_recording if live is None else live
            if self.live and not video.is_recording:
                self._feed = Feed(input_options, reconnect, stopped)
                frames: Iterable[Frame] = self._feed.frames(video)
            else:
                frames = video.recording(detector.engine.threads // 2 or 1)
                frames = _at_own_pace(frames, stopped) if self.live else frames
        elif isinstance(source, Iterable) and not isinstance(source, bytes):
            self.name, self.live = "frames", bool(live)
            frames = _numbered(owned(source), color)
        else:
            raise InputError(
                f"Cannot stream from a {type(source).__name__}. Pass a path, a URL, a camera's number or an "
                "iterable of arrays."
            )

        if self.live:
            # On the caller's thread, with all cores in one engine: nothing queues, so nothing grows old.
            newest = Newest(frames)
            self._results: Iterator[FrameResult] = map(partial(_detect, detector, options), newest)
            release: Callable[[], None] = partial(newest.close, STOP_SECONDS)
        else:
            pool = detector.pool
            self._results = results = ordered_map(partial(_detect, pool, options), frames, pool.workers)
            release = results.close

        def close() -> None:
            stopped.set()
            release()

        self._close = weakref.finalize(self, close)

    @property
    def reconnects(self) -> int:
        return self._feed.reconnects if self._feed else 0

    def __next__(self) -> FrameResult:
        result = next(self._results)
        self.frames += 1
        self.dropped = result.index + 1 - self.frames
        return result

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _detect(detect: Callable[..., Detections], options: Mapping[str, Any], frame: Frame) -> FrameResult:
    found = detect(frame.content, color=frame.color, **options)
    return FrameResult(found, frame.pixels, frame.color, frame.index, frame.time, frame.arrived)


def _numbered(images: Iterable[ImageLike], color: str) -> Iterator[Frame]:
    for index, image in enumerate(images):
        order = "bgr" if is_bgr(image, color) else "rgb"
        yield Frame(index, time.time(), time.monotonic(), image, order)


def _at_own_pace(frames: Iterable[Frame], stopped: threading.Event) -> Iterator[Frame]:
    """A recording as a camera would deliver it."""
    start = None
    for frame in frames:
        start = start or frame.arrived
        if stopped.wait(start + frame.time - time.monotonic()):
            return
        yield replace(frame, arrived=start + frame.time)
