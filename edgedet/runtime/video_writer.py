"""Write annotated frames as an H.264 MP4, without ever replacing someone's video."""

from __future__ import annotations

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from edgedet.errors import InputError
from edgedet.extras import require
from edgedet.files import whole_file
from edgedet.runtime.pyav import open_for_reading

_MARK = "Annotated by edgedet"
_TICKS = Fraction(1, 90_000)
_BT601 = 6
_ENCODING = {"preset": "superfast", "crf": "23"}
# Pieces of a second, each written at once: a recorder that loses power keeps all but the last few.
_LIVE_ENCODING = {"tune": "zerolatency"}
_LIVE_MUXING = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000", "flush_packets": "1"}


class VideoWriter:
    """The file starts with the first frame, whose size it takes, and is valid after `close`.

    A recording's file gets its name only then. A `live` one is playable while it grows.
    """

    def __init__(self, path: str | Path, rate: float | None = None, *, live: bool = False) -> None:
        self.path, self._rate, self._live = Path(path), rate, live
        self._av = require("av", "video")
        require_replaceable(self.path)
        self._open, self._last_tick = ExitStack(), -1
        self._container: Any = None

    def write(self, image: Any, seconds: float) -> None:
        """An RGB array or PIL image, shown at `seconds` on any clock that runs forward."""
        picture = self._av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
        try:
            if self._container is None:
                self._start(picture, seconds)
            self._last_tick = max(self._last_tick + 1, round((seconds - self._first_seconds) / _TICKS))
            picture.pts, picture.time_base = self._last_tick, _TICKS
            self._container.mux(self._stream.encode(picture))
        except (self._av.FFmpegError, self._av.codec.codec.UnknownCodecError) as error:
            raise self._unwritable(error) from error

    def close(self) -> None:
        container, self._container = self._container, None
        try:
            with self._open:
                if container is not None:
                    container.mux(self._stream.encode(None))
        except self._av.FFmpegError as error:
            raise self._unwritable(error) from error

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _start(self, first: Any, seconds: float) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opening:
            target = self.path if self._live else opening.enter_context(whole_file(self.path))
            muxing = _LIVE_MUXING if self._live else {}
            container = self._av.open(str(target.absolute()), "w", format="mp4", container_options=muxing)
            opening.enter_context(container)
            container.metadata["comment"] = _MARK
            rate = Fraction(self._rate or 30).limit_denominator(1001)
            encoding = {**_ENCODING, **(_LIVE_ENCODING if self._live else {})}
            self._stream = container.add_stream("h264", rate=rate, options=encoding)
            codec = self._stream.codec_context
            # Players take only even sides. Untagged, a large picture would be shown with other colours.
            codec.width, codec.height = first.width + first.width % 2, first.height + first.height % 2
            codec.pix_fmt, codec.colorspace, codec.time_base = "yuv420p", _BT601, _TICKS
            codec.thread_type = "AUTO"
            container.start_encoding()
            self._container, self._first_seconds, self._open = container, seconds, opening.pop_all()

    def _unwritable(self, error: Exception) -> InputError:
        return InputError(
            f"Cannot write '{self.path}' ({error}). Check the disk's room, and that FFmpeg has an H.264 encoder."
        )


def require_replaceable(path: Path) -> None:
    if path.exists() and not _is_ours(path):
        raise InputError(f"Saving would overwrite '{path}', which edgedet did not draw. Pass another folder.")


def _is_ours(path: Path) -> bool:
    av = require("av", "video")
    try:
        with open_for_reading(str(path.absolute())) as container:
            return bool(container.metadata.get("comment") == _MARK)
    except av.FFmpegError:
        return False
