"""What tiling gains on mosaics of coco500's photos. Its rules were chosen on mosaics of coco128."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from benchmarks.files import ASSETS, Files
from benchmarks.tables import at_least, table
from edgedet import Detector
from edgedet.data import Annotations, load_dataset
from edgedet.data.dataset import Sample
from edgedet.runtime.images import load_image
from edgedet.validate.coco_figures import coco_figures
from edgedet.validate.predict import SCORE_FLOOR

_CELL = 640
_PHOTOS = 496
_MIN_GAIN = 3


def tables(files: Files) -> Iterator[str]:
    detector = Detector(files.ours("yolov8n", "tflite"))
    photos = load_dataset(ASSETS / "data" / "coco500" / "data.yaml").samples[:_PHOTOS]
    rows = [["The photos one by one", _CELL, *_shown(_points(detector, photos, 1, tile=False)), "", "", ""]]
    for side in (2, 4):
        whole, tiled = (_points(detector, photos, side, tile) for tile in (False, True))
        gain = at_least(tiled[0] - whole[0], _MIN_GAIN, "{:+.1f}")
        rows.append([f"Mosaics of {side}x{side}", side * _CELL, *_shown(whole), *_shown(tiled), gain])
    headers = ["Frames", "Side, pixels", "Untiled mAP", "mAP50", "Tiled mAP", "mAP50", "Gain in mAP"]
    yield table(f"Tiling, on {_PHOTOS} photos of coco500 with YOLOv8n TFLite INT8", headers, rows)


def _points(detector: Detector, photos: Sequence[Sample], side: int, tile: bool) -> tuple[float, float]:
    """Each photo keeps its size, in a cell of its own. The tiles overlap, so their seams fall across the photos."""
    corners = [(left * _CELL, top * _CELL) for top in range(side) for left in range(side)]
    mosaics = [photos[start : start + side**2] for start in range(0, len(photos), side**2)]

    def picture(mosaic: Sequence[Sample]) -> np.ndarray:
        canvas = np.full((side * _CELL, side * _CELL, 3), 114, np.uint8)
        for photo, (left, top) in zip(mosaic, corners):
            pixels = load_image(photo.path)
            canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return canvas

    objects = [
        Annotations(
            np.concatenate([photo.annotations.boxes + corner * 2 for photo, corner in zip(mosaic, corners)]),
            np.concatenate([photo.annotations.class_ids for photo in mosaic]),
        )
        for mosaic in mosaics
    ]
    found = list(detector.map(map(picture, mosaics), SCORE_FLOOR, tile=tile))
    figures = coco_figures(objects, found, len(detector.labels))
    return 100 * figures["map"], 100 * figures["map50"]


def _shown(points: Sequence[float]) -> list[str]:
    return [f"{point:.1f}" for point in points]
