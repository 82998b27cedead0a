"""SAM and SAM 2, prompted with coco500's labelled boxes, against transformers' own processor and model."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable, Iterator, Sequence

import numpy as np

from benchmarks.files import ASSETS, FORMATS, SUFFIXES, Files
from benchmarks.tables import at_least, table
from edgedet import Segmenter
from edgedet.data import load_dataset
from edgedet.export import export
from edgedet.extras import require
from edgedet.runtime import Masks
from edgedet.runtime.images import load_image

_MODELS = {"facebook/sam-vit-base": "Sam", "facebook/sam2.1-hiera-tiny": "Sam2"}
_IOU_TARGETS = {"fp32": 0.98, "int8": 0.9}
_IMAGES, _BOXES = 6, 8

Segment = Callable[[np.ndarray, np.ndarray], Masks]


def tables(files: Files) -> Iterator[str]:
    samples = [
        sample for sample in load_dataset(ASSETS / "data" / "coco500").samples if len(sample.annotations)
    ]
    cases = [(load_image(sample.path), sample.annotations.boxes[:_BOXES]) for sample in samples[:_IMAGES]]
    for name, kind in _MODELS.items():
        wanted, torch_seconds = _run(_in_transformers(name, kind), cases)
        rows = []
        for format in FORMATS:
            row = [format]
            for precision, target in _IOU_TARGETS.items():
                found, seconds = _run(_in_edgedet(_exported(files, name, format, precision)), cases)
                overlaps = np.concatenate([one.iou(other).diagonal() for one, other in zip(wanted, found)])
                row += [at_least(overlaps.mean(), target, "{:.3f}"), f"{seconds:.2f}"]
            rows.append([*row, f"{torch_seconds / seconds:.2f}x"])
        headers = [
            "Format",
            "fp32 IoU",
            "s",
            "INT8 IoU",
            "s",
            f"INT8 against PyTorch's {torch_seconds:.2f} s",
        ]
        yield table(
            f"{name}: {len(overlaps)} boxes on {_IMAGES} images, and the time for an image", headers, rows
        )


def _run(segment: Segment, cases: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[list[Masks], float]:
    masks, seconds = [], []
    for image, boxes in cases:
        started = time.perf_counter()
        masks.append(segment(image, boxes))
        seconds.append(time.perf_counter() - started)
    return masks, float(np.median(seconds))


def _in_edgedet(path: Path) -> Segment:
    segmenter = Segmenter(path)
    return lambda image, boxes: segmenter.embed(image).segment(boxes).masks


def _in_transformers(name: str, kind: str) -> Segment:
    transformers = require("transformers", "transformers")
    model = getattr(transformers, f"{kind}Model").from_pretrained(name).requires_grad_(False)
    processor = getattr(transformers, f"{kind}Processor")(
        transformers.AutoImageProcessor.from_pretrained(name)
    )

    def segment(image: np.ndarray, boxes: np.ndarray) -> Masks:
        inputs = processor(images=image.copy(), input_boxes=[boxes.tolist()], return_tensors="pt")
        sizes = [inputs.pop(key) for key in ("original_sizes", "reshaped_input_sizes") if key in inputs]
        (masks,) = processor.post_process_masks(model(**inputs, multimask_output=False).pred_masks, *sizes)
        return Masks.from_images(masks[:, 0].numpy(), image.shape[:2])

    return segment


def _exported(files: Files, name: str, format: str, precision: str) -> Path:
    path = files.work / "edgedet" / f"{Path(name).name}-{precision}{SUFFIXES[format]}"
    if not path.exists():
        calib = ASSETS / "data" / "coco128"
        export(name, precision=list(_IOU_TARGETS), calib=calib, output=path.parent, force=True)
    return path
