"""What every reader returns. A dataset holds paths and boxes, never pixels."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterable, Mapping, NamedTuple, Optional, Sequence

import numpy as np
from numpy.typing import ArrayLike

from edgedet.data.outlines import Outline
from edgedet.runtime.boxes import box_area


class LabelledObject(NamedTuple):
    """One row of a label file."""

    box: tuple[float, float, float, float]
    class_id: int
    crowd: bool = False
    difficult: bool = False
    area: float | None = None


class Annotations:
    """The labelled objects of one image.

    Args:
        boxes: (N, 4) left, top, right, bottom, in pixels of the upright image.
        crowd: Regions of many objects. Detections inside one count neither for nor against a model.
        difficult: Single objects that a model may find or miss at no cost.
        areas: What sorts objects into small, medium and large. The boxes' areas by default.
    """

    __slots__ = ("areas", "boxes", "class_ids", "crowd", "difficult")

    def __init__(
        self,
        boxes: ArrayLike = (),
        class_ids: ArrayLike = (),
        *,
        crowd: ArrayLike = False,
        difficult: ArrayLike = False,
        areas: ArrayLike | None = None,
    ) -> None:
        self.boxes = np.array(boxes, np.float64).reshape(-1, 4)
        self.class_ids = np.array(class_ids, np.intp).reshape(len(self))
        self.crowd = np.full(len(self), crowd, bool)
        self.difficult = np.full(len(self), difficult, bool)
        self.areas = box_area(self.boxes) if areas is None else np.array(areas, np.float64)

    @classmethod
    def of(cls, objects: Iterable[LabelledObject]) -> Annotations:
        rows = list(objects)
        return cls(
            [row.box for row in rows],
            [row.class_id for row in rows],
            crowd=[row.crowd for row in rows],
            difficult=[row.difficult for row in rows],
            areas=[float(box_area(np.array(row.box))) if row.area is None else row.area for row in rows],
        )

    @property
    def optional(self) -> np.ndarray:
        """Which objects a model need not find."""
        return self.crowd | self.difficult

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: np.ndarray) -> Annotations:
        return Annotations(
            self.boxes[rows],
            self.class_ids[rows],
            crowd=self.crowd[rows],
            difficult=self.difficult[rows],
            areas=self.areas[rows],
        )


@dataclass(frozen=True)
class Sample:
    path: Path
    annotations: Annotations = field(default_factory=Annotations)
    image_id: int | str | None = None
    """The id that a COCO file gives the image."""


ReadOutlines = Callable[[Sample], Sequence[Optional[Outline]]]
"""An outline for each of a sample's objects; None for one that has only a box."""


@dataclass(frozen=True)
class Dataset:
    format: str
    source: Path
    """The file or folder that was read."""
    names: tuple[str, ...]
    samples: tuple[Sample, ...] = field(repr=False)
    split: str | None = None
    named: bool = True
    """False when the labels give only class numbers, and `names` spells those."""
    category_ids: tuple[int | str, ...] | None = None
    """The ids that a COCO file gives the classes."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """A broader name for a class, used for a model that lacks the class's own."""
    notes: tuple[str, ...] = ()
    """What was assumed or left out. Show these to the user."""
    open_outlines: Callable[[], ReadOutlines] | None = field(default=None, repr=False)
    """None if no object has a mask. It reads the labels again, so that masks cost nothing until they are needed."""

    @property
    def labelled(self) -> bool:
        return any(len(sample.annotations) for sample in self.samples)
