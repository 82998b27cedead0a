"""Merge what overlapping views of a frame found, so that each object is reported once and whole.

Two boxes from different views are one object if they coincide in the region that both views saw. Measuring only
there is what joins the halves of an object that a seam cuts, and what keeps its neighbours apart from it.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np

from edgedet.runtime.boxes import box_area, box_intersection, box_iou
from edgedet.runtime.detections import Detections
from edgedet.runtime.masks import Masks
from edgedet.runtime.nms import nms
from edgedet.runtime.selection import Selection

_SAME_IOU = 0.4
# A box this close to a seam, as a share of its view's side, may go on beyond it.
_SEAM_MARGIN = 0.005
# A leftover piece that lies this far inside a better object of its class is a part of that object.
_INSIDE = 0.5


def merge_views(found: Sequence[Detections], views: np.ndarray, selection: Selection) -> Detections:
    """`views` are xyxy in the frame, the whole frame first. `found` holds each one's result in its own pixels."""
    pieces = _in_frame(found, views)
    view_of = np.arange(len(views)).repeat([len(part) for part in found])
    groups = np.zeros(len(pieces), np.intp) if selection.agnostic else pieces.class_ids
    cut = _touch_a_seam(pieces.boxes, views[view_of], views[0])

    objects = _join(_links(pieces, groups, view_of, views), view_of)
    scores, is_cut = pieces.scores.tolist(), cut.tolist()
    leaders, outlines = [], []
    for members in objects:
        members.sort(key=lambda member: -scores[member])
        leaders.append(members[0])
        # The best view of the whole object draws it. Without one, its pieces do together.
        outlines.append([member for member in members if not is_cut[member]][:1] or members)
    merged = _drawn(pieces, np.array(leaders, np.intp), outlines)
    groups, leftover = groups[leaders], np.zeros(len(merged), bool)
    for row, outline in enumerate(outlines):
        leftover[row] = is_cut[outline[0]] and (
            _lies_in_a_better_one(row, merged, groups)
            or (len(outline) == 1 and _a_tile_saw_all_of(merged.boxes[row], views))
        )
    merged, groups = merged[~leftover], groups[~leftover]
    # Merged boxes keep to the call's threshold too. At 1, this only sorts.
    iou = 1 if selection.soft or selection.iou is None else selection.iou
    return merged[nms(merged.boxes, merged.scores, groups, iou=iou)]


def _in_frame(found: Sequence[Detections], views: np.ndarray) -> Detections:
    corners, frame_size = views[:, :2].tolist(), (int(views[0, 3]), int(views[0, 2]))
    masks = [
        part.masks.moved(left, top, frame_size)
        for part, (left, top) in zip(found, corners)
        if part.masks is not None
    ]
    return Detections(
        np.concatenate([part.boxes + np.float32(corner * 2) for part, corner in zip(found, corners)]),
        np.concatenate([part.scores for part in found]),
        np.concatenate([part.class_ids for part in found]),
        found[0].class_names,
        Masks.concatenate(masks) if masks else None,
    )


def _touch_a_seam(boxes: np.ndarray, views: np.ndarray, frame: np.ndarray) -> np.ndarray:
    margin = _SEAM_MARGIN * np.tile(views[:, 2:] - views[:, :2], 2)
    return ((np.abs(boxes - views) < margin) & (views != frame)).any(axis=1)


def _links(pieces: Detections, groups: np.ndarray, view_of: np.ndarray, views: np.ndarray) -> list[list[int]]:
    """The pairs of pieces that look like one object, the most convincing first."""
    bounds = view_of.searchsorted(np.arange(len(views) + 1))
    pairs, weights = [np.empty((0, 2), np.intp)], [np.empty(0)]

    def seen_in(region: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
        boxes = pieces.boxes[bounds[view] : bounds[view + 1]]
        boxes = boxes.clip(np.tile(region[:2], 2), np.tile(region[2:], 2))
        visible = np.flatnonzero(box_area(boxes) > 0)
        return visible + bounds[view], boxes[visible]

    occupied = np.unique(view_of)
    for position, one in enumerate(occupied):
        later = occupied[position + 1 :]
        for other in later[box_intersection(views[one], views[later]) > 0]:
            both = views[[one, other]].astype(np.float32)
            region = np.concatenate([both[:, :2].max(axis=0), both[:, 2:].min(axis=0)])
            (first, first_boxes), (second, second_boxes) = seen_in(region, one), seen_in(region, other)
            overlap = box_iou(first_boxes, second_boxes)
            rows, columns = np.nonzero((overlap > _SAME_IOU) & (groups[first, None] == groups[second]))
            pairs.append(np.column_stack([first[rows], second[columns]]))
            weights.append(overlap[rows, columns] * pieces.scores[pairs[-1]].prod(axis=1))
    return np.concatenate(pairs)[np.argsort(-np.concatenate(weights), kind="stable")].tolist()


def _join(links: list[list[int]], view_of: np.ndarray) -> list[list[int]]:
    """Each object's pieces. It has at most one in a view: what a view told apart stays apart."""
    objects = [{view: piece} for piece, view in enumerate(view_of.tolist())]
    for first, second in links:
        joined, absorbed = objects[first], objects[second]
        if joined.keys().isdisjoint(absorbed):
            joined.update(absorbed)
            for piece in absorbed.values():
                objects[piece] = joined
    return [list(pieces.values()) for pieces in {id(pieces): pieces for pieces in objects}.values()]


def _drawn(pieces: Detections, leaders: np.ndarray, outlines: list[list[int]]) -> Detections:
    """Each object with its leader's score and class, and the union of its outline's boxes and masks."""
    drawn = pieces[np.array([outline[0] for outline in outlines], np.intp)]
    boxes, masks = drawn.boxes, drawn.masks
    for row, outline in enumerate(outlines):
        if len(outline) > 1:
            boxes[row] = _hull(pieces.boxes[outline])
    if pieces.masks is not None and outlines:
        masks = Masks.concatenate([_union(pieces.masks.take(np.array(outline))) for outline in outlines])
    return Detections(boxes, pieces.scores[leaders], pieces.class_ids[leaders], pieces.class_names, masks)


def _hull(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _union(masks: Masks) -> Masks:
    if len(masks) == 1:
        return masks
    left, top, right, bottom = _hull(masks.windows).tolist()
    parts = masks.moved(-left, -top, (bottom - top, right - left))
    return Masks.from_images([np.any(parts, axis=0)], parts.frame_size).moved(left, top, masks.frame_size)


def _lies_in_a_better_one(row: int, objects: Detections, groups: np.ndarray) -> bool:
    """A piece, such as an arm, whose box is too unlike its object's to have been joined to it."""
    box, better = objects.boxes[row], (groups == groups[row]) & (objects.scores > objects.scores[row])
    return bool((box_intersection(box, objects.boxes[better]) > _INSIDE * box_area(box)).any())


def _a_tile_saw_all_of(box: np.ndarray, views: np.ndarray) -> bool:
    """That tile saw the piece with its surroundings and found nothing, so the seam made it look like something."""
    around = views[1:][((views[1:, :2] <= box[:2]) & (views[1:, 2:] >= box[2:])).all(axis=1)]
    return not _touch_a_seam(box, around, views[0]).all()
