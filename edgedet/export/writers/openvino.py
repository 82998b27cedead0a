"""OpenVINO IR files, through OpenVINO's own ONNX reader."""

from __future__ import annotations

import io
from pathlib import Path

import onnx_ir as ir

from edgedet.devices import EngineProfile
from edgedet.errors import ModelError
from edgedet.export.writers.base import Converted, describe_stage
from edgedet.export.writers.qdq import with_quantizers
from edgedet.extras import require
from edgedet.graph import gated_product, name_of, only_consumer, producer
from edgedet.quantize.layers import CLAMPS, MOVES
from edgedet.quantize.plan import Plan
from edgedet.runtime.manifest import METADATA_KEY

ov = require("openvino", "export")

SUFFIXES = (".xml", ".bin")


def convert(
    model: ir.Model, precision: str, plan: Plan | None, engine: EngineProfile | None = None
) -> Converted:
    if plan:
        model = with_quantizers(model, plan, unrounded=_needless_quantizers(model, plan), integer_bias=False)
    try:
        converted = ov.Core().read_model(io.BytesIO(ir.to_proto(model).SerializeToString()))
    except RuntimeError as error:
        reasons = [line.strip("- ") for line in str(error).splitlines() if line.startswith("--")]
        raise ModelError(
            f"OpenVINO cannot convert the graph: {'; '.join(reasons) or error}. Export another format."
        ) from error
    for output, value in zip(converted.outputs, model.graph.outputs):
        output.set_names({name_of(value)})

    def save(path: Path, manifest: str) -> None:
        converted.set_rt_info(manifest, METADATA_KEY)
        try:
            ov.save_model(converted, path, compress_to_fp16=precision == "fp16")
            # A failure to write a file's last bytes is not reported.
            ov.Core().read_model(path)
        except RuntimeError as error:
            raise OSError("OpenVINO could not write the whole file") from error

    return Converted(describe_stage(model, plan), save)


def _needless_quantizers(model: ir.Model, plan: Plan) -> set[str]:
    """Tensors where a quantizer would break one of OpenVINO's fused kernels, or round what is already rounded."""
    needless: set[ir.Value | None] = set()
    for node in model.graph:
        value = node.outputs[0]
        if product := gated_product(value):
            needless.update(product.inputs)
        elif only_consumer(value, "LeakyRelu", *CLAMPS):
            needless.add(value)
        if node.op_type in MOVES and name_of(node) in plan.nodes:
            if not value.is_graph_output():
                needless.update(node.outputs)
            elif producer(node.inputs[0], "Conv") and only_consumer(node.inputs[0], "Transpose"):
                # Quantized after its transposition, an output is written in place.
                needless.add(node.inputs[0])
    return set(map(name_of, needless))
