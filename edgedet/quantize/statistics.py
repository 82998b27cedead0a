"""One streaming pass over the calibration inputs. What it keeps does not grow with their number."""

from __future__ import annotations

from functools import partial
from typing import Collection, Iterable, Mapping

import numpy as np
import onnx_ir as ir

from edgedet.graph import GraphRunner, activations, name_of, producer
from edgedet.quantize.activations import GATES
from edgedet.quantize.distributions import Distributions, at, strong_cells
from edgedet.quantize.layers import int8_nodes, is_layer
from edgedet.quantize.moments import Moments, Patches, Sites
from edgedet.quantize.spots import choose_spots

_ITEMS_A_BATCH = 8


def collect_statistics(
    model: ir.Model, inputs: Iterable[Mapping[str, np.ndarray]], presence: Collection[str], attends: bool
) -> tuple[Distributions, dict[Patches, Moments]]:
    quantized = int8_nodes(model.graph)
    distributions = Distributions(
        value
        for node in model.graph
        if name_of(node) in quantized
        for value in (*activations(node), *node.outputs)
        if value.dtype == ir.DataType.FLOAT and not producer(value, "Softplus", *GATES)
    )
    read = dict.fromkeys(Patches.of(node) for node in model.graph if is_layer(node))
    moments = {patches: Moments(patches) for patches in read}
    run = GraphRunner(
        model, sorted({*distributions.watched, *presence, *(patches.tensor for patches in read)})
    )
    for seed, feed in enumerate(inputs):
        tensors = run(feed)
        scores, random = [tensors[name] for name in sorted(presence)], np.random.default_rng(seed)
        spots = None if attends else choose_spots(scores, random)
        distributions.add(
            {name: _as_one_map(tensors[name]) for name in distributions.watched},
            partial(strong_cells, random) if spots is None else at(spots),
        )
        sites = Sites(seed, spots)
        for patches in read:
            batch = tensors[patches.tensor]
            for item in batch[:: -(-len(batch) // _ITEMS_A_BATCH)]:
                moments[patches].add(item[None], sites)
        del tensors  # Or two inputs' worth would be held during the next run.
    return distributions, moments


def _as_one_map(tensor: np.ndarray) -> np.ndarray:
    """A batch of regions' maps, one below the other."""
    if tensor.ndim != 4 or len(tensor) == 1:
        return tensor
    return tensor.swapaxes(0, 1).reshape(1, tensor.shape[1], -1, tensor.shape[3])
