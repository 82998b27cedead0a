"""DETR on part of coco500, against transformers on the same pixels. The size is modest, to keep the run short."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from benchmarks.files import ASSETS, FORMATS, SUFFIXES, Files
from benchmarks.tables import at_least, at_most, table
from benchmarks.timing import our_call, photos, race
from edgedet import Detections, Detector
from edgedet.data import load_dataset, match_classes
from edgedet.export import export
from edgedet.export.sources import Request, load_source
from edgedet.runtime.images import ImageLike
from edgedet.runtime.preprocess import prepare
from edgedet.validate import match_image, paired_drop
from edgedet.validate.coco_figures import coco_figures

_MODEL, _SIZE, _IMAGES, _CONF = "facebook/detr-resnet-50", (320, 416), 200, 0.001
_NAME = f"{Path(_MODEL).name}-{_SIZE[0]}x{_SIZE[1]}"


def tables(files: Files) -> Iterator[str]:
    paths = {precision: _exported(files, precision) for precision in ("int8", "fp32")}
    source = load_source(_MODEL, Request(size=_SIZE))
    labels = source.manifest.labels

    def in_torch(image: ImageLike, conf: float = 0.25) -> Detections:
        pixels, placement = prepare(image, source.manifest.preprocess)
        boxes, scores, class_ids, _ = source.reference(pixels, conf)
        return Detections(placement.to_frame(boxes), scores, class_ids, labels)

    dataset = load_dataset(ASSETS / "data" / "coco500" / "annotations" / "instances_val2017.json")
    classes, samples = match_classes(dataset, labels), dataset.samples[:_IMAGES]
    truth = [classes.annotations(sample.annotations) for sample in samples]
    expected = [classes.detections(in_torch(sample.path, _CONF)) for sample in samples]
    points = 100 * coco_figures(truth, expected, len(classes.names))["map"]
    yield f"transformers scores {points:.2f} on {len(samples)} images of coco500, as {_NAME}.\n"

    for precision, target in (("int8", 1.0), ("fp32", 0.1)):
        rows = []
        for format, path in zip(FORMATS, paths[precision]):
            detector = Detector(path)
            found = [classes.detections(detector(sample.path, _CONF)) for sample in samples]
            drop = paired_drop(*(list(map(match_image, truth, side)) for side in (expected, found)))
            share = (detector.manifest.quantization or {}).get("int8_share", 0)
            interval, check = f"{drop.low:.2f} to {drop.high:.2f}", detector.manifest.verification["summary"]
            rows.append([format, at_most(drop.points, target), interval, f"{share:.1%}", check])
        headers = ["Format", "Drop", "95% interval", "INT8 share", "The export's check"]
        yield table(f"DETR in {precision}: mAP lost, in points", headers, rows)

    torch_ms, *times = race([in_torch, *map(our_call, [*paths["int8"], *paths["fp32"]])], photos(1))
    rows = [
        [format, f"{int8:.0f}", f"{fp32:.0f}", at_least(fp32 / int8, 1.5), f"{torch_ms / int8:.2f}x"]
        for format, (int8, fp32) in zip(FORMATS, np.reshape(times, (2, -1)).T)
    ]
    headers = ["Format", "INT8 ms", "fp32 ms", "Against our fp32", f"Against PyTorch's {torch_ms:.0f} ms"]
    yield table("DETR, whole call", headers, rows)


def _exported(files: Files, precision: str) -> Sequence[Path]:
    folder = files.work / "edgedet"
    paths = [folder / f"{_NAME}-{precision}{SUFFIXES[format]}" for format in FORMATS]
    if not all(path.exists() for path in paths):
        calib = ASSETS / "data" / "coco128" if precision == "int8" else None
        export(_MODEL, size=_SIZE, calib=calib, output=folder, force=True)
    return paths
