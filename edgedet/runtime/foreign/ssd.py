"""TFLite files that end in TensorFlow's detection post-process operator, which decodes and runs NMS."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Mapping

from edgedet.errors import ModelError
from edgedet.runtime.description import Description, read_text
from edgedet.runtime.manifest import Stage

_OPERATOR = b"TFLite_Detection_PostProcess"
_UNUSED = "???"
_BACKGROUND = (_UNUSED, "background", "__background__")
_MAX_CLASS_ID = 100_000


def has_post_process(path: Path, stage: Stage) -> bool:
    return path.suffix.lower() == ".tflite" and len(stage.outputs) == 4 and _OPERATOR in path.read_bytes()


def describe(path: Path, members: Mapping[str, str], stage: Stage) -> Description:
    """A uint8 file takes the pixels as they are, whatever range its codes stand for."""
    (image,) = stage.inputs
    if image.dtype != "uint8":
        raise ModelError(
            f"it takes {image.dtype} pixels and does not say how they are scaled. Give its labels, fit, color, "
            f"mean and std in '{path.with_suffix('.toml')}' (see docs/models.md)."
        )
    pixels = {"fit": "stretch", "color": "rgb", "mean": image.zero_point, "std": 1 / image.scale}
    return Description.read({"labels": _labels(_label_text(path, members)), **pixels})


def with_decoder(description: Description, stage: Stage) -> Description:
    # TensorFlow 1 numbers the outputs in the operator's order, and TensorFlow 2 backwards.
    outputs = sorted(stage.outputs, key=lambda output: output.name)
    names = [output.name for output in outputs][:: 1 if len(outputs[0].shape) == 3 else -1]
    roles = dict(zip(("boxes", "class_ids", "scores", "count"), names))
    decoder = {"kind": "decoded", **roles, "box_format": "yxyx", "normalized": True}
    return replace(description, decoder=decoder, thresholds=replace(description.thresholds, iou=None))


def _label_text(path: Path, members: Mapping[str, str]) -> str:
    own = path.with_suffix(".txt")
    packed = [text for name, text in members.items() if name.endswith(".txt")]
    if packed and not own.is_file():
        return packed[0]
    for beside in (own, path.with_name("labelmap.txt")):
        if beside.is_file():
            return read_text(beside)
    raise ModelError(f"it holds no class names. Write them in '{own}', one a line.")


def _labels(text: str) -> list[str]:
    """One name a line, after the background's if that is listed, or lines of a class id and its name."""
    lines = [line.strip() for line in text.strip().splitlines()]
    numbered = [match for line in lines if (match := re.fullmatch(r"(\d+):?\s+(.+)", line))]
    names = {int(match[1]): match[2] for match in numbered}
    # Ids start at 0 or 1. Other numbers belong to the names, as in "30 km/h".
    if names.keys() & {0, 1} and len(numbered) == len(list(filter(None, lines))):
        lines = [names.get(index, _UNUSED) for index in range(min(max(names), _MAX_CLASS_ID) + 1)]
    if not lines or "" in lines:
        raise ModelError("its label file is empty or has a blank line. Write one label on every line.")
    return lines[1:] if lines[0].lower() in _BACKGROUND else lines
