"""Where a file does worse: than its reference, or else than the labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

import numpy as np

from edgedet.data import Sample
from edgedet.errors import InputError
from edgedet.validate.accuracy import Accuracy
from edgedet.validate.agreement import Agreement, agreement
from edgedet.validate.drop import paired_drop
from edgedet.validate.results import ClassLoss, FileResult, WorstImage

# Boxes that overlap by less than NMS's usual threshold would be reported as two objects.
AGREEMENT_IOU = 0.7
AGREEMENT_SCORE_TOLERANCE = 0.2
# A tenth of a point: anything less would be listed as a loss of 0.0.
_LEAST_LOSS = 0.001
_WORST_CLASSES = 5
_WORST_IMAGES = 6


def compared(result: FileResult, reference: FileResult | None, samples: Sequence[Sample]) -> FileResult:
    """`result` with its drop or agreement, and its worst classes and images."""
    if result.masks and reference and reference.masks:
        result = replace(result, mask_drop=paired_drop(reference.masks.matches, result.masks.matches))
    if result.accuracy and reference and reference.accuracy:
        return replace(
            result,
            drop=paired_drop(reference.accuracy.matches, result.accuracy.matches),
            worst_classes=_worst_classes(reference.accuracy, result.accuracy),
            worst_images=_worst_images(samples, result.accuracy.mistakes, reference.accuracy.mistakes),
        )
    if result.accuracy:
        return replace(result, worst_images=_worst_images(samples, result.accuracy.mistakes))
    return _with_agreement(result, reference, samples) if reference else result


def _with_agreement(result: FileResult, reference: FileResult, samples: Sequence[Sample]) -> FileResult:
    by_image = [
        agreement(
            [first],
            [second],
            conf=reference.conf,
            iou=AGREEMENT_IOU,
            score_tolerance=AGREEMENT_SCORE_TOLERANCE,
        )
        for first, second in zip(reference.detections, result.detections)
    ]
    total = Agreement.total(by_image)
    if not total.reference_count:
        raise InputError(
            f"{reference.name} detects nothing at conf {reference.conf:g} on these images, so there is nothing to "
            "agree on. Use images that show its classes, or a lower --conf."
        )
    differences = np.array([image.differences for image in by_image])
    return replace(result, agreement=total, worst_images=_worst_images(samples, differences))


def _worst_classes(reference: Accuracy, candidate: Accuracy) -> tuple[ClassLoss, ...]:
    losses = [
        ClassLoss(before.name, before.objects, 100 * (before.ap - after.ap))
        for before, after in zip(reference.classes, candidate.classes)
        if before.ap - after.ap >= _LEAST_LOSS
    ]
    return tuple(sorted(losses, key=lambda loss: -loss.points)[:_WORST_CLASSES])


def _worst_images(
    samples: Sequence[Sample], mistakes: np.ndarray, reference_mistakes: np.ndarray | None = None
) -> tuple[WorstImage, ...]:
    excess = mistakes if reference_mistakes is None else mistakes - reference_mistakes
    return tuple(
        WorstImage(
            index,
            samples[index].path,
            int(mistakes[index]),
            None if reference_mistakes is None else int(reference_mistakes[index]),
        )
        for index in np.argsort(-excess, kind="stable")[:_WORST_IMAGES].tolist()
        if excess[index] > 0
    )
