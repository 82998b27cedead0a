"""Divide the user's images between calibration and verification, so that no image serves both."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator, Sequence, TypeVar

import numpy as np
from PIL import Image

from edgedet.data import Dataset, Sample, dataset_images, load_dataset
from edgedet.runtime.addresses import VIDEO_SUFFIXES
from edgedet.runtime.video import sample_frames

T = TypeVar("T")

# More images than these change neither the grids nor the verdict, and only cost time.
MAX_CALIBRATION = 64
MAX_UNLABELLED_CHECK = 128
_HELD_OUT_EVERY = 3
_ENOUGH_TO_CALIBRATE = 32


@dataclass(frozen=True)
class ImageSets:
    calibration: Sequence[Path]
    check: Sequence[Path]
    labels: Dataset | None = None
    """The check images' labels, in the same order."""

    def at_most(self, count: int) -> ImageSets:
        """So few images give no mAP, so their labels go."""
        return ImageSets(spread(self.calibration, count), spread(self.check, count))


def choose_images(calib: Path | None, val: Path | None, scratch: Path) -> ImageSets:
    """Without `val`, every third image of `calib` is held out. Video frames are unpacked into `scratch`."""
    pool = _images(calib, scratch) if calib else []
    dataset = _dataset(val, scratch) if val else None
    shown = {sample.path.resolve() for sample in dataset.samples} if dataset else set()
    calibration = [path for path in pool if path.resolve() not in shown]
    if dataset is None or len(calibration) < min(len(pool) / 2, _ENOUGH_TO_CALIBRATE):
        calibration = [path for index, path in enumerate(pool, 1) if index % _HELD_OUT_EVERY]
    if dataset is None:
        check = pool[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]
        return ImageSets(spread(calibration, MAX_CALIBRATION), spread(check, MAX_UNLABELLED_CHECK))

    calibration = spread(calibration, MAX_CALIBRATION)
    used = {path.resolve() for path in calibration}
    samples = tuple(sample for sample in dataset.samples if sample.path.resolve() not in used)
    if shared := len(dataset.samples) - len(samples):
        note = f"--calib and --val overlap: {shared} of those images calibrate, and the other {len(samples)} verify."
        dataset = replace(dataset, samples=samples, notes=(*dataset.notes, note))
    check = [sample.path for sample in dataset.samples]
    if dataset.labelled:
        return ImageSets(calibration, check, dataset)
    return ImageSets(calibration, spread(check, MAX_UNLABELLED_CHECK))


def spread(items: Sequence[T], limit: int) -> list[T]:
    """At most `limit` items, evenly spaced: a sorted folder often groups its scenes."""
    return [
        items[index] for index in np.linspace(0, len(items) - 1, min(limit, len(items))).round().astype(int)
    ]


def _images(path: Path, scratch: Path) -> list[Path]:
    return list(_unpack(path, scratch)) if _is_video(path) else dataset_images(path, split="train")


def _dataset(path: Path, scratch: Path) -> Dataset:
    if _is_video(path):
        return Dataset("video", path, (), tuple(map(Sample, _unpack(path, scratch))))
    return load_dataset(path)


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def _unpack(video: Path, scratch: Path) -> Iterator[Path]:
    # One folder a video, so that a video given twice is seen to hold the same frames.
    folder = scratch / f"video-{video.stat().st_ino}"
    folder.mkdir(exist_ok=True)
    for index, frame in enumerate(sample_frames(video, MAX_CALIBRATION * 2)):
        path = folder / f"{index:04}.jpg"
        Image.fromarray(frame).save(path, quality=98, subsampling=0)
        yield path
