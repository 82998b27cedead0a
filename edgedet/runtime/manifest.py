"""The description that every exported file carries. docs/file-format.md is its specification."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from edgedet.errors import ModelError
from edgedet.runtime.normalization import Normalization

FORMAT_VERSION = 1
METADATA_KEY = "edgedet"
MAIN_STAGE = "main"
MAX_INPUT_SIDE = 8192
FITS = ("letterbox", "top-left", "stretch")


@dataclass(frozen=True)
class Tensor:
    """An input or output of a graph. An integer output stands for `(value - zero_point) * scale`."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    scale: float = 1.0
    zero_point: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(side) for side in self.shape))
        is_named = isinstance(self.name, str) and np.dtype(self.dtype).name == self.dtype
        is_scaled = 0 < self.scale < np.inf and abs(self.zero_point) <= 2**31
        if not (is_named and is_scaled and np.dtype(self.dtype).kind in "iuf"):
            raise ValueError(f"tensor {self.name!r} has an impossible name, type, scale or zero point")

    def dequantize(self, values: np.ndarray) -> np.ndarray:
        return (values.astype(np.float32) - np.float32(self.zero_point)) * np.float32(self.scale)

    def quantize(self, values: np.ndarray, truncate: bool = False) -> np.ndarray:
        if np.dtype(self.dtype).kind == "f":
            return values.astype(self.dtype, copy=False)
        codes, limits = values / np.float32(self.scale) + self.zero_point, np.iinfo(self.dtype)
        return (codes if truncate else np.rint(codes)).clip(limits.min, limits.max).astype(self.dtype)


@dataclass(frozen=True)
class Stage:
    """One static graph."""

    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise ValueError(f"a stage's name is also its file's, and cannot be {self.name!r}")


@dataclass(frozen=True)
class Preprocess:
    """How a frame becomes the graph's uint8 RGB input."""

    height: int
    width: int
    fit: str = "letterbox"
    pad_value: int | tuple[int, ...] = 114
    """One level, or red, green and blue."""

    def __post_init__(self) -> None:
        sides_valid = all(isinstance(s, int) and 0 < s <= MAX_INPUT_SIDE for s in (self.height, self.width))
        if isinstance(self.pad_value, list):
            object.__setattr__(self, "pad_value", tuple(self.pad_value))
        levels = self.pad_value if isinstance(self.pad_value, tuple) else (self.pad_value,) * 3
        if self.fit not in FITS:
            raise ValueError(f"fit must be one of {', '.join(FITS)}, not {self.fit!r}")
        if not sides_valid or len(levels) != 3 or not all(level in range(256) for level in levels):
            raise ValueError(f"impossible preprocessing: {self}")


@dataclass(frozen=True)
class Thresholds:
    """The defaults of a call. With `iou` None the head needs no NMS."""

    conf: float = 0.25
    iou: float | None = 0.7
    max_detections: int = 300

    def __post_init__(self) -> None:
        counts = isinstance(self.max_detections, int) and self.max_detections > 0
        if not (0 <= self.conf <= 1 and (self.iou is None or 0 <= self.iou <= 1) and counts):
            raise ValueError(f"impossible thresholds: {self}")


@dataclass(frozen=True)
class Manifest:
    stages: tuple[Stage, ...]
    preprocess: Preprocess
    decoder: dict[str, Any]
    labels: tuple[str, ...]
    thresholds: Thresholds = Thresholds()
    precision: str = "fp32"
    origin: dict[str, Any] = field(default_factory=dict)
    quantization: dict[str, Any] | None = None
    verification: dict[str, Any] | None = None
    normalization: Normalization | None = None
    """Only for another tool's file, and never stored: our own graphs take the bytes."""

    def output(self, name: str) -> Tensor:
        return {tensor.name: tensor for stage in self.stages for tensor in stage.outputs}[name]

    def stage(self, name: str) -> Stage:
        return {stage.name: stage for stage in self.stages}[name]

    def check_against(self, graph: Stage, name: str = MAIN_STAGE) -> None:
        """A graph that was edited after its export would be fed or decoded wrongly, without a sign."""

        def layout(stage: Stage) -> set[tuple[Any, ...]]:
            return {(tensor.name, tensor.dtype, tensor.shape) for tensor in stage.inputs + stage.outputs}

        matching = [stage.name for stage in self.stages if layout(stage) == layout(graph)]
        if matching and name not in matching:
            raise ModelError(f"it is only the stage {matching[0]!r} of an export. Open that export's folder.")
        if not matching:
            raise damaged_manifest("it lists other tensors than the graph has")
        if name == MAIN_STAGE and graph.inputs[0].shape[1:3] != (
            self.preprocess.height,
            self.preprocess.width,
        ):
            raise damaged_manifest("its preprocessing does not fit the graph's input")

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        if self.normalization is None:
            del fields["normalization"]
        return {"version": FORMAT_VERSION, **fields}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str | bytes) -> Manifest:
        try:
            data = json.loads(text)
            if data["version"] > FORMAT_VERSION:
                raise ModelError(
                    f"its manifest has format version {data['version']}, and this edgedet reads up to "
                    f"{FORMAT_VERSION}. Upgrade edgedet."
                )
            if not data["labels"]:
                raise ValueError("it has no labels")
            return cls(
                stages=tuple(_read_stage(**stage) for stage in data["stages"]),
                preprocess=Preprocess(**data["preprocess"]),
                decoder=dict(data["decoder"]),
                labels=tuple(str(label) for label in data["labels"]),
                thresholds=Thresholds(**data["thresholds"]),
                precision=str(data["precision"]),
                origin=dict(data["origin"]),
                quantization=data["quantization"],
                verification=data["verification"],
            )
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise damaged_manifest(error) from error


def damaged_manifest(cause: object) -> ModelError:
    return ModelError(f"its manifest is damaged ({cause}). Export the model again.")


def _read_stage(name: str, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> Stage:
    return Stage(name, tuple(Tensor(**t) for t in inputs), tuple(Tensor(**t) for t in outputs))
