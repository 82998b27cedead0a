"""Which nodes run in INT8, and what share of the work they are."""

from __future__ import annotations

import math
from typing import Collection

import onnx_ir as ir

from edgedet.graph import (
    activations,
    attribute,
    constant,
    gated_product,
    is_constant,
    name_of,
    producer,
    shape_of,
)

# These only move or select values, so their inputs and outputs share one grid and no engine converts.
MOVES = frozenset({"Concat", "MaxPool", "Pad", "Reshape", "Resize", "Slice", "Split", "Transpose"})
CLAMPS = frozenset({"Relu", "Clip"})
_ARITHMETIC = frozenset({"Add", "Mul", "Sigmoid", "HardSigmoid", "LeakyRelu", "GlobalAveragePool"})


def is_layer(node: ir.Node) -> bool:
    """A node with learned weights that every engine can run in INT8."""
    return node.op_type == "Conv" and is_constant(node.inputs[1]) and len(shape_of(node.inputs[1])) == 4


def reads_pixels(node: ir.Node) -> bool:
    source = node.inputs[0] if node.op_type == "Cast" else None
    return source is not None and source.dtype == ir.DataType.UINT8


def is_pixels(value: ir.Value | None) -> bool:
    """The camera's bytes, perhaps turned or given a border."""
    while (move := producer(value, "Transpose", "Concat", "Reshape")) and len(activations(move)) == 1:
        (value,) = activations(move)
    cast = producer(value, "Cast")
    return cast is not None and reads_pixels(cast)


def int8_nodes(graph: ir.Graph, keep_float: Collection[str] = ()) -> frozenset[str]:
    """The layers but `keep_float`, and the cheap nodes that lie between them."""
    chosen: set[ir.Node | None] = set()
    for node in graph:
        fed = [value.producer() in chosen for value in activations(node)]
        follows_int8 = any(fed) if node.op_type in ("Add", "Concat") else all(fed)
        if is_layer(node):
            if name_of(node) not in keep_float:
                chosen.add(node)
        elif reads_pixels(node) or (follows_int8 and _has_int8_form(node)):
            chosen.add(node)
    # A cheap node that feeds only float ones would round their input for nothing.
    for node in reversed(graph):
        ends_graph = any(value.is_graph_output() for value in node.outputs)
        if not (is_layer(node) or ends_graph or chosen.intersection(node.successors())):
            chosen.discard(node)
    return frozenset(name_of(node) for node in chosen)


def multiply_accumulates(node: ir.Node) -> int:
    if node.op_type == "Conv":
        return math.prod(shape_of(node.outputs[0])) * math.prod(shape_of(node.inputs[1])[1:])
    if node.op_type == "ConvTranspose":
        return math.prod(shape_of(node.inputs[0])) * math.prod(shape_of(node.inputs[1])[1:])
    if node.op_type == "MatMul":
        return math.prod(shape_of(node.outputs[0])) * shape_of(node.inputs[0])[-1]
    return 0


def int8_share(*stages: tuple[ir.Graph, Collection[str]]) -> float:
    """Of one run of each graph, with these of its nodes in INT8."""
    work = [(multiply_accumulates(node), name_of(node) in nodes) for graph, nodes in stages for node in graph]
    return sum(count for count, in_int8 in work if in_int8) / max(sum(count for count, _ in work), 1)


def _has_int8_form(node: ir.Node) -> bool:
    if node.op_type == "Resize":
        return attribute(node, "mode", "nearest") in ("nearest", "linear")
    if node.op_type == "Pad":
        return attribute(node, "mode", "constant") == "constant" and not constant(node, 2, 0)
    if node.op_type in ("Softplus", "Tanh"):
        softplus = node if node.op_type == "Softplus" else producer(node.inputs[0], "Softplus")
        return softplus is not None and gated_product(activations(softplus)[0]) is not None
    if node.op_type == "Concat" and is_pixels(node.outputs[0]):
        return True
    if node.op_type == "Clip":
        return constant(node, 1) == 0 and constant(node, 2) == 6
    if node.op_type in _ARITHMETIC or node.op_type == "Concat":
        return not any(map(is_constant, node.inputs))
    return node.op_type in MOVES | CLAMPS
