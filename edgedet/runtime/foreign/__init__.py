"""Files that other tools exported: translate what they say, or what lies beside them, into a manifest."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from edgedet.errors import ModelError
from edgedet.runtime.decoders import build_decoder
from edgedet.runtime.description import Description, wrong_description
from edgedet.runtime.engines import Engine
from edgedet.runtime.engines.refusal import explained_refusal
from edgedet.runtime.foreign import ssd, ultralytics
from edgedet.runtime.manifest import MAX_INPUT_SIDE, Manifest, Stage


def translate(path: Path, engine: Engine) -> Manifest:
    """A description beside the file wins over what the file says."""
    declared, sidecar = engine.signature(), path.with_suffix(".toml")
    if len(declared.inputs) != 1 or len(declared.inputs[0].shape) != 4 or declared.inputs[0].shape[0] > 1:
        shapes = [list(tensor.shape) for tensor in declared.inputs]
        raise ModelError(f"it takes {shapes}, not one image. Export it with one input and a batch of 1.")
    layout = "nhwc" if declared.inputs[0].shape[3] == 3 else "nchw"
    try:
        notes = ultralytics.read_notes(path, engine.metadata)
    except ModelError:
        if not sidecar.is_file():
            raise
        notes = None
    is_ssd = ssd.has_post_process(path, declared)
    if sidecar.is_file():
        tool, description = sidecar.name, Description.read(sidecar)
        stage = _fixed_stage(engine, layout, description.size)
    elif notes:
        stage = _fixed_stage(engine, layout, notes.size)
        tool, description = notes.tool, ultralytics.describe(notes, stage, path.suffix.lower() == ".tflite")
    elif is_ssd:
        stage = _fixed_stage(engine, layout, None)
        tool, description = "TensorFlow Object Detection", ssd.describe(path, engine.metadata, stage)
    else:
        raise ModelError(
            "it has no edgedet manifest, and does not say how to feed and decode it. Make a file that does with "
            f"`edgedet export`, or describe this one in '{sidecar}' (see docs/models.md)."
        )
    if is_ssd and not description.decoder:
        description = ssd.with_decoder(description, stage)
    image = stage.inputs[0]
    integers = image.dtype in ("int8", "uint8") and image.scale != 1
    manifest = Manifest(
        stages=(stage,),
        preprocess=description.preprocess(_image_size(image.shape, layout)),
        decoder=description.decoder_for([output.name for output in stage.outputs]),
        labels=description.labels,
        thresholds=description.thresholds,
        precision="int8" if integers else notes.precision if notes else "unknown",
        origin={"model": path.name, "framework": tool},
        normalization=replace(description.normalization, layout=layout, truncate=bool(notes)),
    )
    build_decoder(manifest, blame=wrong_description)
    return manifest


def _image_size(shape: tuple[int, ...], layout: str) -> tuple[int, int]:
    return (shape[1], shape[2]) if layout == "nhwc" else (shape[2], shape[3])


def _fixed_stage(engine: Engine, layout: str, stated: tuple[int, int] | None) -> Stage:
    """The signature with every side known. Outputs that the file leaves open are measured by one run."""
    declared = engine.signature()
    (image,) = declared.inputs
    size = _image_size(image.shape, layout)
    if min(size) < 1:
        if not stated:
            raise ModelError(
                "its input has no fixed size. Give `size` in a description (see docs/models.md)."
            )
        size = stated
    if image.shape[3 if layout == "nhwc" else 1] != 3 or not 0 < min(size) <= max(size) <= MAX_INPUT_SIDE:
        raise ModelError(
            f"its input {list(image.shape)} is no colour image of up to {MAX_INPUT_SIDE} pixels a side. "
            "Export a model that takes one."
        )
    image = replace(image, shape=(1, *size, 3) if layout == "nhwc" else (1, 3, *size))
    outputs = declared.outputs
    if any(min(output.shape, default=-1) < 0 for output in outputs):
        with explained_refusal(engine.name):
            arrays = engine.run({image.name: np.zeros(image.shape, image.dtype)})
        outputs = tuple(replace(output, shape=arrays[output.name].shape) for output in outputs)
    return Stage(declared.name, (image,), outputs)
