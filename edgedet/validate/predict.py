"""Run files over a dataset's images, with every core busy and only a few images in memory."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Generator, Iterable, Protocol, Sequence

import numpy as np

from edgedet.runtime import Detections, Detector
from edgedet.runtime.images import load_image
from edgedet.runtime.parallel import DetectorPool, ordered_map
from edgedet.runtime.selection import Selection
from edgedet.runtime.tiles import OVERLAP, Tile
from edgedet.validate.files import FileInfo

SCORE_FLOOR = 0.001
"""mAP covers the whole precision-recall curve, so it needs even the weakest detections."""


@dataclass(frozen=True)
class Calls:
    """How every file of a run is called. It is plain data, since it also goes to a board."""

    conf: float | None = None
    iou: float | None = None
    tile: Tile = None
    tile_overlap: float = OVERLAP
    masks: bool = False


class Predictor(Protocol):
    """All that validation asks of a detector."""

    info: FileInfo
    labels: tuple[str, ...]
    conf: float
    """The threshold at which it would be used."""
    iou: float | None

    def __call__(self, frame: np.ndarray) -> Detections:
        """The detections down to `SCORE_FLOOR` in an RGB frame. Several threads call this at once."""


class LocalPredictor:
    """A detector, with a further engine on the CPU for each further thread that calls it."""

    def __init__(self, detector: Detector, calls: Calls, workers: int = 1) -> None:
        detector.check(tile=calls.tile, tile_overlap=calls.tile_overlap)
        self.info, self.labels = FileInfo.of(detector), detector.labels
        self.conf = detector.manifest.thresholds.conf if calls.conf is None else calls.conf
        self.iou = Selection.resolve(detector.manifest, conf=calls.conf, iou=calls.iou).iou
        self._pool, self._calls = DetectorPool(detector, workers), calls

    def __call__(self, frame: np.ndarray) -> Detections:
        calls = self._calls
        return self._pool(
            frame,
            SCORE_FLOOR,
            iou=self.iou,
            masks=calls.masks,
            tile=calls.tile,
            tile_overlap=calls.tile_overlap,
        )


def predict(
    predictors: Sequence[Predictor], images: Iterable[Path], workers: int
) -> Generator[list[Detections], None, None]:
    """For each image in order, every predictor's detections. An image is decoded once."""

    def run(image: Path) -> list[Detections]:
        frame = load_image(image)
        return [predictor(frame) for predictor in predictors]

    return ordered_map(run, images, workers)
