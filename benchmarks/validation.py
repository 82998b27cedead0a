"""How fast `validate` is: against Ultralytics' `val`, against the bare engine, and with ten times the images."""

from __future__ import annotations

import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any, Callable, Iterator

from benchmarks.files import ASSETS, Files
from benchmarks.tables import at_least, at_most, table
from edgedet import Detector
from edgedet.data import dataset_images
from edgedet.extras import require
from edgedet.runtime.parallel import share_cores
from edgedet.validate import validate
from edgedet.validate.machine import peak_memory_mb

_GROWTH = 10


def tables(files: Files) -> Iterator[str]:
    """Seconds run from opening the file to the last figure, so neither side pays for its imports."""
    ours, source = files.ours("yolov8n", "onnx"), ASSETS / "data" / "coco500"
    with tempfile.TemporaryDirectory() as scratch:
        data = _copy_dataset(source, Path(scratch, "once"), 1)
        once = _in_fresh_process(_run_validate, ours, data)
        engine = _in_fresh_process(_run_engine, ours, data)
        peer = _in_fresh_process(_run_peer, files.peer("yolov8n", "onnx"), data)
        grown = _in_fresh_process(_run_validate, ours, _copy_dataset(source, Path(scratch, "grown"), _GROWTH))
    seconds, added_mb = once["seconds"], grown["peak_memory_mb"] - once["peak_memory_mb"]
    rows = [
        ["`edgedet validate`", f"{seconds:.1f}", f"{once['peak_memory_mb']:.0f} MB"],
        [
            "Ultralytics' `val`, on its own INT8 file",
            f"{peer:.1f}",
            f"speed-up {at_least(peer / seconds, 2)}",
        ],
    ]
    for way, alone in engine.items():
        rows.append(
            [
                f"Inference alone, {way}",
                f"{alone:.1f}",
                f"we add {at_most(seconds / alone - 1, 0.25, '{:.0%}')}",
            ]
        )
    per_box = 1e6 * added_mb / (grown["boxes"] - once["boxes"])
    growth = f"{grown['seconds'] / seconds:.1f}x the time; {per_box:.0f} more bytes a stored box"
    rows.append(["`edgedet validate`, ten times the images", f"{grown['seconds']:.1f}", growth])
    yield table("Validating ONNX INT8 YOLOv8n on coco500", ["Run", "Seconds", "Result"], rows)


def _in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _copy_dataset(source: Path, folder: Path, copies: int) -> Path:
    """Ultralytics writes a cache beside the labels, so it gets a folder of its own."""
    for kind, suffix in (("images", ".jpg"), ("labels", ".txt")):
        (folder / kind / "val2017").mkdir(parents=True)
        for file in sorted((source / kind / "val2017").glob(f"*{suffix}")):
            for copy in range(copies):
                shutil.copyfile(file, folder / kind / "val2017" / f"{copy}-{file.name}")
    description = (source / "data.yaml").read_text()
    (folder / "data.yaml").write_text(f"train: images/val2017\n{description}")
    return folder / "data.yaml"


def _run_validate(file: Path, data: Path) -> dict[str, Any]:
    require("onnxruntime", "onnx")
    started = perf_counter()
    (result,) = validate(file, data).results
    return {
        "seconds": perf_counter() - started,
        "boxes": sum(map(len, result.detections)),
        "peak_memory_mb": peak_memory_mb(),
    }


def _run_peer(file: Path, data: Path) -> float:
    ultralytics = require("ultralytics", "ultralytics")
    started = perf_counter()
    model = ultralytics.YOLO(str(file), task="detect")
    model.val(data=str(data), rect=False, plots=False, device="cpu", project=str(data.parent / "runs"))
    return perf_counter() - started


def _run_engine(file: Path, data: Path) -> dict[str, float]:
    """Nothing but inference, once an image: by one engine on all cores, and by one engine a core."""
    images = dataset_images(data, split="val")
    ways = {"one engine on all cores": (1, None), "an engine a core": share_cores(None)}
    return {way: _inference_seconds(file, images, *cores) for way, cores in ways.items()}


def _inference_seconds(file: Path, images: list[Path], workers: int, threads: int | None) -> float:
    detectors = [Detector(file, threads) for _ in range(workers)]
    pixels, _ = detectors[0].preprocess(images[0])

    def work(worker: int) -> None:
        for _ in images[worker::workers]:
            detectors[worker].infer(pixels)

    for detector in detectors:
        detector.infer(pixels)
    started = perf_counter()
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(work, range(workers)))
    return perf_counter() - started
