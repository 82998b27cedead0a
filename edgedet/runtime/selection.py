"""From candidates to detections: thresholds, the class filter and NMS."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Iterable, Mapping, Union

import numpy as np

from edgedet.errors import InputError
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.manifest import Manifest
from edgedet.runtime.nms import nms, soft_nms

ClassKey = Union[str, int]
Confidence = Union[float, Mapping[ClassKey, float]]

# NMS sees at most this many candidates, the best: the work is bounded by count, never by time.
MAX_CANDIDATES = 30_000


@dataclass(frozen=True)
class Selection:
    min_scores: np.ndarray
    """By class id; infinite for a class that is filtered out."""
    iou: float | None
    agnostic: bool
    max_detections: int
    soft: bool = False
    masks: bool = True

    @classmethod
    def resolve(
        cls,
        manifest: Manifest,
        *,
        conf: Confidence | None = None,
        iou: float | None = None,
        classes: ClassKey | Iterable[ClassKey] | None = None,
        agnostic: bool = False,
        max_detections: int | None = None,
        soft_nms: bool = False,
        masks: bool = True,
    ) -> Selection:
        """Check a call's options and fill in the file's defaults."""
        defaults, labels = manifest.thresholds, manifest.labels
        min_scores = np.full(len(labels), defaults.conf, np.float32)
        if isinstance(conf, Mapping):
            for key, value in conf.items():
                min_scores[_class_ids(key, labels)] = _fraction("conf", value)
        elif conf is not None:
            min_scores[:] = _fraction("conf", conf)
        if classes is not None:
            wanted = np.zeros(len(labels), bool)
            for key in [classes] if isinstance(classes, (str, int)) else classes:
                wanted[_class_ids(key, labels)] = True
            min_scores[~wanted] = np.inf
        if max_detections is not None and max_detections < 1:
            raise InputError(f"max_detections must be at least 1, not {max_detections}.")
        if soft_nms and iou is not None:
            raise InputError("Soft-NMS lowers scores at any overlap, and has no threshold. Leave iou out.")
        iou = defaults.iou if iou is None else _fraction("iou", iou)
        if agnostic and iou is None and not soft_nms:
            raise InputError("This file's head runs no NMS. Pass iou as well to suppress across classes.")
        return cls(min_scores, iou, agnostic, max_detections or defaults.max_detections, soft_nms, masks)

    @property
    def lowest_score(self) -> float:
        return min(float(self.min_scores.min()), 1.0)

    def choose(self, candidates: Candidates) -> np.ndarray:
        """Indices of the candidates to report, best first."""
        return self.choose_and_score(candidates)[0]

    def choose_and_score(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """The same indices with their scores, which Soft-NMS lowers."""
        scores, class_ids = candidates.scores, candidates.class_ids
        passing = np.flatnonzero(scores >= self.min_scores.take(class_ids))
        suppresses = self.soft or self.iou is not None
        limit = MAX_CANDIDATES if suppresses else self.max_detections
        if not suppresses or len(passing) > limit:
            passing = passing[np.argsort(-scores[passing], kind="stable")[:limit]]
        boxes, scores, class_ids = candidates.boxes.take(passing, axis=0), scores[passing], class_ids[passing]
        groups = None if self.agnostic else class_ids
        if self.soft:
            floors = self.min_scores.take(class_ids)
            kept, scores = soft_nms(
                boxes, scores, groups, min_scores=floors, max_detections=self.max_detections
            )
            return passing[kept], scores
        if self.iou is None:
            return passing, scores
        kept = nms(boxes, scores, groups, iou=self.iou, max_detections=self.max_detections)
        return passing[kept], scores[kept]


def _fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"{name} must be between 0 and 1, not {value}.")
    return float(value)


def _class_ids(key: ClassKey, labels: tuple[str, ...]) -> list[int]:
    """A label wins over an id that is spelled the same."""
    if key in labels:
        return [class_id for class_id, label in enumerate(labels) if label == key]
    if str(key).isdecimal() and int(key) < len(labels):
        return [int(key)]
    similar = get_close_matches(str(key).lower(), labels) or labels[:10]
    raise InputError(
        f"The model has no class {key!r}. Use an id below {len(labels)} or a label such as: {', '.join(similar)}"
    )
