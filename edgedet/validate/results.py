"""What `validate` returns."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from edgedet.data import Annotations, ClassMatch, Dataset
from edgedet.devices import Conditions
from edgedet.runtime import Detections
from edgedet.validate.accuracy import Accuracy
from edgedet.validate.agreement import Agreement
from edgedet.validate.drop import Drop
from edgedet.validate.files import FileInfo
from edgedet.validate.gates import Check
from edgedet.validate.machine import Machine
from edgedet.validate.mask_accuracy import MaskAccuracy
from edgedet.validate.predict import SCORE_FLOOR, Calls
from edgedet.validate.timing import Timing


@dataclass(frozen=True)
class ClassLoss:
    name: str
    objects: int
    points: float


@dataclass(frozen=True)
class WorstImage:
    index: int
    image: Path
    mistakes: int
    """Against the labels; without labels, differences from the reference."""
    reference_mistakes: int | None = None


@dataclass(frozen=True, eq=False)
class FileResult:
    name: str
    info: FileInfo
    conf: float
    iou: float | None
    detections: list[Detections] = field(repr=False)
    """By image, in the classes that are scored, and without masks."""
    accuracy: Accuracy | None = None
    """None without labels."""
    drop: Drop | None = None
    """Needs labels and a reference."""
    agreement: Agreement | None = None
    """Takes the place of both when there are no labels."""
    worst_classes: tuple[ClassLoss, ...] = ()
    worst_images: tuple[WorstImage, ...] = ()
    timing: Timing | None = None
    checks: tuple[Check, ...] = ()
    masks: MaskAccuracy | None = None
    """Needs masks in both the labels and the file."""
    mask_drop: Drop | None = None

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        data = {**asdict(self.info), "conf": self.conf, "iou": self.iou}
        if self.accuracy:
            data.update(self.accuracy.to_dict())
        if self.drop:
            data.update(drop=asdict(self.drop), worst_classes=[asdict(loss) for loss in self.worst_classes])
        if self.masks:
            data.update(self.masks.to_dict())
        if self.mask_drop:
            data["mask_drop"] = asdict(self.mask_drop)
        if self.agreement:
            shares = {"found": self.agreement.found, "confirmed": self.agreement.confirmed}
            data["agreement"] = {**shares, **asdict(self.agreement)}
        if self.timing:
            data.update(self.timing.to_dict())
        data["worst_images"] = [{**asdict(worst), "image": str(worst.image)} for worst in self.worst_images]
        return {**data, "gates": [asdict(check) for check in self.checks], "passed": self.passed}


@dataclass(frozen=True, eq=False)
class Validation:
    results: tuple[FileResult, ...]
    """One for each file, in the order given."""
    reference: FileResult | None
    dataset: Dataset
    classes: ClassMatch | None = field(repr=False)
    annotations: list[Annotations] = field(repr=False)
    """By image, in the classes that are scored."""
    machine: Machine
    notes: tuple[str, ...]
    conditions: Conditions
    """Of the machine, while it detected."""
    complete: bool = True
    """False for what was kept of an interrupted run, which never passes."""
    calls: Calls = field(default_factory=Calls)

    @property
    def passed(self) -> bool:
        return self.complete and all(result.passed for result in self.results)

    @property
    def all_results(self) -> list[FileResult]:
        """The reference first, unless it is also one of the files."""
        listed = {result.name for result in self.results}
        apart = [self.reference] if self.reference and self.reference.name not in listed else []
        return [*apart, *self.results]

    @property
    def object_count(self) -> int:
        return sum(int((~objects.optional).sum()) for objects in self.annotations)

    def is_reference(self, result: FileResult) -> bool:
        return self.reference is not None and result.name == self.reference.name

    def describe_data(self) -> str:
        dataset = self.dataset
        kind = f"{dataset.format}, {dataset.split} split" if dataset.split else dataset.format
        objects = f", {self.object_count:,} objects" if self.classes else ""
        return f"{len(dataset.samples):,} images{objects} ({kind})" + ", tiled" * bool(self.calls.tile)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`."""
        dataset = self.dataset
        return {
            "results": [result.to_dict() for result in self.results],
            "reference": self.reference.to_dict() if self.reference else None,
            "passed": self.passed,
            "complete": self.complete,
            "data": {
                "path": str(dataset.source),
                "format": dataset.format,
                "split": dataset.split,
                "images": len(dataset.samples),
                "objects": self.object_count,
            },
            "tiles": {"size": self.calls.tile, "overlap": self.calls.tile_overlap}
            if self.calls.tile
            else None,
            "score_floor": SCORE_FLOOR,
            "machine": asdict(self.machine),
            "conditions": asdict(self.conditions),
            "notes": list(self.notes),
        }
