"""Limits that a release must keep."""

from __future__ import annotations

import math
from dataclasses import dataclass

from edgedet.errors import InputError


@dataclass(frozen=True)
class Check:
    """One gate's verdict on one file."""

    gate: str
    limit: float
    value: float
    passed: bool
    message: str


@dataclass(frozen=True)
class Gates:
    min_map: float | None = None
    """mAP50-95: a fraction of 1, or points of 100 when above 1."""
    max_drop: float | None = None
    """Points of 100."""
    max_latency: float | None = None
    """Milliseconds, for the median whole call."""

    def __post_init__(self) -> None:
        limits = {
            "min-map": (self.min_map, 100),
            "max-drop": (self.max_drop, 100),
            "max-latency": (self.max_latency, math.inf),
        }
        for option, (limit, highest) in limits.items():
            if limit is not None and not 0 <= limit < highest:
                raise InputError(f"--{option} must be at least 0 and below {highest}, not {limit}.")

    def require(self, *, labelled: bool, reference: bool) -> None:
        """A gate that cannot be measured is an error, never a pass."""
        if not labelled and (self.min_map is not None or self.max_drop is not None):
            raise InputError(
                "--min-map and --max-drop need labels, and these images have none. Pass a labelled dataset."
            )
        if self.max_drop is not None and not reference:
            raise InputError("--max-drop needs something to drop from. Name the float file with --reference.")

    def check(
        self,
        *,
        mean_ap: float | None = None,
        drop: float | None = None,
        mask_drop: float | None = None,
        latency: float | None = None,
    ) -> tuple[Check, ...]:
        checks = []
        if self.min_map is not None and mean_ap is not None:
            limit = self.min_map / 100 if self.min_map > 1 else self.min_map
            message = f"mAP is {100 * mean_ap:.2f}; the least allowed is {100 * limit:g}"
            checks.append(Check("min_map", limit, mean_ap, mean_ap >= limit, message))
        for gate, subject, points in (
            ("max_drop", "the drop", drop),
            ("max_mask_drop", "the masks' drop", mask_drop),
        ):
            if self.max_drop is not None and points is not None:
                message = f"{subject} is {points:.2f} points; the most allowed is {self.max_drop:g}"
                checks.append(Check(gate, self.max_drop, points, points <= self.max_drop, message))
        if self.max_latency is not None and latency is not None:
            message = f"the median call takes {latency:.1f} ms; the most allowed is {self.max_latency:g}"
            checks.append(
                Check("max_latency", self.max_latency, latency, latency <= self.max_latency, message)
            )
        return tuple(checks)
