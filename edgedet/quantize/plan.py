"""Calibrate once, then derive plans: what runs in INT8, on which grids, with which weights."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Collection, Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from edgedet.graph import bias_of, constant, name_of
from edgedet.progress import Progress, silent
from edgedet.quantize.grid import Grid
from edgedet.quantize.layers import int8_nodes, int8_share, is_layer
from edgedet.quantize.moments import Patches
from edgedet.quantize.ranges import choose_grids
from edgedet.quantize.statistics import collect_statistics
from edgedet.quantize.weights import RoundedLayer, round_layer

# x86 without VNNI sums pairs of products in 16 bits, which 8-bit weights overflow.
SAFE_WEIGHT_BITS = 7


@dataclass(frozen=True)
class Scheme:
    """What an engine asks of the integers."""

    weight_bits: int = SAFE_WEIGHT_BITS
    symmetric: bool = False


@dataclass(frozen=True)
class Plan:
    nodes: frozenset[str]
    """The nodes that run in INT8."""
    grids: dict[str, Grid]
    """For each tensor that they read or write."""
    layers: dict[str, RoundedLayer]
    float_layers: tuple[str, ...]
    int8_share: float
    """Of the multiply-accumulates."""
    scheme: Scheme = Scheme()
    later: Mapping[str, Plan] = field(default_factory=dict)
    """Of the later stages that run in INT8. `float_layers` and `int8_share` then speak for all stages."""

    def including(self, values: Sequence[ir.Value], like: ir.Value) -> Plan:
        """Extended to values that a rewrite has added, which are made in INT8 on the grid of `like`."""
        nodes = self.nodes.union(name_of(value.producer()) for value in values)
        grids = dict.fromkeys(map(name_of, values), self.grids[name_of(like)])
        return replace(self, nodes=nodes, grids={**self.grids, **grids})


class Quantizer:
    """`inputs` are feeds of the graph; `logits` names the outputs that are read only through a sigmoid.

    `presence` names the maps of logits that show where objects are; by default, `logits`.
    With `attends`, the cells that respond most stand in for them.
    Plans follow the first of `schemes`, and `using` gives the others.
    """

    def __init__(
        self,
        model: ir.Model,
        inputs: Iterable[Mapping[str, np.ndarray]],
        *,
        logits: Collection[str] = (),
        presence: Collection[str] | None = None,
        attends: bool = False,
        schemes: Sequence[Scheme] = (Scheme(),),
        progress: Progress = silent,
    ):
        self._graph, self._logits = model.graph, logits
        self._seen, moments = collect_statistics(
            model, inputs, logits if presence is None else presence, attends
        )
        self._layers, self._scheme = [node for node in model.graph if is_layer(node)], schemes[0]
        # For all schemes now, so that the moments, which are large, need not be kept.
        self._rounded = {
            (layer, bits): round_layer(
                constant(layer, 1), bias_of(layer), *moments[Patches.of(layer)].mean_and_covariance(), bits
            )
            for layer in progress(self._layers, "Rounding weights", len(self._layers))
            for bits in {scheme.weight_bits for scheme in schemes}
        }

    @property
    def layers(self) -> list[str]:
        return [name_of(layer) for layer in self._layers]

    def using(self, scheme: Scheme) -> Quantizer:
        other = copy(self)
        other._scheme = scheme
        return other

    def plan(self, keep_float: Collection[str] = ()) -> Plan:
        nodes = int8_nodes(self._graph, keep_float)
        grids = choose_grids(self._graph, nodes, self._seen, self._logits, self._scheme.symmetric)
        layers = {
            name_of(layer): rounded.with_room_for_bias(grids[name_of(layer.inputs[0])].scale)
            for (layer, bits), rounded in self._rounded.items()
            if name_of(layer) in nodes and bits == self._scheme.weight_bits
        }
        in_float = tuple(name for name in self.layers if name not in layers)
        return Plan(nodes, grids, layers, in_float, int8_share((self._graph, nodes)), self._scheme)
