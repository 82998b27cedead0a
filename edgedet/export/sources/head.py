"""From a float graph and a decoder's parameters to a `Source`. Every family ends here."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Callable, Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from edgedet.export.passes.camera_input import take_camera_bytes
from edgedet.export.passes.cut_head import cut_at, take_channels
from edgedet.export.passes.fold_focus import fold_focus
from edgedet.export.passes.plain_operators import plain_operators
from edgedet.export.sources.base import Reference, Size, Source
from edgedet.graph import GraphRunner, infer_shapes, name_of, shape_of
from edgedet.runtime.description import MAP_ROLES, map_outputs
from edgedet.runtime.manifest import Manifest, Preprocess, Thresholds
from edgedet.runtime.normalization import Normalization


@dataclass(frozen=True)
class Pixels:
    """How a family prepares a frame. The defaults are those of YOLOv5 and its successors."""

    normalization: Normalization = field(default_factory=Normalization)
    fit: str = "letterbox"
    pad_value: int | tuple[int, ...] = 114

    @classmethod
    def padded_with_mean(cls, normalization: Normalization, fit: str) -> Pixels:
        """For a library that pads after normalising, with zeros."""
        return cls(normalization, fit, tuple(round(float(level)) for level in normalization.means))


def head_source(model: ir.Model, decoder: dict[str, Any], *, pixels: Pixels, **described: Any) -> Source:
    """`decoder` holds values of the graph where a manifest names outputs. The rest is as for `cut_source`."""
    size = input_size(model, pixels.normalization)
    model.graph.sort()
    infer_shapes(model)
    names: dict[ir.Value, str] = {}
    for level in [*decoder.get("levels", ()), decoder]:
        suffix = "" if level is decoder else f"_{size[0] // shape_of(level['scores'])[2]}"
        for role in filter(level.__contains__, MAP_ROLES):
            map_outputs({role: level[role]}, partial(_name_output, names, role + suffix))
    outputs, decoder = {name: value for value, name in names.items()}, map_outputs(decoder, names.__getitem__)
    source = cut_source(
        model, outputs, decoder, channels_last="levels" in decoder, pixels=pixels, **described
    )
    return _with_logits(source)


def cut_source(
    model: ir.Model,
    outputs: Mapping[str, ir.Value],
    decoder: dict[str, Any],
    *,
    channels_last: bool,
    pixels: Pixels,
    labels: Sequence[str],
    thresholds: Thresholds,
    reference: Reference,
    origin: dict[str, Any],
    variant: tuple[str, ...] = (),
) -> Source:
    """The graph is cut at `outputs`, which `decoder` names, and made to take a camera's bytes."""
    preprocess = Preprocess(*input_size(model, pixels.normalization), pixels.fit, pixels.pad_value)
    cut_at(model, outputs, channels_last)
    plain_operators(model)
    fold_focus(model)
    take_camera_bytes(model, pixels.normalization)
    manifest = Manifest((), preprocess, decoder, tuple(labels), thresholds, origin=origin)
    return Source(model, manifest, reference, variant=variant)


def input_size(model: ir.Model, normalization: Normalization) -> Size:
    _, first, second, third = shape_of(model.graph.inputs[0])
    return (second, third) if normalization.layout == "nchw" else (first, second)


def runner(model: ir.Model, values: Iterable[ir.Value]) -> Callable[[np.ndarray], list[np.ndarray]]:
    """Computes these values with the graph as it is now, before it is cut."""
    run, image = GraphRunner(model, map(name_of, values)), name_of(model.graph.inputs[0])
    return lambda tensor: list(run({image: tensor}).values())


def grid_stride(size: Size, grid: ir.Value) -> list[float]:
    """In x and y, for an NCHW map that covers the input."""
    return [size[1] / shape_of(grid)[3], size[0] / shape_of(grid)[2]]


def unpacked(packed: ir.Value, anchor_count: int) -> dict[str, ir.Value]:
    """YOLO's layout of box, objectness and classes for each anchor, as three maps with a grid each."""
    channels = np.arange(shape_of(packed)[1]).reshape(anchor_count, -1)
    parts = {"boxes": channels[:, :4], "objectness": channels[:, 4], "scores": channels[:, 5:]}
    return {role: take_channels(packed, chosen.ravel(), role) for role, chosen in parts.items()}


def numbered_labels(count: int) -> list[str]:
    """For a file with no class names, until --labels gives them."""
    return [str(class_id) for class_id in range(count)]


def _name_output(outputs: dict[ir.Value, str], name: str, value: ir.Value) -> None:
    while name in outputs.values():
        name += "_"
    outputs.setdefault(value, name)


def _with_logits(source: Source) -> Source:
    decoder = source.manifest.decoder
    levels, activation = decoder.get("levels", []), decoder.get("activation", "sigmoid")
    present = {level["objectness"] for level in levels if "objectness" in level and activation != "linear"}
    scores = {level["scores"] for level in levels if activation == "sigmoid"}
    # Under a power below 1, the factors of a score that matters lie far below the usual range of logits.
    logits = present | scores if decoder.get("power", 1) >= 1 else set()
    # FCOS's second factor says how central a cell is, not whether an object is there.
    presence = present if present and decoder["kind"] == "anchors" else scores
    return replace(source, logits=frozenset(logits), presence=frozenset(presence))
