"""Give a tensor's channels like ranges, so that its one grid serves them all (after Nagel et al. 2019).

A ReLU commutes with a positive factor, so a channel can be scaled in the layer that makes it and scaled back in
those that read it. Depthwise networks need this: their channels' ranges lie orders of magnitude apart.
"""

from __future__ import annotations

from typing import Iterable, Mapping

import numpy as np
import onnx_ir as ir

from edgedet.graph import (
    GraphRunner,
    activations,
    attribute,
    axis_of,
    bias_of,
    channel_shuffle,
    constant,
    name_of,
    only_consumer,
    set_constant,
    shape_of,
    tidy,
)
from edgedet.quantize.layers import is_layer

_RECTIFIERS = ("Relu", "LeakyRelu")
_CHANNELWISE = (*_RECTIFIERS, "MaxPool", "AveragePool", "GlobalAveragePool", "Resize")
# A channel that was quiet on the calibration images may not be so on others.
_MIN_SHARE = 0.02
# Below 1, since a channel's extremes overstate its usual range. Chosen on images kept out of all reports.
_STRENGTH = 0.4
_NEGATIVE_WEIGHT = 0.5


def equalize(model: ir.Model, inputs: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Keeps what the graph computes. A graph without rectifiers has too few such channels, and is left alone."""
    if not any(node.op_type in _RECTIFIERS for node in model.graph):
        return
    channels = _Channels(model.graph).free()
    made = [
        value
        for value in channels
        if (node := value.producer()) and (is_layer(node) or node.op_type == "Add")
    ]
    if not made:
        return
    reach = np.zeros(max(ids.max() for ids in channels.values()) + 1, np.float32)
    run = GraphRunner(model, map(name_of, made))
    for feed in inputs:
        for value, tensor in zip(made, run(feed).values()):
            planes = tensor.reshape(tensor.shape[1], -1)
            np.maximum.at(
                reach,
                channels[value],
                np.maximum(planes.max(axis=1), -planes.min(axis=1) * _negative_weight(value)),
            )
    widest = np.zeros_like(reach)
    for value in made:
        np.maximum.at(widest, channels[value], reach[channels[value]].max())
    factors = np.where(widest > 0, np.maximum(reach, _MIN_SHARE * widest), 1) ** np.float32(_STRENGTH)
    for layer in filter(is_layer, model.graph):
        before, after = (
            factors[channels[value]] if value in channels else None
            for value in (layer.inputs[0], layer.outputs[0])
        )
        rescale(layer, before, after)
    tidy(model)


def _negative_weight(value: ir.Value) -> float:
    """How much of a tensor's grid its negative values deserve."""
    rectifier = only_consumer(value, *_RECTIFIERS)
    return 1 if rectifier is None else _NEGATIVE_WEIGHT * (rectifier.op_type == "LeakyRelu")


def rescale(layer: ir.Node, before: np.ndarray | None, after: np.ndarray | None) -> None:
    """The layer's input has been divided by `before`; divide its output by `after`."""
    weights = constant(layer, 1)
    if before is not None:
        by_group = before.reshape(attribute(layer, "group", 1), -1)
        weights = weights * by_group.repeat(len(weights) // len(by_group), axis=0)[:, :, None, None]
    if after is not None:
        weights = weights / after[:, None, None, None]
        set_constant(layer, 2, bias_of(layer) / after)
    set_constant(layer, 1, weights)


class _Channels:
    """Follows each channel that a layer makes through the operators that commute with a factor."""

    def __init__(self, graph: ir.Graph):
        self._ids: dict[ir.Value, np.ndarray] = {}
        self._same = np.zeros(0, np.intp)
        """For each id, the one that stands for all that are added to it."""
        self._fixed = list(graph.outputs)
        for node in graph:
            if is_layer(node):
                fresh = len(self._same) + np.arange(shape_of(node.outputs[0])[1])
                self._ids[node.outputs[0]], self._same = fresh, np.concatenate([self._same, fresh])
            elif not (all(value in self._ids for value in activations(node)) and self._follow(node)):
                self._fixed += activations(node)

    def free(self) -> dict[ir.Value, np.ndarray]:
        """The ids of the tensors that may be rescaled: those that share no channel with one that may not."""
        free = {value: self._same[ids] for value, ids in self._ids.items()}
        stuck = np.zeros(len(self._same), bool)
        blocked = [value for value in dict.fromkeys(self._fixed) if value in free]
        while blocked:
            for value in blocked:
                stuck[free.pop(value)] = True
            blocked = [value for value, ids in free.items() if stuck[ids].any()]
        return free

    def _follow(self, node: ir.Node) -> bool:
        sources, result = activations(node), node.outputs[0]
        parts = [self._ids[value] for value in sources]
        computed = len(sources) == len(node.inputs)
        if not parts:
            return False
        if shuffle := channel_shuffle(node):
            groups, shuffled = shuffle
            self._ids[shuffled] = parts[0].reshape(groups, -1).T.ravel()
        elif node.op_type in _CHANNELWISE and shape_of(result)[1] == len(parts[0]):
            self._ids[result] = parts[0]
        elif node.op_type == "Add" and computed and len(parts[0]) == len(parts[1]):
            for first, second in zip(*parts):
                self._same[self._same == self._same[second]] = self._same[first]
            self._ids[result] = parts[0]
        elif node.op_type == "Concat" and computed and axis_of(node) == 1:
            self._ids[result] = np.concatenate(parts)
        elif node.op_type == "Split" and axis_of(node) == 1:
            ends = np.cumsum([shape_of(part)[1] for part in node.outputs])[:-1]
            self._ids.update(zip(node.outputs, np.split(parts[0], ends)))
        elif node.op_type == "Slice" and len(parts) == 1 and list(constant(node, 3, ())) == [1]:
            self._ids[result] = parts[0][slice(*(int(constant(node, index, [1])[0]) for index in (1, 2, 4)))]
        else:
            return False
        return True
