"""Fast, verified INT8 object detectors for ONNX Runtime, LiteRT and OpenVINO."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edgedet.errors import EdgedetError

if TYPE_CHECKING:
    from edgedet.runtime import Detections, Detector, Segmenter

__version__ = "0.2.0"
__all__ = ["Detections", "Detector", "EdgedetError", "Segmenter"]


def __getattr__(name: str) -> Any:
    # On first use, so that `edgedet --help` does not wait for NumPy.
    if name in __all__:
        from edgedet import runtime

        return getattr(runtime, name)
    raise AttributeError(f"module 'edgedet' has no attribute {name!r}")
