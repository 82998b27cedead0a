"""Both equalisations keep the float function, and make INT8 follow it more closely."""

import numpy as np
import pytest

from edgedet.export.writers.qdq import with_quantizers
from edgedet.graph import GraphRunner, constant, name_of, set_constant
from edgedet.quantize.equalize import equalize
from edgedet.quantize.equalize_gates import equalize_gates
from edgedet.quantize.plan import Quantizer
from tests.graphs import Net, relative_error


def uneven(net, x, inputs, outputs, **attributes):
    """A layer whose channels lie up to 30 times apart, and those factors."""
    result = net.conv(x, inputs, outputs, **attributes)
    layer, factors = result.producer(), net.random.permutation(np.geomspace(1, 30, outputs, dtype=np.float32))
    set_constant(layer, 1, constant(layer, 1) * factors[:, None, None, None])
    set_constant(layer, 2, constant(layer, 2) * factors)
    return result, factors


def depthwise_block(net, activation, **stem):
    """As after batch normalisation, the depthwise layer amplifies the narrow channels most."""
    wide, factors = uneven(net, net.stem(**stem), 8, 16, kernel=1)
    weights = net.weights(16, 1, 3, 3) / factors[:, None, None, None]
    return activation(net.Conv(activation(wide), weights, group=16, pads=[1] * 4))


def shuffled(net, x):
    apart = net.Transpose(net.Reshape(x, np.array([1, 2, 4, 12, 20])), perm=(0, 2, 1, 3, 4))
    return net.Reshape(apart, np.array([1, 8, 12, 20]))


# Each takes and gives 8 channels. The last three do not commute with a factor.
_STEPS = (
    lambda net, x: net.Relu(uneven(net, x, 8, 8, gain=0.1)[0]),
    lambda net, x: net.LeakyRelu(net.conv(x, 8, 8, group=8), alpha=0.1),
    lambda net, x: net.Relu(net.conv(x, 8, 8, group=2)),
    lambda net, x: net.Add(x, net.conv(x, 8, 8)),
    lambda net, x: net.MaxPool(x, kernel_shape=(3, 3), pads=[1] * 4),
    lambda net, x: net.Concat(*net.split(x, [3, 5])[::-1], axis=1),
    lambda net, x: net.Concat(net.Slice(x, *np.array([[1], [8], [1], [2]])), net.conv(x, 8, 4), axis=1),
    shuffled,
    lambda net, x: net.conv(net.silu(uneven(net, x, 8, 8, gain=0.1)[0]), 8, 8, group=8),
    lambda net, x: net.Clip(x, *(np.array(limit, np.float32) for limit in (0, 6))),
    lambda net, x: net.Add(x, net.weights(1, 8, 1, 1)),
)


@pytest.mark.parametrize("rewrite", [equalize, equalize_gates])
def test_random_graphs_compute_the_same(rewrite):
    rewritten = 0
    for seed in range(30):
        net = Net(seed=seed)
        maps = [net.Relu(net.stem())]
        for step in net.random.integers(len(_STEPS), size=8):
            maps.append(_STEPS[step](net, maps[-1]))
        model, unseen = net.finish(net.conv(maps[-1], 8, 4), maps[net.random.integers(9)]), net.feeds(1)[0]
        expected, weights = GraphRunner(model)(unseen), set(model.graph.initializers.values())
        rewrite(model, net.feeds(2))
        rewritten += weights != set(model.graph.initializers.values())
        for name, actual in GraphRunner(model)(unseen).items():
            assert np.allclose(actual, expected[name], atol=1e-4 * np.abs(actual).max()), seed
    assert rewritten >= 10


@pytest.mark.parametrize(
    ("rewrite", "activation", "stride"),
    [(equalize, "Relu", 1), (equalize_gates, "silu", 1), (equalize_gates, "silu", 8)],
)
def test_int8_of_a_depthwise_block_gets_closer(rewrite, activation, stride):
    net = Net(16 * stride, 16 * stride)
    model = net.finish(net.conv(depthwise_block(net, getattr(net, activation), strides=[stride] * 2), 16, 4))
    feeds, name = net.feeds(16), name_of(model.graph.outputs[0])

    def error():
        plan = Quantizer(model, feeds[1:]).plan()
        actual = GraphRunner(with_quantizers(model, plan, unrounded=[name]))(feeds[0])[name]
        return relative_error(actual, GraphRunner(model)(feeds[0])[name])

    before = error()
    rewrite(model, feeds[1:])
    assert error() < 0.75 * before
