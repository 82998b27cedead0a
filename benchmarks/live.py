"""How old a result is when it is delivered, counted from the moment that the camera took its frame."""

from __future__ import annotations

import itertools
import statistics
import tempfile
import time
from pathlib import Path
from typing import Iterator

from benchmarks.cameras import RATE, Camera, RtspCamera, SlowDetector
from benchmarks.files import ASSETS, Files
from benchmarks.tables import at_most, table
from edgedet.runtime.streams import Stream
from edgedet.runtime.video import sample_frames

_RESULTS = 150


def tables(files: Files) -> Iterator[str]:
    detector = SlowDetector(files.ours("yolov8n", "tflite"))
    (image,) = sample_frames(ASSETS / "video" / "people.mp4", 1)
    camera = Camera(image)
    rows = [_row("Arrays", detector.stream(camera, live=True), camera)]
    with tempfile.TemporaryDirectory() as scratch, RtspCamera(image, Path(scratch)) as camera:
        rows.append(_row("H.264 over RTSP, encoding included", detector.stream(camera.url), camera))
        rows.append(_row("The same, in a loop that takes 300 ms", detector.stream(camera.url), camera, 0.3))
    headers = ["Source", "Results", "Dropped", "Median ms", "Oldest ms"]
    title = (
        f"Age of results: a 1080p source at {RATE} fps, a detector slowed to {detector.seconds * 1000:.0f} ms"
    )
    yield table(title, headers, rows)


def _row(source: str, stream: Stream, camera: Camera, pause: float = 0) -> list[object]:
    ages = []
    with stream:
        for result in itertools.islice(stream, _RESULTS // 3 if pause else _RESULTS):
            ages.append(1000 * camera.age(result.image))
            time.sleep(pause)
    return [
        source,
        len(ages),
        stream.dropped,
        f"{statistics.median(ages):.0f}",
        at_most(max(ages), 250, "{:.0f}"),
    ]
