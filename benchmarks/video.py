"""`edgedet detect` against `yolo predict` on a 1080p video: both real commands, each with its own INT8 file."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator, Sequence

from benchmarks.files import ASSETS, FORMATS, Files
from benchmarks.tables import at_least, table

_VIDEO, _FRAMES = ASSETS / "video" / "people.mp4", 302
_ROUNDS = 2
_WARM_FRAMES = 10


def tables(files: Files) -> Iterator[str]:
    rows = []
    for format in FORMATS:
        ours = [
            [
                sys.executable,
                "-m",
                "edgedet",
                "detect",
                files.ours("yolov8n", format, variant=variant),
                _VIDEO,
            ]
            for variant in ("", "384x640")
        ]
        peer = [Path(sys.executable).with_name("yolo"), "predict", "task=detect", "device=cpu"]
        peer += ["save=False", f"model={files.peer('yolov8n', format)}", f"source={_VIDEO}"]
        runs = [
            [*(_rates(each, " frame ") for each in ours), _rates(peer, "(frame ")] for _ in range(_ROUNDS)
        ]
        square, wide, peer_rates = (list(map(max, zip(*side))) for side in zip(*runs))
        rows.append([format])
        for our_rate, peer_rate in zip(square, peer_rates):
            speedup = at_least(our_rate / peer_rate, 1 if format == "openvino" else 2)
            rows[-1] += [f"{our_rate:.0f}", f"{peer_rate:.0f}", speedup]
        rows[-1].append(f"{wide[0]:.0f}")
    running = ["edgedet, once running", "Ultralytics", "Speed-up"]
    headers = ["Format", *running, "edgedet, whole command", *running[1:], "edgedet with --frame 1920x1080"]
    yield table("Frames a second on people.mp4, YOLOv8n INT8 at 640x640", headers, rows)


def _rates(command: Sequence[object], mark: str) -> tuple[float, float]:
    """From the line that it prints for each frame: the rate once it is warm, and from its start to its exit."""
    environment = {**os.environ, "YOLO_VERBOSE": "true", "PYTHONUNBUFFERED": "1"}
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as process:
        moments = [time.perf_counter() for line in process.stdout if mark in line]
    seconds = time.perf_counter() - started
    if process.returncode or len(moments) != _FRAMES:
        raise RuntimeError(f"{command} ended with status {process.returncode} after {len(moments)} frames.")
    warm = moments[_WARM_FRAMES:]
    return (len(warm) - 1) / (warm[-1] - warm[0]), _FRAMES / seconds
