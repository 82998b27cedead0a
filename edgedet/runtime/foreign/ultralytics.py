"""What Ultralytics' exporters, and the YOLOv5 and YOLOv9 repositories', write into or beside a file."""

from __future__ import annotations

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

from edgedet.errors import ModelError
from edgedet.runtime.description import Description, class_names, read_text
from edgedet.runtime.manifest import Stage

_PRECISIONS = {"8": "int8", "16": "fp16", "32": "fp32", "none": "fp32", "null": "fp32"}
_FINAL_COLUMNS = 6


@dataclass(frozen=True)
class Notes:
    labels: tuple[str, ...]
    stride: int
    size: tuple[int, int] | None
    """The older repositories do not write it."""
    tool: str
    precision: str


def read_notes(path: Path, metadata: Mapping[str, str]) -> Notes | None:
    """None for a file from another tool."""
    try:
        entries = _entries(path, metadata)
        if not {"names", "stride"} <= entries.keys():
            return None
        names, size = _literal(entries["names"]), _literal(entries.get("imgsz"))
        notes = Notes(
            labels=class_names(names),
            stride=int(entries["stride"]),
            size=(int(size[0]), int(size[1])) if size else None,
            tool=f"ultralytics {entries['version']}" if "version" in entries else "yolov5",
            precision=_precision(_literal(entries.get("args")) or {}),
        )
    except (LookupError, ValueError, SyntaxError, TypeError, AttributeError) as error:
        raise ModelError(
            f"The metadata of '{path}' is damaged ({error!r}). Export the model again."
        ) from error
    model = entries.get("head") or str(entries.get("description")).partition(" trained on")[0]
    task = "RT-DETR" if re.search("rt-?detr", str(model), re.IGNORECASE) else entries.get("task", "detect")
    if task != "detect":
        raise ModelError(f"'{path}' is a {task} model. Pass a YOLO detection model.")
    return notes


def describe(notes: Notes, stage: Stage, is_tflite: bool) -> Description:
    # A YOLOv9 file with its training branch gives that branch's rows first.
    tables = [output for output in stage.outputs if len(output.shape) == 3]
    name, (_, rows, columns) = (tables[-1].name, tables[-1].shape) if tables else ("", (0, 0, 0))
    classes = len(notes.labels)

    def at(column: int) -> dict[str, Any]:
        return {"output": name, "column": column}

    decoder = {"kind": "decoded", "boxes": name, "box_format": "cxcywh", "normalized": is_tflite}
    if notes.size is None and columns == 5 + classes:
        decoder.update(objectness=at(4), scores=at(5))
    elif columns == _FINAL_COLUMNS:
        # Only the converter that writes NHWC files scales final boxes to fractions.
        normalized = is_tflite and stage.inputs[0].shape[3] == 3
        decoder.update(box_format="xyxy", scores=at(4), class_ids=at(5), normalized=normalized)
    elif rows == 4 + classes:
        decoder.update(scores=at(4), transposed=True)
    else:
        raise ModelError(
            f"its outputs {[list(output.shape) for output in stage.outputs]} are not a YOLO's for {classes} "
            "classes. Describe them in a .toml file of the same name (see docs/models.md)."
        )
    pixels = {"fit": "letterbox", "color": "rgb", "mean": 0, "std": 255}
    suppression = {"nms": "class_ids" not in decoder, "iou": 0.45 if "objectness" in decoder else 0.7}
    return Description.read({"labels": notes.labels, **pixels, **suppression, "decoder": decoder})


def _entries(path: Path, metadata: Mapping[str, str]) -> Mapping[str, Any]:
    if "metadata.json" in metadata:
        return json.loads(metadata["metadata.json"])
    for member in ("temp_meta.txt", "meta.txt"):
        if member in metadata:
            return ast.literal_eval(metadata[member])
    for beside in (path.with_name("metadata.yaml"), path.with_suffix(".yaml")):
        if path.suffix.lower() == ".xml" and beside.is_file():
            return _read_yaml(read_text(beside))
    return metadata


def _literal(entry: Any) -> Any:
    return ast.literal_eval(entry) if isinstance(entry, str) else entry


def _precision(arguments: Mapping[str, Any]) -> str:
    if "quantize" in arguments:
        return _PRECISIONS.get(str(arguments["quantize"]).lower(), "unknown")
    flags = [
        kind for flag, kind in (("int8", "int8"), ("half", "fp16")) if arguments.get(flag) in (True, "true")
    ]
    return flags[0] if flags else "fp32" if "half" in arguments else "unknown"


def _read_yaml(text: str) -> dict[str, Any]:
    """The exporter's own plain layout: scalars, and lists or mappings of scalars. A device has no YAML library."""
    entries: dict[str, Any] = {}
    section = ""
    for line in filter(str.strip, text.splitlines()):
        if match := re.fullmatch(r"(\w+):(.*)", line):
            section = match[1]
            entries[section] = _scalar(match[2])
        elif match := re.fullmatch(r"\s*- (.*)", line):
            entries[section] = [*(entries[section] or []), _scalar(match[1])]
        elif section in ("names", "args") and (match := re.fullmatch(r"\s+(\w+):(.*)", line)):
            entries[section] = entries[section] or {}
            entries[section][match[1]] = _scalar(match[2])
        elif section == "names" and not line.lstrip().startswith("#"):
            raise ValueError(f"cannot read the line {line!r}")
    return entries


def _scalar(text: str) -> str:
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1].replace("''", "'")
    return ast.literal_eval(text) if len(text) > 1 and text[0] == text[-1] == '"' else text
