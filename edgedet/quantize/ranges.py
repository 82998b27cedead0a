"""Choose each tensor's grid by the error that it causes after the activation that follows."""

from __future__ import annotations

from functools import partial
from typing import Callable, Collection, Sequence

import numpy as np
import onnx_ir as ir

from edgedet.graph import activations, attribute, name_of, only_consumer, producer
from edgedet.quantize.activations import GATES, Gated, gated_after
from edgedet.quantize.cost import Cost, Costs
from edgedet.quantize.distributions import COPIES, Distributions
from edgedet.quantize.equalize_gates import has_rescaled_gate
from edgedet.quantize.grid import PIXELS, UNIT, Grid
from edgedet.quantize.layers import CLAMPS, MOVES, reads_pixels
from edgedet.runtime.decoders.base import sigmoid

# SiLU and its kin are within 0.003 of zero below this.
_GATED_FLOOR = -8.0
# Scores from 0.0003 to at least 0.98, so that objects surer than any in the calibration images still rank.
_LOGIT_RANGE = (-8.0, 4.0)
_SHRINK = 0.93 ** np.arange(24)
# XNNPACK refuses an addition whose scales are 1024 times apart one way, or 256 the other.
_MAX_ADD_RATIO = 200


def choose_grids(
    graph: ir.Graph,
    nodes: Collection[str],
    seen: Distributions,
    logits: Collection[str],
    symmetric: bool = False,
) -> dict[str, Grid]:
    """A grid for every float tensor that one of `nodes` reads or writes."""
    quantized = [node for node in graph if name_of(node) in nodes]
    group_of = _sharing_groups(quantized)
    groups = list(dict.fromkeys(group_of.values()))
    cost_of = Costs(graph, seen, logits)
    if symmetric:
        # An engine that wants these rounds nothing inside an activation, so there is nothing to align.
        grids = {group: _centred_grid(group, nodes, cost_of) for group in groups}
        return {name_of(value): grids[group] for value, group in group_of.items()}
    grids = {group: _group_grid(group, nodes, cost_of, logits) for group in groups}
    for value, group in group_of.items():
        gated, leaky = gated_after(value), only_consumer(value, "LeakyRelu")
        activation = gated.product if gated else leaky
        if activation and len(group) == 1 and name_of(activation) in nodes:
            after = group_of[activation.outputs[0]]
            align = (
                partial(_aligned, gated)
                if gated
                else partial(_aligned_leaky, attribute(activation, "alpha", 0.01))
            )
            # What is clipped before the activation is lost to a pool after it too.
            cost = cost_of([value, *(member for member in after if producer(member, "MaxPool"))])
            grids[group], grids[after] = align(cost, grids[group], grids[after], shared=len(after) > 1)
    for node in quantized:
        if node.op_type == "Add":
            added = [group_of[value] for value in (*activations(node), *node.outputs)]
            smallest = max(grids[group].scale for group in added) / _MAX_ADD_RATIO
            for group in added:
                grids[group] = Grid(
                    float(np.float32(max(grids[group].scale, smallest))), grids[group].zero_point
                )
    return {name_of(value): grids[group] for value, group in group_of.items()}


def _sharing_groups(nodes: Sequence[ir.Node]) -> dict[ir.Value, tuple[ir.Value, ...]]:
    group_of: dict[ir.Value, tuple[ir.Value, ...]] = {}
    for node in nodes:
        values = [value for value in (*activations(node), *node.outputs) if value.dtype == ir.DataType.FLOAT]
        for value in values:
            group_of.setdefault(value, (value,))
        if node.op_type in MOVES | CLAMPS:
            merged = tuple(dict.fromkeys(member for value in values for member in group_of[value]))
            group_of.update(dict.fromkeys(merged, merged))
    return group_of


def _group_grid(
    group: Sequence[ir.Value],
    nodes: Collection[str],
    cost_of: Costs,
    logits: Collection[str],
) -> Grid:
    if fixed := _fixed_grid(group, nodes):
        return fixed
    originals = _originals(group, nodes)
    cost = cost_of(originals)
    low, high = float(cost.values.min()), float(cost.values.max())
    if any(name_of(value) in logits for value in group):
        return Grid.covering(_LOGIT_RANGE[0], max(high, _LOGIT_RANGE[1]))
    if any(value.is_graph_output() or only_consumer(value, "Identity") for value in group):
        # Nothing follows that could make up for a clipped box.
        return Grid.covering(low, high)
    if any(map(has_rescaled_gate, group)):
        return Grid.covering(max(low, -1), min(high, 1))
    if all(only_consumer(value, "Sigmoid") for value in originals):
        return _least_error(cost, max(low, _GATED_FLOOR), min(high, -_GATED_FLOOR), sigmoid)
    gated = [gated_after(value) for value in originals]
    if gated[0] and all(gated):
        return _least_error(cost, max(low, _GATED_FLOOR), high, gated[0].exact)
    return _least_error(cost, low, high, np.asarray)


def _centred_grid(group: Sequence[ir.Value], nodes: Collection[str], cost_of: Costs) -> Grid:
    if fixed := _fixed_grid(group, nodes):
        return Grid.centred(0, fixed.high)
    cost = cost_of(_originals(group, nodes))
    grids = (Grid.centred(0, high) for high in np.abs(cost.values).max() * _SHRINK)
    return min(grids, key=lambda grid: cost(grid.snap(cost.values), cost.values))


def _fixed_grid(group: Sequence[ir.Value], nodes: Collection[str]) -> Grid | None:
    if any(map(reads_pixels, _makers(group, nodes))):
        return PIXELS
    return UNIT if any(producer(value, "Softplus", *GATES) for value in group) else None


def _makers(group: Sequence[ir.Value], nodes: Collection[str]) -> list[ir.Node]:
    return [node for value in group if (node := value.producer()) and name_of(node) in nodes]


def _originals(group: Sequence[ir.Value], nodes: Collection[str]) -> list[ir.Value]:
    """A copied tensor repeats values that are already counted, and a clamp's input is seen through its output."""
    makers = _makers(group, nodes)
    return [
        value
        for value in group
        if producer(value, *COPIES) not in makers and not only_consumer(value, *CLAMPS)
    ] or list(group)


def _least_error(cost: Cost, low: float, high: float, activation: Callable[[np.ndarray], np.ndarray]) -> Grid:
    exact = activation(cost.values)

    def error(low: float, high: float) -> float:
        return cost(activation(Grid.covering(low, high).snap(cost.values)), exact)

    high = min(high * _SHRINK, key=lambda shrunk: error(low, shrunk))
    low = min(low * _SHRINK, key=lambda shrunk: error(shrunk, high))
    return Grid.covering(low, high)


def _aligned(gated: Gated, cost: Cost, before: Grid, after: Grid, shared: bool) -> tuple[Grid, Grid]:
    """SiLU passes large values through, so with equal steps on both its sides they are rounded only once."""
    exact, gain = gated.exact(cost.values), UNIT.high
    steps = [(after.scale / gain / parts, after) for parts in (1, 2)]
    if not shared:
        steps += [
            (step, Grid.from_low(gated.minimum, step * gain)) for step in before.scale * 1.15 * _SHRINK[:9]
        ]
    pairs = [
        (Grid.from_low(low, step), grid) for step, grid in steps for low in (-3, -3.5, -4, -4.5, -5, -6, -7)
    ]

    def error(pair: tuple[Grid, Grid]) -> float:
        return cost(pair[1].snap(gated.in_int8(pair[0].snap(cost.values))), exact)

    return min([(before, after), *pairs], key=error)


def _aligned_leaky(slope: float, cost: Cost, before: Grid, after: Grid, shared: bool) -> tuple[Grid, Grid]:
    """The same for a leaky ReLU, before which negative values deserve less of the grid than their size claims."""

    def leaky(values: np.ndarray) -> np.ndarray:
        return np.where(values < 0, slope * values, values)

    exact, pairs = leaky(cost.values), [(before, after)]
    for low in min(float(cost.values.min()), 0) * _SHRINK[::2] ** 1.5:
        pairs += [(Grid.from_low(low, after.scale * parts), after) for parts in (1, 2, 3)]
        for high in () if shared else after.high * 1.15 * _SHRINK[:6:2]:
            wide = Grid.covering(low, high)
            pairs += [
                (wide, after),
                *((wide, Grid.from_low(slope * low, wide.scale / parts)) for parts in (1, 2)),
            ]
    return min(pairs, key=lambda pair: cost(pair[1].snap(leaky(pair[0].snap(cost.values))), exact))
