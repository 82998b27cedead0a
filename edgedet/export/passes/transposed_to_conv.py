"""Write an upsampling transposed convolution as a plain one, which runs in INT8, and a shuffle of its cells."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from edgedet.graph import (
    TO_NCHW,
    TO_NHWC,
    activations,
    add_node,
    attribute,
    bias_of,
    constant,
    name_of,
    only_consumer,
    shape_of,
    tidy,
)


def transposed_to_conv(model: ir.Model) -> None:
    """Where the kernel equals the stride, each input cell alone makes its block of output cells.

    Kernels that overlap are left alone.
    """
    graph = model.graph
    for node in list(filter(_fills_blocks, graph)):
        name, weights, result = name_of(node), constant(node, 1), node.outputs[0]
        inputs, channels, tall, wide = weights.shape
        batch, _, height, width = shape_of(node.inputs[0])
        kernel = weights.transpose(2, 3, 1, 0).reshape(-1, inputs, 1, 1)
        made = add_node(
            graph, "Conv", [node.inputs[0], kernel, np.tile(bias_of(node), tall * wide)], f"{name}/Conv"
        )
        if relu := only_consumer(result, "Relu"):
            made, result = add_node(graph, "Relu", [made], f"{name}/relu"), relu.outputs[0]
        cells = add_node(graph, "Transpose", [made], f"{name}/cells", perm=TO_NHWC)
        blocks_shape = np.array([batch * height, width, tall, wide * channels])
        blocks = add_node(graph, "Reshape", [cells, blocks_shape], f"{name}/blocks")
        lines = add_node(graph, "Transpose", [blocks], f"{name}/lines", perm=(0, 2, 1, 3))
        map_shape = np.array([batch, height * tall, width * wide, channels])
        joined = add_node(graph, "Reshape", [lines, map_shape], f"{name}/map")
        planes = add_node(graph, "Transpose", [joined], f"{name}/planes", perm=TO_NCHW)
        result.replace_all_uses_with(planes, replace_graph_outputs=True)
    tidy(model)


def _fills_blocks(node: ir.Node) -> bool:
    if node.op_type != "ConvTranspose" or len(activations(node)) > 1 or attribute(node, "group", 1) > 1:
        return False
    kernel, before, after = (
        shape_of(value)[2:] for value in (node.inputs[1], node.inputs[0], node.outputs[0])
    )
    plain = not any(attribute(node, "pads", ())) and max(attribute(node, "dilations", [1])) == 1
    tiles = kernel == tuple(attribute(node, "strides", ())) and np.array_equal(
        np.multiply(before, kernel), after
    )
    return len(kernel) == 2 and plain and tiles
