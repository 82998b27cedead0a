"""Compare a written file's masks with the source model's own."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from edgedet.export.sources import Source
from edgedet.runtime import Detections, Detector
from edgedet.runtime.boxes import box_iou
from edgedet.runtime.images import ImageLike
from edgedet.runtime.preprocess import place, prepare

_OBJECTS_AN_IMAGE = 20
_SAME_OBJECT = 0.5


class MaskCheck:
    """Runs the source once, for its objects that score at least `conf`. The prepared pixels serve as the frames."""

    def __init__(self, source: Source, images: Sequence[ImageLike], conf: float):
        self._prompted, self._conf, settings = source.prompted, conf, source.manifest.preprocess
        self._frames = [prepare(image, settings)[0][0] for image in images]
        self._reference = []
        for frame in self._frames:
            found = source.reference(frame[None], conf)
            assert found.paint
            best = np.argsort(-found.scores)[:_OBJECTS_AN_IMAGE]
            masks = found.paint(best, place(settings.height, settings.width, settings))
            self._reference.append(
                Detections(found.boxes[best], found.scores[best], found.class_ids[best], (), masks)
            )

    def __call__(self, detector: Detector) -> float | None:
        """The mean IoU over the objects that both find, which the check of boxes counts. None if there are none."""
        overlaps: list[float] = []
        for frame, wanted in zip(self._frames, self._reference):
            # Half the score, so that an object at the threshold still has its partner.
            found = detector(frame, self._conf / 2, boxes=wanted.boxes if self._prompted else None)
            assert wanted.masks is not None and found.masks is not None
            same = box_iou(wanted.boxes, found.boxes) * (wanted.class_ids[:, None] == found.class_ids)
            for row in np.flatnonzero(same.max(axis=1, initial=0) > _SAME_OBJECT).tolist():
                theirs, ours = wanted.masks.take([row]), found.masks.take([same[row].argmax()])
                if theirs.areas[0] or ours.areas[0]:
                    overlaps.append(theirs.iou(ours).item())
        return float(np.mean(overlaps)) if overlaps else None
