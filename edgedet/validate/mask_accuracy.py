"""COCO's mAP of masks. Each image is matched as it arrives, and only the verdicts are kept."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, Dict, Sequence

import numpy as np

from edgedet.data import Annotations, ClassMatch, Dataset, Sample
from edgedet.data.dataset import ReadOutlines
from edgedet.data.outlines import Outline, draw_outlines
from edgedet.runtime import Detections
from edgedet.runtime.masks import Masks
from edgedet.validate.matching import IOU_THRESHOLDS, ImageMatches, match_overlaps, scored_detections
from edgedet.validate.ranking import rank_by_class

SIZES = {"": (0, np.inf), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, np.inf)}
"""The areas of objects, by the end of their figure's name."""
MaskMatches = Dict[str, ImageMatches]
"""One image's, for each of `SIZES`."""


@dataclass(frozen=True, eq=False)
class MaskAccuracy:
    figures: dict[str, float | None]
    """Fractions of 1, from "mask_map" to "mask_map_large"; None where there is no object to find."""
    classes: dict[str, float] = field(repr=False)
    """AP by name, for the classes that have masks to find."""
    matches: list[ImageMatches] = field(repr=False)

    @property
    def map(self) -> float:
        return self.figures["mask_map"] or 0.0

    def to_dict(self) -> dict[str, Any]:
        return {**self.figures, "mask_classes": self.classes}


class MaskMatcher:
    """Reads a dataset's masks only once a model has shown that it predicts some."""

    def __init__(self, dataset: Dataset, classes: ClassMatch) -> None:
        self._dataset, self._classes = dataset, classes
        self.without_mask = 0
        """How many of the objects so far have only a box."""

    def match(self, sample: Sample, by_file: Sequence[Detections]) -> list[MaskMatches | None]:
        """`by_file` numbers its classes as they are scored."""
        sizes = [found.masks.frame_size for found in by_file if found.masks is not None]
        if not sizes:
            return [None] * len(by_file)
        objects, masks = self._truth(sample, sizes[0])
        return [None if found.masks is None else _match_masks(objects, masks, found) for found in by_file]

    @cached_property
    def _read(self) -> ReadOutlines:
        assert self._dataset.open_outlines
        return self._dataset.open_outlines()

    def _truth(self, sample: Sample, size: tuple[int, int]) -> tuple[Annotations, Masks]:
        objects = self._classes.annotations(sample.annotations)
        given = list(compress(self._read(sample), self._classes.scores(sample.annotations)))
        # Nothing is known of the mask of an object that has only a box, so it is a region to ignore, as a crowd is.
        boxed = np.array([outline is None for outline in given], bool)
        self.without_mask += int((boxed & ~objects.optional).sum())
        objects.crowd |= boxed
        outlines = [outline or Outline.of_box(box) for outline, box in zip(given, objects.boxes)]
        masks = draw_outlines(outlines, size)
        objects.areas = np.array([outline.area or area for outline, area in zip(outlines, masks.areas)])
        return objects, masks


def measure_masks(images: Sequence[MaskMatches], names: Sequence[str]) -> MaskAccuracy | None:
    """None if there is no mask to find."""
    once = np.ones((len(images), 1), np.uint8)
    aps = {
        size: {
            names[class_id]: ranking.average_precision(once)[:, 0]
            for class_id, ranking in rank_by_class([image[size] for image in images]).items()
        }
        for size in SIZES
    }
    if not aps[""]:
        return None
    by_threshold = dict(zip(IOU_THRESHOLDS.round(2), np.mean(list(aps[""].values()), axis=0).tolist()))
    means = {f"mask_map{size}": float(np.mean([*of.values()])) if of else None for size, of in aps.items()}
    figures = {"mask_map": None, "mask_map50": by_threshold[0.5], "mask_map75": by_threshold[0.75], **means}
    classes = {name: float(ap.mean()) for name, ap in aps[""].items()}
    return MaskAccuracy(figures, classes, [image[""] for image in images])


def _match_masks(objects: Annotations, truth: Masks, detections: Detections) -> MaskMatches:
    found = scored_detections(detections)
    assert found.masks is not None
    areas, shared = found.masks.areas, np.zeros((len(found), len(objects)))
    for class_id in np.unique(objects.class_ids):
        rows, columns = (
            np.flatnonzero(found.class_ids == class_id),
            np.flatnonzero(objects.class_ids == class_id),
        )
        shared[np.ix_(rows, columns)] = found.masks.take(rows).intersections(truth.take(columns))
    # With a crowd, it is the share of the mask that lies inside.
    overlap = shared / np.maximum(areas[:, None] + (truth.areas - shared) * ~objects.crowd, 1)
    by_size = {}
    for size, (low, high) in SIZES.items():
        optional = objects.optional | (objects.areas < low) | (objects.areas > high)
        matches = match_overlaps(objects, found, overlap, optional)
        other_size = (areas < low) | (areas > high)
        by_size[size] = matches._replace(ignored=matches.ignored | (other_size[:, None] & ~matches.hits))
    return by_size
