"""What `export` returns or raises."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from edgedet.errors import VerificationError
from edgedet.export.verification import Verification


@dataclass(frozen=True)
class ExportedFile:
    format: str
    precision: str
    path: Path | None
    """None for a file that failed its verification: it is not kept."""
    size_bytes: int
    verification: Verification
    latency_ms: float
    """The whole call on this machine's CPU, whatever the device."""
    float_latency_ms: float
    """The same for the fp32 file of this format."""
    int8_share: float = 0.0
    float_layers: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What was assumed about the labels, or chosen for the device."""
    device: str | None = None
    next_step: str | None = None
    """For a device on which edgedet does not run: the command that takes the file further."""
    prompted: bool = False
    """Whether `Segmenter` opens it, in place of `Detector`."""


class ExportError(VerificationError):
    """At least one file failed its verification. `files` holds every format's result."""

    def __init__(self, files: list[ExportedFile]):
        failed = [f"{file.format}: {file.verification.summary}" for file in files if file.path is None]
        super().__init__("\n  ".join(["These files failed their verification and were not kept.", *failed]))
        self.files = files
