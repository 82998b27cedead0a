"""Which detections of an image hit which objects."""

from __future__ import annotations

from typing import NamedTuple, Sequence, Sized

import numpy as np

from edgedet.data import Annotations
from edgedet.errors import InputError
from edgedet.runtime import Detections
from edgedet.runtime.boxes import box_area, box_intersection, box_iou

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
LOOSE_IOU = 0.5
"""The first of those: the overlap behind AP50, precision, recall and the confusion matrix."""
MAX_PER_CLASS = 100
"""COCO scores only so many of an image's detections of one class."""


class ImageMatches(NamedTuple):
    """Each field grows along its first axis, so several images' can be concatenated field by field."""

    scores: np.ndarray
    class_ids: np.ndarray
    hits: np.ndarray
    """(detections, thresholds): the detection found an object that counts."""
    ignored: np.ndarray
    """(detections, thresholds): it lies on a crowd or a difficult object, and counts for nothing."""
    object_class_ids: np.ndarray
    """The classes of the objects that a model should find."""

    @classmethod
    def concatenate(cls, images: Sequence[ImageMatches]) -> ImageMatches:
        return cls(*(np.concatenate(field) for field in zip(*images)))


def match_image(annotations: Annotations, detections: Detections) -> ImageMatches:
    """COCO's matching at its ten IoU thresholds. Both arguments must number their classes alike.

    Best first, each detection takes the free object of its class that it overlaps most.
    It settles for a crowd or a difficult object only when there is no other.
    """
    found = scored_detections(detections)
    overlap = overlaps(found.boxes, annotations) * (found.class_ids[:, None] == annotations.class_ids)
    return match_overlaps(annotations, found, overlap, annotations.optional)


def match_overlaps(
    annotations: Annotations, found: Detections, overlap: np.ndarray, optional: np.ndarray
) -> ImageMatches:
    """As `match_image`, for `scored_detections` and any (detections, objects) overlap that is 0 across classes."""
    rows, columns = np.nonzero(overlap >= LOOSE_IOU)
    crowd = annotations.crowd.tolist()
    preference = np.lexsort((-columns, -overlap[rows, columns], optional[columns], rows))
    rows, columns = rows[preference], columns[preference]
    # One bit a threshold, so that a single pass over the few close pairs serves all ten.
    reached = (1 << IOU_THRESHOLDS.searchsorted(overlap[rows, columns], side="right")) - 1
    settled, hits, taken = [0] * len(found), [0] * len(found), [0] * len(annotations)
    for row, column, bits in zip(rows.tolist(), columns.tolist(), reached.tolist()):
        won = bits & ~settled[row] & ~taken[column]
        settled[row] |= won
        if not crowd[column]:
            taken[column] |= won
        if not optional[column]:
            hits[row] |= won
    is_hit = _unpacked(hits)
    return ImageMatches(
        found.scores, found.class_ids, is_hit, _unpacked(settled) & ~is_hit, annotations.class_ids[~optional]
    )


def overlaps(boxes: np.ndarray, annotations: Annotations) -> np.ndarray:
    """The IoU of each box with each object; with a crowd, the share of the box that lies inside it."""
    boxes = boxes.astype(np.float64)
    overlap = box_iou(boxes, annotations.boxes)
    if annotations.crowd.any():
        inside = box_intersection(boxes[:, None], annotations.boxes[annotations.crowd])
        area = box_area(boxes)[:, None]
        overlap[:, annotations.crowd] = inside / np.where(area > 0, area, 1)
    return overlap


def pair_up(closeness: np.ndarray, allowed: np.ndarray) -> dict[int, int]:
    """One-to-one pairs of row and column among those `allowed`, the closest first."""
    rows, columns = np.nonzero(allowed)
    order = np.argsort(-closeness[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist()):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return pairs


def check_same_images(reference: Sized, candidate: Sized) -> None:
    if len(reference) != len(candidate):
        raise InputError(
            f"Cannot pair {len(reference)} images with {len(candidate)}. Run both on the same ones."
        )


def scored_detections(found: Detections) -> Detections:
    order = np.argsort(-found.scores, kind="stable")
    for class_id in np.flatnonzero(np.bincount(found.class_ids) > MAX_PER_CLASS):
        order = np.delete(order, np.flatnonzero(found.class_ids[order] == class_id)[MAX_PER_CLASS:])
    return found[order]


def _unpacked(bits: list[int]) -> np.ndarray:
    return (np.array(bits, np.intp)[:, None] >> np.arange(len(IOU_THRESHOLDS)) & 1).astype(bool)
