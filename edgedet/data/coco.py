"""COCO JSON: one file of images, categories and annotations."""

from __future__ import annotations

import json
import mmap
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from edgedet.data import reading
from edgedet.data.dataset import Annotations, Dataset, LabelledObject, ReadOutlines, Sample
from edgedet.data.outlines import Outline
from edgedet.data.splits import SplitRequest, split_folders, split_in
from edgedet.errors import InputError

_IMAGE_FOLDERS = ("images", "data", "JPEGImages")
_FIXES = {
    "images": 'An image needs an "id" of its own and a "file_name".',
    "categories": 'A category needs an "id" of its own and a "name".',
    "annotations": 'It needs an "image_id", a "category_id" and a "bbox" of [x, y, width, height] in pixels.',
}
_MASK_FIX = (
    'A "segmentation" is a list of polygons [x1, y1, x2, y2, ...] in pixels, or has "size" and "counts".'
)
_TRIANGLE = 6


def recognise(path: Path, request: SplitRequest) -> CocoReader | None:
    if path.is_file():
        split = split_in(path.stem) or split_in(path.parent.name)
        return CocoReader(path, split) if path.suffix.lower() == ".json" else None
    folders = ["annotations", *split_folders(path)]
    candidates = reading.files_in(path, "*.json", *(f"{folder}/*.json" for folder in folders))
    # COCO's own download has keypoints and captions beside the boxes.
    files = [file for file in candidates if file.name.startswith("instances")] or candidates
    files = [file for file in files if _mentions_categories(file)]
    if not files:
        return None
    split, file = request.choose_file(files, path)
    return CocoReader(file, split)


@dataclass(frozen=True)
class CocoReader:
    file: Path
    split: str | None

    def images(self) -> list[Path]:
        return [path for path, _ in self._image_records(self._parse()).values()]

    def read(self) -> Dataset:
        content = self._parse()
        images = self._image_records(content)
        sizes = {key: reading.confirmed_size(path, self.file, *size) for key, (path, size) in images.items()}
        names: dict[Any, str] = {}
        for record, place in self._records(content, "categories"):
            with place:
                names[_new_id(record, names)] = reading.class_name(record["name"])
        class_ids = {category: class_id for class_id, category in enumerate(names)}
        objects: dict[Any, list[LabelledObject]] = {key: [] for key in images}
        for record, place in self._records(content, "annotations"):
            with place:
                key = _listed_id(record, "image_id", images)
                class_id = class_ids[_listed_id(record, "category_id", class_ids)]
                objects[key].append(_object(record, class_id, sizes[key]))
        # By id, as COCO's evaluator goes: the order decides between detections of equal score.
        order = sorted(images, key=lambda key: (isinstance(key, str), key))
        samples = tuple(Sample(images[key][0], Annotations.of(objects[key]), key) for key in order)
        has_masks = any(record.get("segmentation") for record in content["annotations"])
        return Dataset(
            "COCO",
            self.file,
            tuple(names.values()),
            samples,
            self.split,
            category_ids=tuple(names),
            open_outlines=partial(self._outlines, sizes) if has_masks else None,
        )

    def _outlines(self, sizes: dict[Any, tuple[int, int]]) -> ReadOutlines:
        outlines: dict[Any, list[Outline | None]] = {key: [] for key in sizes}
        for record, place in self._records(self._parse(), "annotations", _MASK_FIX):
            with place:
                key = _listed_id(record, "image_id", sizes)
                outlines[key].append(_outline(record, sizes[key]))
        return lambda sample: outlines[sample.image_id]

    def _parse(self) -> Any:
        try:
            return json.loads(reading.within_limit(self.file, reading.LARGE_FILE_MB).read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"'{self.file}' is not valid JSON ({error}). Correct it or export it again."
            ) from error

    def _records(self, content: Any, section: str, fix: str | None = None) -> Iterator[tuple[Any, Any]]:
        """Each record of a section, with the context in which to parse it."""
        if not isinstance(content, dict) or not isinstance(content.get(section), list):
            raise InputError(f"'{self.file}' has no list of \"{section}\". Pass a COCO file of ground truth.")
        for index, record in enumerate(content[section]):
            yield record, reading.located(self.file, f"{section}[{index}]", fix or _FIXES[section])

    def _image_records(self, content: Any) -> dict[Any, tuple[Path, tuple[float, float]]]:
        """By id, each image's path and its stated (height, width)."""
        images: dict[Any, tuple[Path, tuple[float, float]]] = {}
        folders = self._image_folders()
        for record, place in self._records(content, "images"):
            with place:
                name = reading.written_path(str(record["file_name"]))
                size = reading.number(record.get("height") or 0), reading.number(record.get("width") or 0)
                key = _new_id(record, images)
            candidates = [
                folder / form for form in dict.fromkeys([name, Path(name.name)]) for folder in folders
            ]
            path = reading.first_existing(
                candidates,
                f"the image '{name}' of '{self.file}'",
                "Put it there, or remove it from the file.",
            )
            images[key] = path, size
        return images

    def _image_folders(self) -> list[Path]:
        """Where tools put the images, the split's own folders first: names may repeat across splits."""
        roots = [self.file.parent, self.file.parent.parent]
        general = [root / name for root in roots for name in ("", *_IMAGE_FOLDERS)]
        named = [folder / self.file.stem.rpartition("_")[2] for folder in general]
        for folder in general:
            named += [path for name, path in split_folders(folder).items() if split_in(name) == self.split]
        specific = [folder / name for folder in named for name in ("", "images")]
        return [folder for folder in dict.fromkeys(specific + general) if folder.is_dir()]


def _mentions_categories(file: Path) -> bool:
    """Tells ground truth from other JSON without parsing a file of another split."""
    if not file.stat().st_size:
        return False
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(b'"categories"') >= 0


def _id(value: Any) -> int | str:
    """Some tools write the same id as 7 in one place and "7" in another."""
    if isinstance(value, str) and not (value.isdecimal() and str(int(value)) == value):
        return value
    return value if isinstance(value, int) else reading.whole_number(value)


def _new_id(record: Any, seen: dict[Any, Any]) -> int | str:
    key = _id(record["id"])
    if key in seen:
        raise ValueError(f"the id {key!r} is used twice")
    return key


def _listed_id(record: Any, field: str, listed: dict[Any, Any]) -> int | str:
    key = _id(record[field])
    if key not in listed:
        raise ValueError(f"its {field}, {key!r}, is not listed in the file")
    return key


def _object(record: Any, class_id: int, size: tuple[int, int]) -> LabelledObject:
    if not isinstance(record["bbox"], list) or len(record["bbox"]) != 4:
        raise ValueError("its bbox is not four numbers")
    x, y, width, height = map(reading.number, record["bbox"])
    return LabelledObject(
        reading.checked_box((x, y, x + width, y + height), size),
        class_id,
        crowd=reading.flag(record.get("iscrowd")),
        area=_stated_area(record) or width * height,
    )


def _stated_area(record: Any) -> float | None:
    """Tools that know no area write 0, which would make every object small."""
    return max(reading.number(record.get("area") or 0), 0) or None


def _outline(record: Any, size: tuple[int, int]) -> Outline | None:
    shape = record.get("segmentation") or []
    if isinstance(shape, dict):
        return Outline.of_runs(_counts(shape, size), size, _stated_area(record))
    # Some tools write a lone polygon without the list around it.
    parts = shape if not shape or isinstance(shape[0], list) else [shape]
    polygons = [np.array(part, np.float64) for part in parts]
    if not all(
        polygon.ndim == 1 and len(polygon) % 2 == 0 and np.isfinite(polygon).all() for polygon in polygons
    ):
        raise ValueError("a polygon is not a list of x and y in turn")
    # COCO's own files have a few of one or two points, which cover nothing.
    polygons = [polygon for polygon in polygons if len(polygon) >= _TRIANGLE]
    if not polygons:
        return None
    points = np.concatenate(polygons).reshape(-1, 2)
    reading.checked_box([*points.min(axis=0), *points.max(axis=0)], size)
    if points.max() <= 1 < max(map(reading.number, record["bbox"][2:])) / 2:
        raise ValueError("its polygon is in fractions of the image")
    return Outline(polygons, _stated_area(record))


def _counts(runs: dict[str, Any], size: tuple[int, int]) -> list[int] | str:
    counts = (
        runs["counts"] if isinstance(runs["counts"], str) else list(map(reading.whole_number, runs["counts"]))
    )
    is_whole = isinstance(counts, str) or sum(counts) == size[0] * size[1]
    if tuple(map(reading.number, runs["size"])) != size or not is_whole:
        raise ValueError(f"its run lengths are not those of a {size[1]}x{size[0]} image")
    return counts
