"""Sources that do not wait: keep only what is newest, and connect again when they are lost."""

from __future__ import annotations

import itertools
import logging
import threading
import time
from collections import deque
from contextlib import closing
from typing import Any, Callable, Generator, Iterable, Iterator, Mapping, TypeVar

from edgedet.errors import InputError
from edgedet.runtime.video import Frame, Video

T = TypeVar("T")

_log = logging.getLogger("edgedet")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 4.0
# Bounds memory for a stream that sends no further key frames.
_MAX_WAITING = 1000


class Newest(Iterator[T]):
    """Draws `items` on a thread of its own, as fast as they come. One that `supersedes` discards all that wait."""

    def __init__(self, items: Iterable[T], supersedes: Callable[[T], bool] = lambda item: True) -> None:
        self._waiting: deque[T] = deque(maxlen=_MAX_WAITING)
        self._changed, self._ended = threading.Condition(), False
        self._error: BaseException | None = None
        self._thread = threading.Thread(
            target=self._draw, args=(items, supersedes), name="edgedet-reader", daemon=True
        )
        self._thread.start()

    def __next__(self) -> T:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            if self._waiting:
                return self._waiting.popleft()
            error, self._error = self._error, None
        raise error or StopIteration

    def close(self, seconds: float | None = None) -> None:
        """Wait so long for the thread, which leaves once its current read returns."""
        with self._changed:
            self._waiting.clear()
            self._end(None)
        self._thread.join(seconds)

    def _draw(self, items: Iterable[T], supersedes: Callable[[T], bool]) -> None:
        try:
            for item in items:
                with self._changed:
                    if self._ended:
                        return
                    if supersedes(item):
                        self._waiting.clear()
                    self._waiting.append(item)
                    self._changed.notify()
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    def _end(self, error: BaseException | None) -> None:
        with self._changed:
            if not self._ended:
                self._ended, self._error = True, error
            self._changed.notify_all()


class Feed:
    """A camera's or URL's frames, over as many connections as it takes. Their numbers run on across those."""

    def __init__(self, options: Mapping[str, str], patience: float, stopped: threading.Event) -> None:
        self.reconnects = 0
        self._options, self._patience, self._stopped = options, patience, stopped
        self._numbers = itertools.count()

    def frames(self, first: Video) -> Generator[Frame, None, None]:
        address, unused = first.address, [first]
        lost_at, pause = None, _FIRST_PAUSE_SECONDS
        while True:
            try:
                for frame in self._connection(unused.pop() if unused else Video(address, self._options)):
                    # Only a frame shows that it is back: a server may accept a connection and send nothing.
                    if lost_at is not None:
                        self.reconnects += 1
                        lost_at, pause = None, _FIRST_PAUSE_SECONDS
                        _log.warning("'%s' is back.", address.name)
                    yield frame
                cause = "it ended"
            except first.av.FFmpegError as error:
                cause = first.cause(error)
            except InputError:
                cause = "it cannot be opened again"
            if self._stopped.is_set():
                return
            if lost_at is None:
                lost_at = time.monotonic()
                if self._patience:
                    _log.warning("Lost '%s' (%s). Connecting again.", address.name, cause)
            seconds_left = lost_at + self._patience - time.monotonic()
            if seconds_left <= 0:
                raise InputError(
                    f"Lost '{address.name}' ({cause}). Check it, or allow more than {self._patience:g} seconds "
                    "to reconnect."
                )
            if self._stopped.wait(min(pause, seconds_left)):
                return
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _connection(self, video: Video) -> Iterator[Frame]:
        """Packets are read apart from decoding, so a decoder that falls behind can skip to the next key frame."""
        with video.container, closing(
            Newest(self._arrivals(video), lambda item: item[0].is_keyframe)
        ) as arrivals:
            for packet, number, seconds, arrived in arrivals:
                if pictures := video.decode(packet):
                    yield video.frame(pictures[-1], number, seconds, arrived)

    def _arrivals(self, video: Video) -> Iterator[tuple[Any, int, float, float]]:
        started = False
        for packet in video.packets():
            if self._stopped.is_set():
                return
            # What precedes the first key frame would decode to grey.
            started = started or packet.is_keyframe
            if started:
                yield packet, next(self._numbers), time.time(), time.monotonic()
