"""Where video comes from: a file, a camera or a URL. Only an address's `name` may be shown or stored."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from edgedet.errors import InputError

VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .h264 .h265 .hevc .m2ts .m4v .mjpeg .mkv .mov .mp4 .mpeg .mpg .mts .ts .webm .wmv".split()  # noqa: SIM905
)
# One slash is enough, so that a mistyped URL is not shown as a missing file, password and all.
_URL = re.compile(r"\s*([a-z][a-z0-9+.-]+):/+([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_CAMERA = re.compile(r"\d+|/dev/(video\d+|v4l/.+)")


@dataclass(frozen=True)
class Address:
    kind: str
    """A URL's scheme, or "file" or "camera"."""
    name: str
    target: str = field(repr=False)
    """What FFmpeg opens."""

    @classmethod
    def parse(cls, source: int | str | os.PathLike[str]) -> Address:
        text = str(source) if isinstance(source, int) else os.fspath(source)
        if url := _URL.fullmatch(text):
            return cls(url[1].lower(), _without_secrets(*url.groups()), text.strip())
        if _CAMERA.fullmatch(text) and (isinstance(source, int) or not Path(text).is_file()):
            if sys.platform != "linux":
                raise InputError(
                    "Cameras open by number only on Linux. Pass OpenCV's frames to `Detector.stream`."
                )
            device = f"/dev/video{text}" if text.isdecimal() else text
            return cls("camera", device, device)
        # Absolute, or FFmpeg would take the start of "12:30.mp4" for a protocol.
        return cls("file", text, str(Path(text).expanduser().absolute()))

    @property
    def is_endless(self) -> bool:
        """Known before it is opened. What lies behind an HTTP URL may or may not end."""
        return self.kind not in ("file", "http", "https")

    @property
    def is_video(self) -> bool:
        return self.kind != "file" or Path(self.name).suffix.lower() in VIDEO_SUFFIXES


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text))


def _without_secrets(scheme: str, authority: str, rest: str) -> str:
    """Cameras put passwords and tokens in the path and query too. A video file's name is all that is kept of them."""
    host = authority.rpartition("@")[2]
    if "@" in rest or not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?", host):
        host = "..."  # An unescaped password hides where the host starts.
    file = PurePosixPath(re.split("[?#]", rest)[0])
    is_recording = file.suffix.lower() in VIDEO_SUFFIXES and re.fullmatch(r"[\w.-]+", file.name)
    return f"{scheme}://{host}" + (f"/.../{file.name}" if is_recording else "")
