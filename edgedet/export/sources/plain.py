"""Post-processing written the plain way, as the reference for models that bring none of their own.

Every cell is decoded, in float64, and NMS is a loop. Nothing here is shared with the runtime's decoders.
"""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np

from edgedet.runtime.decoders import Candidates
from edgedet.runtime.manifest import Thresholds
from edgedet.runtime.masks import Masks

Table = tuple[np.ndarray, np.ndarray]
"""(N, 4) xyxy boxes and their (N, classes) scores."""


def logistic(values: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -values))


def softmax(values: np.ndarray) -> np.ndarray:
    weights = np.exp(values - values.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def by_anchor(planes: np.ndarray, anchor_count: int = 1) -> np.ndarray:
    """An NCHW map as (height, width, anchor, value)."""
    cells = planes[0].transpose(1, 2, 0).astype(np.float64)
    return cells.reshape(*cells.shape[:2], anchor_count, -1)


def cell_positions(cells: np.ndarray) -> np.ndarray:
    """Each cell's column and row, to broadcast against `by_anchor`'s result."""
    return np.stack(np.meshgrid(np.arange(cells.shape[1]), np.arange(cells.shape[0])), axis=-1)[:, :, None]


def around(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def mean_bin(logits: np.ndarray) -> np.ndarray:
    """The four distances that a box's distributions stand for."""
    shares = softmax(logits.reshape(*logits.shape[:-1], 4, -1))
    return shares @ np.arange(shares.shape[-1])


def detections(
    tables: Sequence[Table], conf: float, limits: Thresholds, multi_label: bool = False
) -> Candidates:
    boxes = np.concatenate([boxes.reshape(-1, 4) for boxes, _ in tables])
    scores = np.concatenate([scores.reshape(-1, scores.shape[-1]) for _, scores in tables])
    if multi_label:
        rows, class_ids = np.nonzero(scores >= conf)
    else:
        rows = np.flatnonzero(scores.max(axis=1) >= conf)
        class_ids = scores[rows].argmax(axis=1)
    return suppress(Candidates(boxes[rows], scores[rows, class_ids], class_ids), limits)


def suppress(found: Candidates, limits: Thresholds) -> Candidates:
    boxes, scores, class_ids, _ = found
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    waiting = scores.astype(np.float64)
    kept: list[np.intp] = []
    while len(kept) < limits.max_detections and waiting.max(initial=-np.inf) > -np.inf:
        kept.append(best := waiting.argmax())
        waiting[best] = -np.inf
        if limits.iou is not None:
            rivals = np.flatnonzero(class_ids == class_ids[best])
            sides = np.minimum(boxes[rivals, 2:], boxes[best, 2:]) - np.maximum(
                boxes[rivals, :2], boxes[best, :2]
            )
            shared = sides.clip(0).prod(axis=1)
            waiting[rivals[shared > limits.iou * (areas[rivals] + areas[best] - shared)]] = -np.inf
    return Candidates(boxes[kept].astype(np.float32), scores[kept].astype(np.float32), class_ids[kept])


def final_rows(rows: np.ndarray, conf: float) -> Candidates:
    """Read rows of left, top, right, bottom, score and class."""
    rows = rows[rows[:, 4] >= conf]
    return Candidates(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.intp))


def with_masks(found: Candidates, images: Callable[[np.ndarray], np.ndarray]) -> Candidates:
    """`images` gives the boolean masks of some rows, at the input's size: a reference is never given a frame."""
    return found._replace(
        paint=lambda rows, placement: Masks.from_images(images(rows), (placement.height, placement.width))
    )
