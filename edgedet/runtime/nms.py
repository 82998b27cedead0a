"""Exact greedy non-maximum suppression, without a Python loop over boxes.

Two boxes overlap by more than `iou` only if their left edges lie within `(1 - iou)` of the left box's width.
Sorting by left edge therefore finds the few pairs worth measuring, and the greedy choice is read off those pairs.
"""

from __future__ import annotations

import numpy as np

from edgedet.runtime.boxes import box_iou

# For so few boxes, measuring every pair is quicker than finding the close ones.
_FEW = 64
# More pairs than this are handled in halves, which bounds memory however the boxes are piled up.
_MAX_PAIRS = 40_000
# Widens the search window beyond anything that float32 rounding can add to an overlap.
_WINDOW_SLACK = 1e-4
# The value of Bodla et al., who introduced Soft-NMS.
_SOFT_SIGMA = 0.5


def nms(
    boxes: np.ndarray,
    scores: np.ndarray,
    class_ids: np.ndarray | None = None,
    *,
    iou: float,
    max_detections: int | None = None,
) -> np.ndarray:
    """Indices of the boxes to keep, best first; ties go to the lower index.

    With `class_ids`, a box suppresses only its own class. Boxes with a non-finite number are dropped.
    """
    boxes = boxes.astype(np.float32, copy=False)
    order = np.argsort(-scores, kind="stable")
    if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
        order = order[np.isfinite(boxes[order]).all(axis=1) & np.isfinite(scores[order])]
    groups = np.zeros(len(order), np.intp) if class_ids is None else class_ids[order]
    limit = len(order) if max_detections is None else max_detections
    return order[_survivors(boxes.take(order, axis=0), groups, iou, limit)]


def soft_nms(
    boxes: np.ndarray,
    scores: np.ndarray,
    class_ids: np.ndarray | None = None,
    *,
    min_scores: np.ndarray,
    max_detections: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian Soft-NMS: a box loses score, not its place, to each better box that it overlaps.

    Returns the indices of the boxes that keep their `min_scores`, best first, and their lowered scores.
    """
    boxes = boxes.astype(np.float32, copy=False)
    remaining = np.where(np.isfinite(boxes).all(axis=1) & (scores >= min_scores), scores, -1).astype(
        np.float32
    )
    groups = np.zeros(len(boxes), np.intp) if class_ids is None else class_ids
    kept, kept_scores = [], []
    for _ in range(min(max_detections, len(boxes))):
        best = remaining.argmax()
        if remaining[best] < 0:
            break
        kept.append(best)
        kept_scores.append(remaining[best])
        remaining[best] = -1
        rivals = np.flatnonzero((groups == groups[best]) & (remaining >= 0))
        lowered = remaining[rivals] * np.exp(box_iou(boxes[best, None], boxes[rivals])[0] ** 2 / -_SOFT_SIGMA)
        remaining[rivals] = np.where(lowered >= min_scores[rivals], lowered, -1)
    return np.array(kept, np.intp), np.array(kept_scores, np.float32)


def _survivors(boxes: np.ndarray, groups: np.ndarray, iou: float, limit: int) -> np.ndarray:
    """The first `limit` positions that survive among boxes sorted best first."""
    if len(boxes) <= _FEW:
        rivals = np.flatnonzero((box_iou(boxes, boxes) > iou) & (groups[:, None] == groups))
        first, second = np.divmod(rivals, max(len(boxes), 1))
        ordered = first < second
        return _greedy_choice(len(boxes), first[ordered], second[ordered])[:limit]
    by_left, neighbours = _sweep(boxes, groups, iou)
    if neighbours.sum() <= _MAX_PAIRS:
        return _greedy_choice(len(boxes), *_overlapping_pairs(boxes, by_left, neighbours, iou))[:limit]

    half = len(boxes) // 2
    kept = _survivors(boxes[:half], groups[:half], iou, limit)
    if len(kept) == limit:
        return kept
    rest = np.arange(half, len(boxes))
    for chunk in np.array_split(kept, len(kept) // 64 + 1):
        covered = (box_iou(boxes[chunk], boxes[rest]) > iou) & (groups[chunk, None] == groups[rest])
        rest = rest[~covered.any(axis=0)]
    return np.concatenate([kept, rest[_survivors(boxes[rest], groups[rest], iou, limit - len(kept))]])


def _sweep(boxes: np.ndarray, groups: np.ndarray, iou: float) -> tuple[np.ndarray, np.ndarray]:
    """The order by group and left edge, and how many of the following boxes each one could overlap."""
    left = boxes[:, 0].astype(np.float64)
    reach = np.maximum(boxes[:, 2] - left, 0) * (1 - iou + _WINDOW_SLACK)
    start = left + groups * (left.max() - left.min() + 2 * reach.max() + 1)
    by_left = start.argsort()
    start = start[by_left]
    ends = start.searchsorted(start + reach[by_left], side="right")
    return by_left, ends - np.arange(1, len(boxes) + 1)


def _overlapping_pairs(
    boxes: np.ndarray, by_left: np.ndarray, neighbours: np.ndarray, iou: float
) -> tuple[np.ndarray, np.ndarray]:
    """Positions (better, worse) of every pair that overlaps by more than `iou`."""
    left, top, right, bottom = np.ascontiguousarray(boxes.take(by_left, axis=0).T)
    area = (right - left) * (bottom - top)
    positions, ends = np.arange(len(boxes)), neighbours.cumsum()
    first = positions.repeat(neighbours)
    second = np.arange(ends[-1]) + (positions + 1 - ends + neighbours).take(first)

    height = np.minimum(bottom.take(first), bottom.take(second))
    height -= np.maximum(top.take(first), top.take(second))
    width = np.minimum(right.take(first), right.take(second)) - left.take(second)
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        overlapping = np.flatnonzero(shared / (area.take(first) + area.take(second) - shared) > iou)
    first, second = by_left.take(first.take(overlapping)), by_left.take(second.take(overlapping))
    return np.minimum(first, second), np.maximum(first, second)


def _greedy_choice(count: int, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """Each round, the boxes that nothing undecided threatens are certain to stay, and remove their rivals."""
    kept = np.ones(count, bool)
    while len(better):
        safe = np.ones(count, bool)
        safe[worse] = False
        kept[worse[safe.take(better)]] = False
        undecided = np.flatnonzero(kept.take(better) & kept.take(worse))
        better, worse = better.take(undecided), worse.take(undecided)
    return np.flatnonzero(kept)
