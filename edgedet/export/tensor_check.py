"""The check that is left when there are no images, or no detections on them."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

import numpy as np

from edgedet.export.image_sets import spread
from edgedet.export.sources import Source
from edgedet.graph import GraphRunner
from edgedet.runtime import Detector
from edgedet.runtime.boxes import box_iou
from edgedet.runtime.images import ImageLike
from edgedet.runtime.preprocess import prepare

# Root-mean-square error, as a share of the tensor's own spread.
_TOLERANCES = {"fp32": 0.002, "fp16": 0.05, "int8": 0.5}
FAINT_SCORE = 1e-7
_FAINT_COUNT = 20


def compare_tensors(source: Source, detector: Detector, images: Sequence[Path]) -> str | None:
    """What differs between the file and the source, or None."""
    precision, float_graph = detector.manifest.precision, GraphRunner(source.graph)
    stage = detector.manifest.stages[0]
    for image in probe_images(images):
        pixels, _ = prepare(image, source.manifest.preprocess)
        expected, actual = float_graph({stage.inputs[0].name: pixels}), detector.infer(pixels)
        for tensor in stage.outputs:
            wanted = expected[tensor.name]
            if tensor.name in source.logits and np.dtype(tensor.dtype).kind != "f":
                wanted = np.maximum(wanted, tensor.dequantize(np.array(np.iinfo(tensor.dtype).min)))
            error = np.sqrt(np.mean((tensor.dequantize(actual[tensor.name]) - wanted) ** 2)) / max(
                wanted.std(), 1
            )
            if not error <= _TOLERANCES[precision]:
                return f"the output {tensor.name} differs from the source's by {error:.1%}"
        if (
            precision != "int8"
            and not source.prompted
            and not _decodes_alike(source, detector, pixels, actual)
        ):
            return "its decoded boxes are not the source's"
    return None


def _decodes_alike(
    source: Source, detector: Detector, pixels: np.ndarray, outputs: dict[str, np.ndarray]
) -> bool:
    """Even on nonsense the source has best guesses, and the file's candidates must hold them."""
    boxes, scores, class_ids = (column[:_FAINT_COUNT] for column in source.reference(pixels, FAINT_SCORE)[:3])
    ours = detector.network.decode(outputs, float(scores.min(initial=1)) / 2)
    close = (box_iou(boxes, ours.boxes) > 0.9) | (np.abs(boxes[:, None] - ours.boxes).max(axis=2) < 0.5)
    same = close & (class_ids[:, None] == ours.class_ids)
    return same.any(axis=1).sum() >= 0.8 * len(boxes)


def probe_images(images: Sequence[Path]) -> list[ImageLike]:
    """A few of these, or else coloured blotches."""
    return [*spread(images, 4)] or [np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)]
