"""Both sides' exported files. Each is made on first use, in a process of its own, and then kept."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

ASSETS = Path(os.environ.get("EDGEDET_ASSETS", Path(__file__).resolve().parents[2] / "shared"))
MODELS = ("yolov8n", "yolo26n")
SUFFIXES = {"onnx": ".onnx", "tflite": ".tflite", "openvino": ".xml"}
FORMATS = tuple(SUFFIXES)

_VARIANTS = {"": (), "384x640": ("--frame", "1920x1080"), "nms-free": ("--head", "nms-free")}
_PEER_FORMATS = {"onnx": "onnx", "tflite": "litert", "openvino": "openvino"}
_PEER_NAMES = {"onnx": "{}.onnx", "tflite": "{}.tflite", "openvino": "{}_openvino_model"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float


def run_process(command: Sequence[object]) -> Cost:
    # Through GNU time: a direct child would inherit this large process's peak memory.
    started = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return Cost(time.perf_counter() - started, int(done.stderr.split()[-1]) * 1024 / 1e6)


def _boxes_to_polygons(labels: Path) -> None:
    """Ultralytics calibrates a segmentation model only on a dataset with polygons, though it reads just the images."""
    rows = []
    for name, *box in map(str.split, labels.read_text().splitlines()):
        x, y, width, height = map(float, box)
        left, top, right, bottom = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        rows.append(f"{name} {left} {top} {right} {top} {right} {bottom} {left} {bottom}\n")
    labels.write_text("".join(rows))


@dataclass(frozen=True)
class Files:
    work: Path
    peer_python: str

    def ours(self, model: str, format: str, precision: str = "int8", variant: str = "") -> Path:
        path = (
            self.work / "edgedet" / ("-".join(filter(None, (model, variant, precision))) + SUFFIXES[format])
        )
        if not path.exists():
            self.export_ours(model, precision, variant)
        return path

    def export_ours(self, model: str, precision: str = "int8", variant: str = "") -> Cost:
        command = [
            sys.executable,
            "-m",
            "edgedet",
            "export",
            ASSETS / "models" / f"{model}.pt",
            *_VARIANTS[variant],
        ]
        calib = ["--calib", ASSETS / "data" / "coco128"]
        return run_process(
            [*command, *calib, "--precision", precision, "-o", self.work / "edgedet", "--force"]
        )

    def peer(
        self, model: str, format: str, precision: str = "int8", size: tuple[int, int] = (640, 640)
    ) -> Path:
        stem = f"{model}_int8" if precision == "int8" else model
        path = self._peer_folder(size) / _PEER_NAMES[format].format(stem)
        if not path.exists():
            self.export_peer(model, [format], precision, size)
        return path

    def export_peer(
        self, model: str, formats: Sequence[str], precision: str = "int8", size: tuple[int, int] = (640, 640)
    ) -> Cost:
        # Ultralytics writes beside the checkpoint and the labels, so it gets copies.
        folder, data = self._peer_folder(size), self.work / "coco128"
        folder.mkdir(parents=True, exist_ok=True)
        checkpoint = shutil.copyfile(ASSETS / "models" / f"{model}.pt", folder / f"{model}.pt")
        if not data.exists():
            shutil.copytree(ASSETS / "data" / "coco128", data)
            subprocess.run(["chmod", "-R", "u+w", data], check=True)
            for labels in data.glob("labels/*/*.txt"):
                _boxes_to_polygons(labels)
        options = {
            "imgsz": list(size),
            **({"quantize": 8, "data": str(data / "data.yaml")} if precision == "int8" else {}),
        }
        calls = (
            f"YOLO({str(checkpoint)!r}).export(format={_PEER_FORMATS[name]!r}, **{options})"
            for name in formats
        )
        return run_process([self.peer_python, "-c", "; ".join(["from ultralytics import YOLO", *calls])])

    def _peer_folder(self, size: tuple[int, int]) -> Path:
        return self.work / f"ultralytics-{size[0]}x{size[1]}"
