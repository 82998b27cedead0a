"""What one request, and all of them together, may cost."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass

from edgedet.errors import InputError
from edgedet.runtime.images import MAX_PIXELS


@dataclass(frozen=True)
class Limits:
    max_mb: float = 50
    """Of one request's body."""
    max_megapixels: float = 65
    queue: int = 64
    """How many images may wait for an engine."""
    buffer_mb: float = 256
    """Of all the bodies that are arriving, waiting or being detected in."""
    upload_seconds: float = 60
    """For a whole body to arrive."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, not {value}.")
        if self.max_pixels > MAX_PIXELS:
            raise InputError(
                f"max_megapixels can be {MAX_PIXELS / 1e6:g} at most, not {self.max_megapixels:g}."
            )
        if self.buffer_mb < self.max_mb:
            raise InputError(
                f"A body of {self.max_mb:g} MB would never fit in {self.buffer_mb:g} MB. "
                "Raise buffer_mb or lower max_mb."
            )

    @property
    def max_bytes(self) -> int:
        return round(self.max_mb * 1e6)

    @property
    def max_pixels(self) -> int:
        return round(self.max_megapixels * 1e6)

    @property
    def buffer_bytes(self) -> int:
        return round(self.buffer_mb * 1e6)
