"""Cameras for benchmarks and tests. Each frame shows its number, so its true age needs none of edgedet's clocks."""

from __future__ import annotations

import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterator, Mapping

import av
import numpy as np

from edgedet import Detector

RATE = 30
USER, PASSWORD = "viewer", "s3cret-word"
_BITS, _BAR = 16, 16


def numbered(image: np.ndarray, number: int) -> np.ndarray:
    """A copy with black and white squares along the top, which survive compression."""
    marked = image.copy()
    marked[:_BAR, : _BITS * _BAR] = (255 * (number >> np.arange(_BITS) & 1)).repeat(_BAR)[:, None]
    return marked


def number_of(image: np.ndarray) -> int:
    return int((image[_BAR // 2, _BAR // 2 :: _BAR, 1][:_BITS] > 127) @ (1 << np.arange(_BITS)))


class SlowDetector(Detector):
    """A real detector on a slow board: each inference is stretched to `seconds`."""

    seconds = 0.1

    def infer(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        done = time.monotonic() + self.seconds
        outputs = super().infer(pixels)
        time.sleep(max(done - time.monotonic(), 0))
        return outputs


class Camera:
    """Frames at `RATE`, as an iterable of arrays."""

    def __init__(self, image: np.ndarray) -> None:
        self._image, self.taken_at = image, []

    def __iter__(self) -> Iterator[np.ndarray]:
        start = time.monotonic()
        for tick in itertools.count():
            time.sleep(max(start + tick / RATE - time.monotonic(), 0))
            self.taken_at.append(time.monotonic())
            yield numbered(self._image, len(self.taken_at) - 1)

    def age(self, image: np.ndarray) -> float:
        return time.monotonic() - self.taken_at[number_of(image)]


class RtspCamera(Camera):
    """The same as H.264, behind a password on a MediaMTX server that listens on loopback only."""

    def __init__(self, image: np.ndarray, folder: Path, program: str = "mediamtx") -> None:
        super().__init__(image)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.host = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url = f"rtsp://{USER}:{PASSWORD}@{self.host}/yard"
        rights = [{"action": "publish"}, {"action": "read"}]
        settings: Mapping[str, object] = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": self.host,
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": USER, "pass": PASSWORD, "permissions": rights}],
            "paths": {"yard": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        self._command = [program, folder / "mediamtx.yml"]

    def start(self) -> None:
        self.server = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        self._await("listener opened")
        self._publisher = threading.Thread(target=self._publish, daemon=True)
        self._publisher.start()
        self._await("is publishing")

    def stop(self) -> None:
        self.server.kill()
        self.server.communicate()
        self._publisher.join()

    def __enter__(self) -> RtspCamera:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _await(self, words: str) -> None:
        if not any(words in line for line in self.server.stdout):
            raise RuntimeError(f"MediaMTX ended before it said '{words}'.")

    def _publish(self) -> None:
        """Until the server is gone."""
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(
            self.url, "w", "rtsp", container_options=options
        ) as connection:
            encoding = {"preset": "ultrafast", "tune": "zerolatency", "g": str(RATE // 2)}
            stream = connection.add_stream("h264", rate=RATE, options=encoding)
            stream.codec_context.height, stream.codec_context.width = self._image.shape[:2]
            for image in self:
                connection.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
