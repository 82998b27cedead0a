"""YOLO: a text file of normalised boxes or polygons per image, with or without a data.yaml."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Dict, List

import numpy as np

from edgedet.data import reading
from edgedet.data.dataset import Annotations, Dataset, LabelledObject, ReadOutlines, Sample
from edgedet.data.label_list import read_labels
from edgedet.data.outlines import Outline
from edgedet.data.splits import SplitRequest, split_in
from edgedet.data.yolo_yaml import DataYaml, find_yaml
from edgedet.errors import InputError
from edgedet.runtime.images import IMAGE_SUFFIXES, find_images, image_size

MAX_CLASSES = 100_000
_BOX_COLUMNS = 5
_NAME_FILES = ("classes.txt", "*.names")
_ROW_FIX = (
    "A row is 'class x_centre y_centre width height' or 'class x1 y1 x2 y2 x3 y3 ...', each from 0 to 1."
)
Rows = Dict[LabelledObject, List[float]]
"""Each object's polygon in pixels, every x and then every y. It is empty for a box."""


def recognise_yaml(path: Path, request: SplitRequest) -> YoloReader | None:
    file = path if path.suffix.lower() in (".yaml", ".yml") and path.is_file() else find_yaml(path)
    if file is None:
        return None
    description = DataYaml(file)
    split, sources = description.locate(request)
    return YoloReader(file, split, [image for source in sources for image in _images(source)], description)


def recognise_bare(path: Path, request: SplitRequest) -> YoloReader | None:
    """A list of images or a folder of them, with label files where YOLO looks for them."""
    if path.is_file():
        return YoloReader(path, split_in(path.stem), _images(path)) if path.suffix.lower() == ".txt" else None
    split, folder = request.choose_folder(path / "images" if (path / "images").is_dir() else path)
    images = find_images(folder)
    return YoloReader(folder, split, images) if any(map(_label_file, images)) else None


@dataclass(frozen=True)
class YoloReader:
    source: Path
    split: str | None
    paths: list[Path]
    description: DataYaml | None = None

    def images(self) -> list[Path]:
        return list(dict.fromkeys(self.paths))

    def read(self) -> Dataset:
        labels = {image: _label_file(image) for image in self.images()}
        found = [file for file in labels.values() if file]
        if not found:
            notes = (f"There are no label files such as '{_label_candidates(self.paths[0])[0]}'.",)
            return Dataset("unlabelled", self.source, (), tuple(map(Sample, labels)), self.split, notes=notes)
        description = self.description or _description_near(found[0])
        names = description.names() if description else _names_near(found[0])
        # Keypoints follow the box, and would pass for the corners of a polygon.
        columns = _BOX_COLUMNS if description and description.has_keypoints else None
        read_rows = partial(_rows, class_count=len(names) or MAX_CLASSES, columns=columns)
        samples, has_polygons = [], False
        for image, file in labels.items():
            rows = read_rows(file, image)
            has_polygons = has_polygons or any(rows.values())
            samples.append(Sample(image, Annotations.of(rows)))
        highest = max(int(sample.annotations.class_ids.max(initial=-1)) for sample in samples)
        return Dataset(
            "YOLO",
            self.source,
            names or tuple(map(str, range(highest + 1))),
            tuple(samples),
            self.split,
            named=bool(names),
            notes=reading.background_note(len(labels) - len(found)) + _unused_labels_note(found),
            open_outlines=partial(_outlines, read_rows) if has_polygons else None,
        )


def _images(source: Path) -> list[Path]:
    """The images of a folder, or those that a text file lists."""
    if source.suffix.lower() != ".txt":
        return find_images(source)
    images = []
    for number, line in reading.filled_lines(source, reading.LARGE_FILE_MB):
        name = reading.written_path(line.strip('"'))
        if name.suffix.lower() not in IMAGE_SUFFIXES:
            raise InputError(f"'{source}', line {number}: {line!r:.80} is no image. List one image a line.")
        images.append(
            reading.first_existing(
                [source.parent / name, source.parent.parent / name],
                f"the image on line {number} of '{source}'",
                "Put it there, or remove the line.",
            )
        )
    if not images:
        raise InputError(f"'{source}' lists no images. List one image a line.")
    return images


def _label_candidates(image: Path) -> list[Path]:
    """In the tree named "labels" beside the nearest "images", or else beside the image."""
    beside = image.with_suffix(".txt")
    tree = next((folder for folder in image.parents if folder.name in ("images", "JPEGImages")), None)
    return [tree.with_name("labels") / beside.relative_to(tree), beside] if tree else [beside]


def _label_file(image: Path) -> Path | None:
    return next((file for file in _label_candidates(image) if file.is_file()), None)


def _folders_near(label_file: Path) -> list[Path]:
    """The labels' folder and the two above it, which reach the top of the usual layouts."""
    return list(label_file.parents)[:3]


def _description_near(label_file: Path) -> DataYaml | None:
    return next(map(DataYaml, filter(None, map(find_yaml, _folders_near(label_file)))), None)


def _names_near(label_file: Path) -> tuple[str, ...]:
    files = [file for folder in _folders_near(label_file) for file in reading.files_in(folder, *_NAME_FILES)]
    return tuple(read_labels(files[0])) if files else ()


def _rows(file: Path | None, image: Path, class_count: int, columns: int | None) -> Rows:
    if file is None:
        return {}
    rows, size = [], image_size(image)
    for number, line in reading.filled_lines(file):
        with reading.located(file, f"line {number}", _ROW_FIX):
            rows.append(_object(line.split()[:columns], size, class_count))
    # Tools that merge datasets repeat rows, and no detector can find one object twice.
    return dict(rows)


def _outlines(read_rows: Callable[[Path | None, Path], Rows]) -> ReadOutlines:
    def read(sample: Sample) -> list[Outline | None]:
        polygons = read_rows(_label_file(sample.path), sample.path).values()
        return [
            Outline([np.reshape(polygon, (2, -1)).T.ravel()]) if polygon else None for polygon in polygons
        ]

    return read


def _object(fields: list[str], size: tuple[int, int], class_count: int) -> tuple[LabelledObject, list[float]]:
    if len(fields) < _BOX_COLUMNS or len(fields) % 2 == 0:
        raise ValueError(f"the row has {len(fields)} values")
    class_id, values = reading.whole_number(fields[0]), [reading.number(field) for field in fields[1:]]
    if class_id >= class_count:
        raise ValueError(f"there is no class {class_id}: the dataset's classes end at {class_count - 1}")
    xs, ys = [x * size[1] for x in values[::2]], [y * size[0] for y in values[1::2]]
    is_box = len(fields) == _BOX_COLUMNS
    if is_box:
        box = xs[0] - xs[1] / 2, ys[0] - ys[1] / 2, xs[0] + xs[1] / 2, ys[0] + ys[1] / 2
    else:
        box = min(xs), min(ys), max(xs), max(ys)
    return LabelledObject(reading.checked_box(box, size), class_id), [] if is_box else xs + ys


def _unused_labels_note(used: list[Path]) -> tuple[str, ...]:
    present = {
        file for folder in {file.parent for file in used} for file in reading.files_in(folder, "*.txt")
    }
    unused = sorted(file for file in present.difference(used) if file.name not in _NAME_FILES)
    if not unused:
        return ()
    return (f"Label files with no image in this split are left out: {len(unused)}, such as '{unused[0]}'.",)
