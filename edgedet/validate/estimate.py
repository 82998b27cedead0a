"""Estimate, without labels, the mAP that a file loses against its source.

Taking the source's detections as the truth punishes every harmless wobble, and overstates the loss many times over.
Instead, labels are drawn as the source believes them to be: a detection is a real object as often as its score
says, or less if the scores saturate; its box is one of those that NMS chose among, since a near tie that falls the
other way is no loss; and that box is moved as far as labelled boxes usually lie from detected ones. Both models are
scored on those labels. docs/int8.md says how the constants were fitted, and how the estimate tracks the true drop.
"""

from __future__ import annotations

from typing import Iterable, Sequence

import numpy as np

from edgedet.data import Annotations
from edgedet.errors import InputError
from edgedet.runtime import Detections
from edgedet.runtime.boxes import box_iou
from edgedet.validate.drop import RESAMPLES, Drop
from edgedet.validate.matching import check_same_images, match_image
from edgedet.validate.ranking import best_from_here

MIN_SCORE = 0.03
# Over all images. With fewer, the luck of the draw moves the estimate by a tenth of a point.
_ALL_DRAWS = 6000
_MIN_DRAWS, _MAX_DRAWS = 8, 200
_SAME_OBJECT, _TWIN, _SAME_BOX = 0.45, 0.8, 0.98
_MAX_JOINT_CHANCE = 0.9
# How far a true side lies from the detected one on average, as a share of the box, by the chance that it is real.
_CHANCES, _SPREADS = (0, 0.9, 1), (0.17, 0.05, 0.01)
# A score that also rates its box seldom passes 0.95. One that saturates was trained with the background weighed
# down, and overstates its odds: by so much, for such a best score in an image.
_BEST_SCORES, _LOG_OVERSTATEMENTS = (0.985, 0.998), (0, 4)


class DropEstimator:
    """For each image, the source's detections and its candidates before NMS, down to `MIN_SCORE` or lower."""

    def __init__(self, reference: Sequence[Detections], candidates: Iterable[Detections]):
        random, count = np.random.default_rng(0), len(reference)
        draws = int(np.clip(_ALL_DRAWS // max(count, 1), _MIN_DRAWS, _MAX_DRAWS))
        overstatement = _overstatement(reference)
        self._labels = [
            _draw_labels(_likely(found), rivals, overstatement, draws, random)
            for found, rivals in zip(reference, candidates)
        ]
        objects = np.array([sum(map(len, drawn)) / draws for drawn in self._labels])
        if not objects.any():
            raise InputError("The model finds nothing on these images, so no loss could show. Use others.")
        # How often each image counts: first once, then as in each resample of a bootstrap.
        weights = np.vstack([np.ones(count), random.multinomial(count, np.full(count, 1 / count), RESAMPLES)])
        self._weights = weights[weights @ objects > 0]
        self._objects = self._weights @ objects
        self._reference = self._points(reference)

    def __call__(self, candidate: Sequence[Detections]) -> Drop:
        check_same_images(self._labels, candidate)
        drops = self._reference - self._points(candidate)
        return Drop(float(drops[0]), *np.percentile(drops[1:], [2.5, 97.5]).tolist())

    def _points(self, results: Sequence[Detections]) -> np.ndarray:
        """AP50-95 under each row of weights, where a detection counts as the share of the draws that it hits."""
        scores, shares = [], []
        for found, drawn in zip(map(_likely, results), self._labels):
            matches = [match_image(labels, found) for labels in drawn]
            scores.append(matches[0].scores)
            shares.append(np.mean([match.hits for match in matches], axis=0))
        # A few images hold too few objects to rank class by class, so all share one ranking.
        order = np.argsort(-np.concatenate(scores), kind="stable")
        images = np.arange(len(scores)).repeat(list(map(len, scores)))[order]
        hits = np.concatenate(shares)[order]
        return 100 * np.array([_area(hits, row[images]) for row in self._weights]) / self._objects


def _area(hits: np.ndarray, counts: np.ndarray) -> float:
    """Under the curve of precision against the number of objects found, averaged over the IoU thresholds."""
    found = hits * counts[:, None]
    precision = found.cumsum(axis=0) / np.maximum(counts.cumsum(), 1)[:, None]
    return (found * best_from_here(precision)).sum(axis=0).mean()


def _overstatement(reference: Sequence[Detections]) -> float:
    best = [found.scores.max() for found in map(_likely, reference) if len(found)]
    return np.exp(np.interp(np.percentile(best or [0], 75), _BEST_SCORES, _LOG_OVERSTATEMENTS))


def _likely(found: Detections) -> Detections:
    return found[found.scores >= MIN_SCORE]


def _chances(found: Detections, overstatement: float) -> np.ndarray:
    """Of being a real object. A head without NMS may split one object's score over twins: the best takes it all."""
    own = found.scores / (found.scores + overstatement * np.maximum(1 - found.scores, 0))
    twins = (box_iou(found.boxes, found.boxes) > _TWIN) & (found.class_ids[:, None] == found.class_ids)
    np.fill_diagonal(twins, True)
    best = (twins * own).argmax(axis=1) if len(found) else found.class_ids
    return np.minimum(np.bincount(best, own, len(found)), np.maximum(own, _MAX_JOINT_CHANCE))


def _draw_labels(
    found: Detections, candidates: Detections, overstatement: float, draws: int, random: np.random.Generator
) -> list[Annotations]:
    chances = _chances(found, overstatement)
    boxes = np.repeat(found.boxes[None], draws, axis=0)
    for index, (box, class_id) in enumerate(zip(found.boxes, found.class_ids)):
        rivals = candidates[candidates.class_ids == class_id]
        overlap = box_iou(box[None], rivals.boxes)[0]
        # Rivals that lack the detection itself come from a faulty graph, and must not shape the labels.
        if overlap.max(initial=0) > _SAME_BOX:
            weights = rivals.scores.astype(np.float64) * (overlap > _SAME_OBJECT)
            boxes[:, index] = random.choice(rivals.boxes, draws, p=weights / weights.sum())
    sizes = np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    boxes += sizes * np.interp(chances, _CHANCES, _SPREADS)[:, None] * random.laplace(size=boxes.shape)
    real = random.random((draws, len(found))) < chances
    return [Annotations(drawn[rows], found.class_ids[rows]) for drawn, rows in zip(boxes, real)]
