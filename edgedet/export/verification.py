"""Run a written file in the real runtime, and compare it with the source model."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Callable, Sequence

import numpy as np

from edgedet.data import ClassMatch
from edgedet.errors import InputError
from edgedet.export.image_sets import ImageSets, spread
from edgedet.export.mask_check import MaskCheck
from edgedet.export.simulation import simulate
from edgedet.export.sources import Source
from edgedet.export.tensor_check import FAINT_SCORE, compare_tensors, probe_images
from edgedet.progress import Progress
from edgedet.runtime import Detections, Detector
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.preprocess import prepare
from edgedet.validate import Drop, ImageMatches, agreement, match_image, paired_drop
from edgedet.validate.estimate import MIN_SCORE, DropEstimator

_MAP_CONF = 0.001
_EXACT = {"iou": 0.95, "score_tolerance": 0.02}
# Resampling fewer images than this gives an interval that is far too narrow.
_FEW_IMAGES = 10
_MASK_IMAGES = 16
_MIN_EXACT_AGREEMENT, _MIN_EXACT_MASK_IOU = 0.99, 0.98
# For reduced precision, agreement only informs: "the same object", as mAP50 counts it.
_SAME_OBJECT = {"iou": 0.5, "score_tolerance": 0.2}


@dataclass(frozen=True)
class Verification:
    method: str
    """detections (fp32), map (labels), estimate (no labels), masks (prompted) or tensors (accuracy unmeasured)."""
    summary: str
    passed: bool
    images: int = 0
    agreement: float | None = None
    """The share of the source's detections that the file finds."""
    drop: Drop | None = None
    certain: bool = True
    """False when the drop's interval lies on both sides of the budget, or rests on very few images."""
    mask_iou: float | None = None
    """The mean overlap of the file's masks with the source's."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Verifier:
    """Runs the source on the check images once, then judges any number of files."""

    def __init__(
        self,
        source: Source,
        images: ImageSets,
        max_drop: float,
        min_mask_iou: float,
        classes: ClassMatch | None,
        progress: Progress,
    ):
        self._source, self._images, self._max_drop, self._progress = source, images, max_drop, progress
        self._conf = _MAP_CONF if images.labels else MIN_SCORE
        self._classes, self._min_mask_iou = classes, min_mask_iou
        checked = () if source.prompted else images.check
        paths = progress(checked, "Running the source model", len(checked)) if checked else ()
        self._reference = [self._run(source.reference, path, self._conf) for path in paths]
        self._reference_matches = self._matches(self._reference)
        if images.labels and not any(image.hits.any() for image in self._reference_matches):
            raise InputError(
                f"The source model finds none of the objects labelled in '{images.labels.source}', so no loss "
                "could show there. Check that --val holds this model's kind of objects, or leave it out."
            )

    def __call__(self, detector: Detector) -> Verification:
        if self._source.prompted and self._images.check:
            verdict = Verification("masks", "", True, len(self._images.check))
        else:
            verdict = self._check_boxes(detector)
        if not (self._source.masks and verdict.passed):
            return verdict
        exact = detector.manifest.precision == "fp32"
        overlap, needed = self._mask_check(detector), _MIN_EXACT_MASK_IOU if exact else self._min_mask_iou
        if overlap is None:
            return replace(verdict, summary=_joined(verdict.summary, "no masks to compare"))
        verdict = replace(
            verdict, summary=_joined(verdict.summary, f"mask IoU {overlap:.3f}"), mask_iou=overlap
        )
        if overlap >= needed:
            return verdict
        advice = "" if exact else ": try another --precision, or lower --min-mask-iou"
        # With no drop, no layers are tried in float: they are ranked by their harm to boxes.
        return replace(verdict, summary=f"{verdict.summary}, under {needed}{advice}", passed=False, drop=None)

    @cached_property
    def _mask_check(self) -> MaskCheck:
        images = spread(self._images.check, _MASK_IMAGES)
        if images:
            return MaskCheck(self._source, images, self._source.manifest.thresholds.conf)
        return MaskCheck(self._source, probe_images(self._images.calibration), FAINT_SCORE)

    def _check_boxes(self, detector: Detector) -> Verification:
        conf = self._source.manifest.thresholds.conf
        exact = detector.manifest.precision == "fp32"
        confident = any((found.scores >= conf).any() for found in self._reference)
        if not confident and (exact or not self._images.labels):
            error = compare_tensors(self._source, detector, self._images.calibration)
            return Verification("tensors", error or "accuracy unmeasured; tensors match", passed=not error)

        name = (detector.path.parent if self._source.later else detector.path).name
        paths = self._progress(self._images.check, f"Verifying {name}", len(self._reference))
        results = [detector(path, self._conf, masks=False) for path in paths]
        if exact:
            shared = agreement(self._reference, results, conf=conf, **_EXACT)
            worse = min(shared.found, shared.confirmed)
            summary = f"{worse:.1%} of detections are the source's"
            return Verification(
                "detections", summary, worse >= _MIN_EXACT_AGREEMENT, len(results), shared.found
            )

        found = agreement(self._reference, results, conf=conf, **_SAME_OBJECT).found
        return replace(self._against_budget(results), images=len(results), agreement=found)

    def _against_budget(self, results: Sequence[Detections]) -> Verification:
        if not self._images.labels:
            return self._verdict("estimate", self._estimate(results))
        measured = paired_drop(self._reference_matches, self._matches(results))
        verdict = self._verdict("map", measured)
        # So few labels that they cannot tell this drop from none would decide by chance; the estimate is steadier.
        if not verdict.certain and (measured.low <= 0 or len(results) < _FEW_IMAGES):
            estimated = self._verdict("estimate", self._estimate(results))
            if estimated.passed != verdict.passed:
                return replace(estimated, summary=f"{verdict.summary}; {estimated.summary}", certain=False)
        return verdict

    def _verdict(self, method: str, drop: Drop) -> Verification:
        kind = "mAP drop" if method == "map" else "estimated mAP drop"
        summary = f"{kind} {drop.points:.2f} [{drop.low:.2f}, {drop.high:.2f}]"
        certain = len(self._reference) >= _FEW_IMAGES and not drop.low <= self._max_drop < drop.high
        return Verification(method, summary, drop.points <= self._max_drop, drop=drop, certain=certain)

    @cached_property
    def _estimate(self) -> DropEstimator:
        if self._source.manifest.thresholds.iou is None:
            return DropEstimator(self._reference, self._reference)
        before_nms = simulate(self._source)
        return DropEstimator(
            self._reference, (self._run(before_nms, path, MIN_SCORE) for path in self._images.check)
        )

    def _run(self, model: Callable[[np.ndarray, float], Candidates], path: Path, conf: float) -> Detections:
        # The same pixels as the file gets: a framework's own padding would move boxes by itself.
        pixels, placement = prepare(path, self._source.manifest.preprocess)
        boxes, scores, class_ids, _ = model(pixels, conf)
        return Detections(
            placement.to_frame(boxes), np.array(scores), class_ids, self._source.manifest.labels
        )

    def _matches(self, results: Sequence[Detections]) -> list[ImageMatches]:
        if not (self._images.labels and self._classes):
            return []
        return [
            match_image(self._classes.annotations(sample.annotations), self._classes.detections(found))
            for sample, found in zip(self._images.labels.samples, results)
        ]


def _joined(*remarks: str) -> str:
    return "; ".join(filter(None, remarks))
