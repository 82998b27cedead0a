"""PyAV, across the releases that Python 3.8 and later can install."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from edgedet.extras import require


def open_for_reading(target: str, **options: Any) -> Any:
    # Cameras write titles in any encoding. Before version 19, such a file would not open.
    lenient = {"metadata_errors": "ignore"} if _version() < 19 else {}
    return require("av", "video").open(target, **options, **lenient)


def one_thread() -> dict[str, int]:
    """Options of a conversion. From version 17, each would start threads of its own on cores that are all busy."""
    return {"threads": 1} if _version() >= 17 else {}


@lru_cache(maxsize=1)
def _version() -> int:
    return int(require("av", "video").__version__.partition(".")[0])
