"""Equalise the channels that a SiLU hands to a depthwise layer, which amplifies the rounding of narrow ones.

A SiLU does not commute with a factor, but `x / f * sigmoid(x)` is its result divided by `f`. So the layer before
makes `x / f`, and a cheap depthwise layer of its own gives the gate `x` back.
"""

from __future__ import annotations

from typing import Iterable, Mapping

import numpy as np
import onnx_ir as ir

from edgedet.graph import GraphRunner, add_node, attribute, name_of, only_consumer, producer, silu_after, tidy
from edgedet.quantize.cost import shallow_tensors
from edgedet.quantize.equalize import rescale
from edgedet.quantize.layers import is_layer

# With fewer depthwise layers than this, INT8 loses too little to pay for the added ones.
_MIN_DEPTHWISE_SHARE = 0.2
# The widest channel over the lower quartile.
_MIN_SPREAD = 2.5
# Below this the gate is shut, and the value that it multiplies may be clipped.
_SHUT = -6
# Near the pixels, a few sharp edges reach twice as far as all else, and lose little by clipping.
_CLIPPED_SHARE, _SAMPLE_STEP = 0.005, 7
# Of the widest channel's reach: a quieter one may not be so on other images.
_MIN_SHARE = 0.005


def equalize_gates(model: ir.Model, inputs: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Keeps what the graph computes. Afterwards, all that matters of `x / f` lies between -1 and 1."""
    layers = list(filter(is_layer, model.graph))
    if sum(map(_is_depthwise, layers)) < _MIN_DEPTHWISE_SHARE * len(layers):
        return
    readers = {
        layer: product.outputs[0].consumers()
        for layer in layers
        if (product := silu_after(layer.outputs[0])) and not product.outputs[0].is_graph_output()
    }
    reach = {layer: np.zeros(1, np.float32) for layer in readers if all(map(_is_depthwise, readers[layer]))}
    if not reach:
        return
    run = GraphRunner(model, [name_of(layer.outputs[0]) for layer in reach])
    shallow = shallow_tensors(model.graph)
    for feed in inputs:
        for layer, tensor in zip(reach, run(feed).values()):
            planes = tensor.reshape(tensor.shape[1], -1)
            if layer.outputs[0] in shallow:
                planes = np.quantile(
                    planes[:, ::_SAMPLE_STEP], [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE], axis=1
                ).T
            reach[layer] = np.maximum(
                reach[layer], np.maximum(planes.max(axis=1), -planes.min(axis=1).clip(_SHUT))
            ).astype(np.float32)
    for layer, widths in reach.items():
        if widths.max() > _MIN_SPREAD * np.percentile(widths, 25):
            factors, scaled = np.maximum(widths, _MIN_SHARE * widths.max()), layer.outputs[0]
            (gate,) = (node for node in scaled.consumers() if node.op_type == "Sigmoid")
            parts = [scaled, factors.reshape(-1, 1, 1, 1)]
            gate.replace_input_with(
                0, add_node(model.graph, "Conv", parts, f"{name_of(layer)}/gate", group=len(factors))
            )
            rescale(layer, None, factors)
            for reader in readers[layer]:
                rescale(reader, factors, None)
    tidy(model)


def has_rescaled_gate(value: ir.Value) -> bool:
    """Whether `value` is such an `x / f`."""
    return any(
        (gate := only_consumer(node.outputs[0], "Sigmoid"))
        and only_consumer(gate.outputs[0], "Mul") in value.consumers()
        and name_of(node) == f"{name_of(producer(value, 'Conv') or node)}/gate"
        for node in value.consumers()
    )


def _is_depthwise(node: ir.Node) -> bool:
    return is_layer(node) and attribute(node, "group", 1) > 1
