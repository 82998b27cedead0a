"""frame -> preprocess -> engine -> decode -> NMS -> Detections"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from edgedet.runtime.detections import Detections
from edgedet.runtime.images import ImageLike
from edgedet.runtime.network import Network
from edgedet.runtime.preprocess import Placement, prepare
from edgedet.runtime.prompts import decode_at
from edgedet.runtime.selection import ClassKey, Confidence, Selection


class Detector:
    """An .onnx, .tflite or .xml file, edgedet's or another tool's, ready to run. Threads may share one.

    `threads` defaults to all the cores that this process may use.
    """

    def __init__(
        self, path: str | os.PathLike[str], threads: int | None = None, *, accelerator: str | None = None
    ):
        self.network = Network(Path(path).expanduser(), threads, accelerator)
        self.path, self.engine, self.manifest = self.network.path, self.network.engine, self.network.manifest

    @property
    def labels(self) -> tuple[str, ...]:
        return self.manifest.labels

    def __call__(
        self,
        image: ImageLike,
        conf: Confidence | None = None,
        *,
        iou: float | None = None,
        classes: ClassKey | Iterable[ClassKey] | None = None,
        agnostic: bool = False,
        max_detections: int | None = None,
        boxes: ArrayLike | None = None,
        color: str = "rgb",
    ) -> Detections:
        """Find objects in an array, a path, encoded bytes or a PIL image.

        Args:
            conf: The lowest score to report, or a mapping from class to it. The file holds the default.
            iou: Boxes that overlap a better one by more than this are suppressed.
            classes: Report only these labels or ids.
            agnostic: Let a box suppress boxes of other classes too.
            boxes: For a two-stage model, the regions to look at in place of its own proposals: xyxy in the frame.
            color: The channel order of an array; "bgr" for OpenCV's frames.
        """
        selection = Selection.resolve(
            self.manifest,
            conf=conf,
            iou=iou,
            classes=classes,
            agnostic=agnostic,
            max_detections=max_detections,
        )
        pixels, placement = self.preprocess(image, color)
        return self.postprocess(self.infer(pixels), placement, selection, boxes)

    def preprocess(self, image: ImageLike, color: str = "rgb") -> tuple[np.ndarray, Placement]:
        pixels, placement = prepare(image, self.manifest.preprocess, color)
        if scaling := self.manifest.normalization:
            pixels = self.manifest.stages[0].inputs[0].quantize(scaling.apply(pixels), scaling.truncate)
        return pixels, placement

    def infer(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        image = self.manifest.stages[0].inputs[0]
        # A file for an engine without uint8 takes the same pixels as floats.
        return self.engine.run({image.name: pixels.astype(image.dtype, copy=False)})

    def postprocess(
        self,
        outputs: Mapping[str, np.ndarray],
        placement: Placement,
        selection: Selection,
        boxes: ArrayLike | None = None,
    ) -> Detections:
        decode, conf = self.network.decode, selection.lowest_score
        candidates = (
            decode(outputs, conf) if boxes is None else decode_at(decode, outputs, conf, boxes, placement)
        )
        chosen = selection.choose(candidates)
        return Detections(
            placement.to_frame(candidates.boxes.take(chosen, axis=0)),
            candidates.scores[chosen],
            candidates.class_ids[chosen],
            self.labels,
            candidates.paint(chosen, placement) if candidates.paint else None,
        )
