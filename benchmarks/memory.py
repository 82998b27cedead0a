"""Resident memory over a long stream whose frames keep changing size."""

from __future__ import annotations

import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from multiprocessing import get_context
from pathlib import Path
from typing import Iterator

import av
import numpy as np

from benchmarks.files import FORMATS, Files
from benchmarks.tables import at_most, table
from edgedet import Detector
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene, write_dataset
from edgedet.export import export

_FRAMES = 10_000


def tables(files: Files) -> Iterator[str]:
    """On the bundled sign detector, whose speed lets every engine see all the frames."""
    with tempfile.TemporaryDirectory() as scratch:
        calib = write_dataset(Path(scratch, "calib"), range(48))
        models = {file.format: file.path for file in export(SIGNS_MODEL, calib=calib, output=scratch)}
        video = write_changing_video(Path(scratch, "changing.mjpeg"), _FRAMES)
        rows = []
        for format, source in [*((format, None) for format in FORMATS), ("tflite", video)]:
            early, late = resident_mb(models[format], source, _FRAMES)
            kind = "A video file" if source else "Arrays"
            rows.append([format, kind, f"{early:.1f}", f"{late:.1f}", at_most(late - early, 10, "{:.1f}")])
    headers = ["Format", "Source", "MB in the second tenth", "MB in the last tenth", "Growth"]
    yield table(f"Memory over {_FRAMES:,} frames, each of another size", headers, rows)


def resident_mb(model: Path, video: Path | None, count: int) -> tuple[float, float]:
    """The medians over the second and the last tenth of the frames, in a fresh process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        samples = process.submit(_samples, model, video, count).result()
    if len(samples) != count:
        raise RuntimeError(f"{len(samples)} of {count} frames came out.")
    tenth = count // 10
    return statistics.median(samples[tenth : 2 * tenth]), statistics.median(samples[-tenth:])


def write_changing_video(path: Path, count: int) -> Path:
    """JPEGs one after another, as a camera sends them."""
    with path.open("wb") as file:
        for frame in _changing_frames(count):
            codec = av.CodecContext.create("mjpeg", "w")
            codec.height, codec.width = frame.shape[:2]
            codec.pix_fmt, codec.time_base, codec.thread_count = "yuvj420p", Fraction(1, 30), 1
            file.writelines(codec.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
    return path


def _changing_frames(count: int) -> Iterator[np.ndarray]:
    scene, random = draw_scene(1, (720, 960)).image, np.random.default_rng(0)
    return (scene[:height, :width] for height, width in random.integers(32, (720, 960), (count, 2)))


def _samples(model: Path, video: Path | None, count: int) -> list[float]:
    page_mb = os.sysconf("SC_PAGE_SIZE") / 1e6
    stream = Detector(model).stream(video or _changing_frames(count))
    return [int(Path("/proc/self/statm").read_text().split()[1]) * page_mb for _ in stream]
