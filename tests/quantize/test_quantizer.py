import tracemalloc

import numpy as np
import pytest
import torch

from edgedet import EdgedetError
from edgedet.graph import GraphRunner
from edgedet.quantize.budget import fallbacks
from edgedet.quantize.distributions import Distributions
from edgedet.quantize.layers import int8_nodes
from edgedet.quantize.moments import Moments, Patches, Sites
from edgedet.quantize.plan import Quantizer
from edgedet.quantize.weights import round_layer
from tests.graphs import Net


def test_rounding_is_textbook_gptq_and_beats_rounding_to_nearest():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(150, 30)) @ random.normal(size=(30, 4000)) + random.normal(
        1, 0.5, (150, 4000)
    )
    inputs *= np.linspace(3, 1, 150)[:, None] / inputs.std(axis=1, keepdims=True)
    weights, covariance = random.normal(size=(8, 150)), np.cov(inputs, bias=True)
    layer = round_layer(weights, np.zeros(8), inputs.mean(axis=1)[None], covariance[None], bits=7)

    steps, expected = weights / layer.scales[:, None], np.zeros_like(weights)
    factor = np.linalg.cholesky(
        np.linalg.inv(covariance + 0.01 * covariance.diagonal().mean() * np.eye(150))
    ).T
    for column in range(150):
        expected[:, column] = np.rint(steps[:, column]).clip(-63, 63)
        steps -= np.outer((steps[:, column] - expected[:, column]) / factor[column, column], factor[column])
    assert np.array_equal(layer.weights, expected)

    error = (layer.weights * layer.scales[:, None] - weights) @ inputs + layer.bias[:, None]
    nearest = (np.rint(weights / layer.scales[:, None]) * layer.scales[:, None] - weights) @ inputs
    assert error.std() < 0.5 * nearest.std() and np.abs(error.mean(axis=1)).max() < 1e-6


def test_a_very_wide_layer_is_rounded_in_parts():
    net = Net(1, 1)
    conv = net.conv(net.conv(net.pixels, 3, 6000, kernel=1), 6000, 4, kernel=1)
    net.finish(conv)
    moments, weights = Moments(Patches.of(conv.producer())), net.weights(4, 6000, 1, 1)
    inputs = net.weights(6000, 20) @ net.weights(20, 100, gain=10) + 1
    for column in inputs.T:
        moments.add(column.reshape(1, -1, 1, 1), Sites(0))
    mean, covariance = moments.mean_and_covariance()
    layer = round_layer(weights, np.zeros(4), mean, covariance, bits=7)
    exact, scales = weights[..., 0, 0], layer.scales[:, None]
    error = (layer.weights[..., 0, 0] * scales - exact) @ inputs + layer.bias[:, None]
    assert covariance.shape == (3, 2000, 2000)
    assert (
        np.abs(error).mean() < 0.5 * ((np.rint(exact / scales) * scales - exact) @ inputs).std(axis=1).mean()
    )


def test_patches_are_those_of_torch_unfold():
    net = Net(9, 14)
    conv = net.conv(net.pixels, 3, 4, strides=(2, 1), pads=(2, 1, 2, 1), dilations=(2, 1))
    net.finish(conv)
    tensor, moments = net.weights(1, 3, 9, 14), Moments(Patches.of(conv.producer()))
    moments.add(tensor, Sites(0))
    patches = torch.nn.functional.unfold(torch.tensor(tensor), 3, (2, 1), (2, 1), (2, 1))[0].numpy()
    mean, covariance = moments.mean_and_covariance()
    assert np.allclose(mean[0], patches.mean(axis=1), atol=1e-6)
    assert np.allclose(covariance[0], np.cov(patches, bias=True), atol=1e-6)


def test_silu_inputs_and_logits_spend_no_codes_on_what_never_shows():
    net = Net()
    gated, plain = net.conv(net.stem(), 8, 8, gain=20), net.conv(net.stem(), 8, 8, gain=20)
    logits = net.conv(net.Concat(net.silu(gated), net.conv(plain, 8, 8), axis=1), 16, 4)
    model = net.finish(logits)
    grids = Quantizer(model, net.feeds(), logits=[model.graph.outputs[0].name]).plan().grids
    gated_low, plain_low, logit_low = (
        -grids[v.name].zero_point * grids[v.name].scale for v in (gated, plain, logits)
    )
    assert plain_low < -30 and -9 < gated_low < -2 and logit_low == pytest.approx(-8, abs=0.5)


def test_a_float_layer_takes_its_input_and_activation_with_it():
    net = Net()
    first = net.silu(net.stem())
    middle = net.conv(first, 8, 8)
    second = net.silu(middle)
    model = net.finish(net.conv(second, 8, 4))
    everything = {node.name for node in model.graph}
    assert int8_nodes(model.graph) == everything
    in_float = everything - int8_nodes(model.graph, [middle.producer().name])
    assert sorted(name.rstrip("0123456789") for name in in_float) == [
        "Conv",
        "Mul",
        "Mul",
        "Sigmoid",
        "Sigmoid",
    ]


def test_calibration_memory_does_not_grow_with_the_inputs():
    net = Net(48, 48)
    model = net.finish(net.conv(net.silu(net.stem(16)), 16, 16))

    def peak(count):
        tracemalloc.start()
        Quantizer(model, (net.feeds(1)[0] for _ in range(count)))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(70)  # Fills the bounded caches.
    assert peak(400) < 1.2 * peak(70)


def test_a_broken_model_is_named():
    net = Net()
    model = net.finish(net.Conv(net.stem(), np.full((2, 8, 1, 1), np.nan, np.float32)))
    with pytest.raises(EdgedetError, match="NaN"):
        Quantizer(model, net.feeds())


def test_fallbacks_start_with_the_fewest_layers_and_keep_the_floor():
    harm, cost = (
        {"fragile": 90, "cheap": 1, "large": 6, "other": 3},
        {"fragile": 5, "cheap": 0.01, "large": 9, "other": 9},
    )
    attempts = list(fallbacks(harm, cost, lambda layers: True))
    assert attempts[0] == ["fragile"] and {"fragile", "large", "other"} <= set(attempts[-1])
    limited = list(fallbacks(harm, cost, lambda layers: sum(cost[layer] for layer in layers) < 6))
    assert limited == [["fragile"], ["cheap", "fragile"]]


def spiky(net, x):
    """A map with heavy tails, as a detector's are."""
    return net.Mul(net.Mul(x, x), net.Mul(x, x))


def test_peaks_are_clipped_near_the_pixels_and_in_class_branches_but_not_between():
    def high(stride, in_class_branch):
        net = Net(8 * stride, 8 * stride)
        peaks = spiky(net, net.conv(net.pixels, 3, 8, kernel=1, gain=1 / 64, strides=[stride] * 2))
        model = net.finish(net.conv(peaks, 8, 4))
        pixels = np.random.default_rng(0).normal(128, 30, (200, 1, 8, 8, 3)).clip(0, 255).astype(np.uint8)
        feeds = ({"image": image.repeat(stride, 1).repeat(stride, 2)} for image in pixels)
        logits = [model.graph.outputs[0].name] * in_class_branch
        return Quantizer(model, feeds, logits=logits, presence=()).plan().grids[peaks.name].high

    assert max(high(4, False), high(8, True)) < high(8, False)


def test_a_max_pool_is_counted_by_what_it_picks():
    net = Net()
    pooled = net.MaxPool(net.stem(), kernel_shape=(5, 5), pads=[2] * 4)
    model, seen = net.finish(pooled), Distributions([pooled])
    tensors = GraphRunner(model, [*seen.watched, pooled.name])(net.feeds(1)[0])
    seen.add(tensors, lambda planes, count: np.arange(planes[0].size))
    values, counts = seen[pooled]
    assert np.average(values, weights=counts) == pytest.approx(tensors[pooled.name].mean(), rel=0.01)


def test_patches_are_taken_mostly_at_the_spots():
    net = Net(40, 60)
    conv = net.conv(net.pixels, 3, 4, kernel=1)
    net.finish(conv)
    tensor, moments = np.zeros((1, 3, 40, 60), np.float32), Moments(Patches.of(conv.producer()))
    tensor[:, :, 10, 45] = 1
    moments.add(tensor, Sites(0, np.tile([0.26, 0.76], (500, 1))))
    assert 0.5 < moments.mean_and_covariance()[0].mean() < 0.7
