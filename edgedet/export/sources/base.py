"""What every way in produces, and what it is asked for."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Mapping

import numpy as np
import onnx_ir as ir

from edgedet.errors import InputError
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.description import Description
from edgedet.runtime.manifest import MAIN_STAGE, MAX_INPUT_SIDE, Manifest, Preprocess
from edgedet.runtime.preprocess import place

Size = tuple[int, int]
"""Height, width."""
Reference = Callable[[np.ndarray, float], Candidates]

# What --family accepts, and the module that reads each.
ONNX_FAMILIES = {
    **dict.fromkeys(("yolov5", "yolov6", "yolov7", "yolov8", "yolov9", "yolov10"), "yolo_onnx"),
    "yolox": "yolox",
    "nanodet": "nanodet",
    "nanodet-plus": "nanodet",
}


@dataclass(frozen=True)
class LaterStage:
    graph: ir.Model
    """Static and float. The decoder feeds it."""
    int8: bool = True
    logits: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Source:
    graph: ir.Model
    """Static and float, from uint8 NHWC pixels to the last learned layers."""
    manifest: Manifest
    """Complete but for `stages`, which a writer fills in."""
    reference: Reference
    """The original model's final detections, by its own decoding, for prepared pixels and a lowest score."""
    logits: frozenset[str] = frozenset()
    """Outputs that the decoder reads only through a sigmoid."""
    presence: frozenset[str] = frozenset()
    """Maps whose sigmoid is high where objects are."""
    attends: bool = False
    """A transformer's outputs do not say which cells saw the objects, so calibration looks at the strongest."""
    variant: tuple[str, ...] = ()
    """The choices that differ from the model's defaults, for the file's name."""
    later: Mapping[str, LaterStage] = field(default_factory=dict)
    """By name, in the order that they run."""
    masks: bool = False
    int8_floor: float = 0.8
    """The default of --min-int8-share."""
    max_images: int | None = None
    """To calibrate on, and to verify on, for a model that takes seconds over each."""

    @property
    def graphs(self) -> dict[str, ir.Model]:
        return {MAIN_STAGE: self.graph, **{name: stage.graph for name, stage in self.later.items()}}

    @property
    def prompted(self) -> bool:
        """Such a model detects nothing, and its reference's boxes are the prompts of its masks."""
        return self.manifest.decoder["kind"] == "prompted"


@dataclass(frozen=True)
class Request:
    size: Size | None = None
    frame: Size | None = None
    head: str | None = None
    trust: bool = False
    family: str | None = None
    weights: Path | None = None
    description: Description | None = None

    def __post_init__(self) -> None:
        if self.frame and min(self.frame) < 1:
            raise InputError("--frame needs a width and a height of at least 1, such as 1920x1080.")
        if self.head not in (None, "nms", "nms-free"):
            raise InputError(f"Choose the head 'nms' or 'nms-free', not {self.head!r}.")
        if self.family not in (None, *ONNX_FAMILIES):
            raise InputError(f"Choose a family among {', '.join(ONNX_FAMILIES)}, not {self.family!r}.")
        if self.family and self.description:
            raise InputError("A description says all that --family would. Pass only one of them.")

    def refuse_unused(self, model: str, *options: str) -> None:
        for option in options:
            if getattr(self, option) and (option, self.head) != ("head", "nms"):
                raise InputError(f"--{option} has no meaning for {model}. Leave it out.")

    def fixed_size(self, trained: Size, model: str) -> Size:
        if self.input_size(trained, 1) != trained:
            raise InputError(
                f"{model} works only at its own size, {trained[0]}x{trained[1]}. Leave --size and --frame out."
            )
        return trained

    def input_size(self, trained: Size, stride: int) -> Size:
        """With a frame: the smallest input that holds the frame as large as the full input would."""
        size = self.size or trained
        for side in size:
            if side > MAX_INPUT_SIDE:
                raise InputError(
                    f"The size {side} is over the limit of {MAX_INPUT_SIDE}. Choose a smaller one."
                )
            if side % stride or side < stride:
                lower = max(side // stride, 1) * stride
                raise InputError(
                    f"The size {side} is not a multiple of the model's stride, {stride}. "
                    f"Use {lower} or {lower + stride}."
                )
        if not self.frame:
            return size
        fitted = place(*self.frame, Preprocess(*size))
        return round_up(fitted.height, stride), round_up(fitted.width, stride)


def round_up(side: int, stride: int) -> int:
    return math.ceil(side / stride) * stride


def size_variant(size: Size, trained: Size | None) -> tuple[str, ...]:
    if size == trained:
        return ()
    return (str(size[0]) if size[0] == size[1] else f"{size[0]}x{size[1]}",)
