"""Open and decode video, through PyAV."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generator, Iterator, Mapping

import numpy as np

from edgedet.errors import InputError
from edgedet.extras import require
from edgedet.runtime.addresses import Address
from edgedet.runtime.decoded import Decoded, display_matrix
from edgedet.runtime.images import MAX_PIXELS, ImageLike, load_image
from edgedet.runtime.pyav import open_for_reading

TIMEOUT_SECONDS = 10.0
# TCP loses no packets. Sound is left out, so that it cannot hide that the picture has stopped.
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
_USUAL_RATE = 25.0
_SHORTFALL_SECONDS = 0.5


@dataclass(frozen=True)
class Frame:
    index: int
    time: float
    arrived: float
    content: Decoded | ImageLike
    """Not yet converted: a frame that is dropped never pays for that."""
    color: str = "rgb"

    def pixels(self) -> np.ndarray:
        return self.content.pixels() if isinstance(self.content, Decoded) else load_image(self.content)


class Video:
    """One opened file, camera or connection."""

    def __init__(self, address: Address, options: Mapping[str, Any] | None = None) -> None:
        self.av, self.address = require("av", "video"), address
        defaults = _RTSP_OPTIONS if address.kind.startswith("rtsp") else {}
        try:
            self.container = open_for_reading(
                address.target,
                format="v4l2" if address.kind == "camera" else None,
                container_options={**defaults, **{key: str(value) for key, value in (options or {}).items()}},
                timeout=None if address.kind == "file" else TIMEOUT_SECONDS,
            )
        except self.av.FFmpegError as error:
            # Not chained: FFmpeg's error holds the whole URL.
            raise self.unreadable(self.cause(error)) from None
        self.stream = self._best_stream()
        self._codec = self.stream.codec_context
        self._codec.options = {"max_pixels": str(MAX_PIXELS)}
        rate = float(self.stream.average_rate or self.stream.guessed_rate or 0)
        # A stream that states no rate is guessed at its clock's, such as 90,000.
        self.rate = rate if 0 < rate < 1000 else _USUAL_RATE
        self._matrix: np.ndarray | None = None

    def _best_stream(self) -> Any:
        decodable = [stream for stream in self.container.streams.video if stream.codec_context]
        cause = "it has no video to decode"
        if decodable:
            # Cover art is a video stream too, but has no rate.
            best = max(decodable, key=lambda stream: bool(stream.average_rate))
            if best.codec_context.width * best.codec_context.height <= MAX_PIXELS:
                return best
            cause = f"it has over {MAX_PIXELS // 10**6} megapixels"
        self.container.close()
        raise self.unreadable(cause)

    @property
    def is_recording(self) -> bool:
        """Whether it has an end, and waits for its reader."""
        if self.address.kind == "file" or self.address.is_endless:
            return not self.address.is_endless
        is_playlist = self.container.format.name in ("hls", "dash")
        return bool(self.container.duration) or (not is_playlist and (self.container.size or 0) > 0)

    def cause(self, error: Any) -> str:
        timed_out = isinstance(error, self.av.error.ExitError)
        return f"no answer in {TIMEOUT_SECONDS:g} seconds" if timed_out else error.strerror

    def unreadable(self, cause: str) -> InputError:
        fixes = {"file": "Check that it plays.", "camera": "Check that it is plugged in, and not in use."}
        fix = fixes.get(self.address.kind, "Check the address, path, user name and password.")
        return InputError(f"'{self.address.name}' cannot be read as a video ({cause}). {fix}")

    def packets(self) -> Iterator[Any]:
        return (packet for packet in self.container.demux(self.stream) if packet.size)

    def decode(self, packet: Any) -> list[Any] | None:
        """The pictures that a packet completes, or None if it is damaged. No packet ends the video."""
        try:
            return self._codec.decode(packet)
        except self.av.FFmpegError:
            return None

    def frame(self, picture: Any, index: int, seconds: float, arrived: float) -> Frame:
        if self._matrix is None:
            self._matrix = display_matrix(picture)
        return Frame(index, seconds, arrived, Decoded(picture, self._matrix))

    def recording(self, threads: int = 0) -> Generator[Frame, None, None]:
        """Every frame, timed from the first. Damage is reported after all that could be read."""
        self._codec.thread_type, self._codec.thread_count = "AUTO", threads
        with self.container:
            time_base, start, seconds, index = self.stream.time_base, None, 0.0, -1
            for index, picture in enumerate(self._pictures()):
                if picture.pts is None:
                    seconds = index / self.rate
                else:
                    start = picture.pts if start is None else start
                    seconds = float((picture.pts - start) * time_base)
                yield self.frame(picture, index, seconds, time.monotonic())
            stated_seconds = float((self.stream.duration or 0) * time_base)
            if index < 0:
                raise self.unreadable("none of its frames decodes")
            # A trimmed file may hold fewer frames than it counts, and a still one may end long after its last.
            if (
                index + 1 < self.stream.frames
                and seconds + 1 / self.rate < stated_seconds - _SHORTFALL_SECONDS
            ):
                raise self._damaged(f"it ends after {seconds:.1f} of its {stated_seconds:.1f} seconds")

    def _pictures(self) -> Iterator[Any]:
        started, damage = False, None
        try:
            for packet in self.packets():
                pictures = self.decode(packet)
                # A camera's recording often starts between key frames, which is no damage.
                if started and pictures is None:
                    damage = "some frames do not decode"
                started = started or bool(pictures)
                yield from pictures or ()
        except self.av.FFmpegError as error:
            damage = self.cause(error)
        last = self.decode(None)
        yield from last or ()
        if damage or last is None:
            raise self._damaged(damage or "its last frames do not decode")

    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"'{self.address.name}' is damaged or cut short ({cause}). Its other frames were read. Copy it again."
        )


def sample_frames(path: Path, limit: int) -> Iterator[np.ndarray]:
    """At most `limit` upright RGB frames, spread evenly over the video."""
    video = Video(Address.parse(path))
    try:
        with video.container:
            count = sum(1 for _ in video.packets())
    except video.av.FFmpegError as error:
        raise video.unreadable(video.cause(error)) from None
    wanted = set(np.linspace(0, count - 1, min(limit, count)).round().tolist())
    return (frame.pixels() for frame in Video(video.address).recording() if frame.index in wanted)
