"""What runs on the device: NumPy and one inference engine."""

from edgedet.runtime.detections import Detections
from edgedet.runtime.detector import Detector
from edgedet.runtime.masks import Masks
from edgedet.runtime.segmenter import Segmenter

__all__ = ["Detections", "Detector", "Masks", "Segmenter"]
