"""What the errors of a grid cost. The constants were chosen on images kept out of all reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Collection, Sequence

import numpy as np
import onnx_ir as ir

from edgedet.graph import activations, attribute, name_of
from edgedet.quantize.distributions import Distributions, Histogram

# The power of an error. The lower it is, the sooner a grid clips rare peaks to give the other values finer steps.
# Near the pixels a peak is a sharp edge, and in a class branch it only saturates the sigmoid. Between them it is
# the evidence for an object, and clipping it loses the classes that the calibration images show least.
_SHALLOW_POWER, _CLASS_BRANCH_POWER, _POWER = 1.25, 1.5, 2.0
_SHALLOW_STRIDE = 4
# The next layer averages noise away, but adds up an error that all its inputs share.
_DRIFT_WEIGHT = 3


@dataclass(frozen=True)
class Cost:
    values: np.ndarray
    shares: np.ndarray
    power: float

    def __call__(self, approximate: np.ndarray, exact: np.ndarray) -> float:
        """Both are functions of `values`."""
        errors = approximate - exact
        drift = _DRIFT_WEIGHT * abs((errors * self.shares).sum())
        return float((np.abs(errors) ** self.power * self.shares).sum() + drift**self.power)


class Costs:
    def __init__(self, graph: ir.Graph, seen: Distributions, logits: Collection[str]):
        self._seen = seen
        self._powers = {
            **dict.fromkeys(_class_branches(graph, logits), _CLASS_BRANCH_POWER),
            **dict.fromkeys(shallow_tensors(graph), _SHALLOW_POWER),
        }

    def __call__(self, tensors: Sequence[ir.Value]) -> Cost:
        """For tensors that share a grid."""
        values, counts = Histogram.join(self._seen[value] for value in tensors)
        return Cost(values, counts / counts.sum(), max(self._powers.get(value, _POWER) for value in tensors))


def shallow_tensors(graph: ir.Graph) -> list[ir.Value]:
    """The tensors made from the camera's bytes with no coarse map on the way."""
    strides = {value: 1 for value in graph.inputs if value.dtype == ir.DataType.UINT8}
    for node in graph:
        if before := [strides[value] for value in activations(node) if value in strides]:
            strides.update(dict.fromkeys(node.outputs, max(before) * max(attribute(node, "strides", [1]))))
    return [value for value, stride in strides.items() if stride <= _SHALLOW_STRIDE]


def _class_branches(graph: ir.Graph, logits: Collection[str]) -> list[ir.Value]:
    """The tensors on which no output but `logits` depends."""
    needed = {value for value in graph.outputs if name_of(value) not in logits}
    for node in reversed(graph):
        if needed.intersection(node.outputs):
            needed.update(activations(node))
    return [value for node in graph for value in node.outputs if value not in needed]
