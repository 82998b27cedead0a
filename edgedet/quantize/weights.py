"""Round weights so that their errors cancel in the layer's output (GPTQ, Frantar et al. 2022)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# Added to the covariance's diagonal, as a share of its mean, so that a rare input is not trusted too far.
_DAMPING = 0.01
_BLOCK = 64
_MIN_SCALE = 1e-9


@dataclass(frozen=True)
class RoundedLayer:
    weights: np.ndarray
    """int8, in the float weights' layout, symmetric around zero."""
    scales: np.ndarray
    """One per output channel."""
    bias: np.ndarray
    """float32, corrected for the mean error that rounding left."""

    def integer_bias(self, input_scale: float) -> np.ndarray:
        return np.rint(self.bias / (self.scales.astype(np.float64) * input_scale)).astype(np.int32)

    def with_room_for_bias(self, input_scale: float) -> RoundedLayer:
        """A nearly dead channel's scale is so small that its bias would overflow 32 bits: coarsen it."""
        scales = np.maximum(self.scales, np.abs(self.bias) / np.float32(input_scale * 2**30))
        ratio = (self.scales / scales).reshape(-1, *[1] * (self.weights.ndim - 1))
        return RoundedLayer(np.rint(self.weights * ratio).astype(np.int8), scales, self.bias)


def round_layer(
    weights: np.ndarray, bias: np.ndarray, mean: np.ndarray, covariance: np.ndarray, bits: int
) -> RoundedLayer:
    """`mean` and `covariance` describe the layer's input patches, by group, or by part for a very wide layer."""
    top = 2 ** (bits - 1) - 1
    groups, width = mean.shape
    parts = weights[0].size // width
    rows = weights.reshape(-1, parts, width).swapaxes(0, 1).reshape(groups, -1, width)
    channel_scales = np.maximum(np.abs(weights).reshape(len(weights), -1).max(axis=1) / top, _MIN_SCALE)
    scales = channel_scales.reshape(groups // parts, -1, 1)
    # The inputs that vary most are rounded first, while many others can still make up for them.
    order = np.argsort(-np.einsum("gii->i", covariance))
    rounded = np.empty_like(rows)
    columns = (rows / scales).transpose(2, 0, 1)[order]
    feedback = _feedback(covariance.take(order, axis=1).take(order, axis=2))
    rounded.transpose(2, 0, 1)[order] = _round_in_turn(columns, feedback, top)
    drift = ((rows - rounded * scales) * mean[:, None]).sum(axis=2)
    integers = rounded.reshape(parts, -1, width).swapaxes(0, 1).reshape(weights.shape).astype(np.int8)
    return RoundedLayer(integers, channel_scales, bias + drift.reshape(parts, -1).sum(axis=0))


def _feedback(covariance: np.ndarray) -> np.ndarray:
    """Entry (j, i): how much of the earlier weight i's error weight j should take up.

    It is the covariance's triangular factor taken from the far end, which needs no matrix inverse.
    """
    width = covariance.shape[1]
    damping = _DAMPING * np.einsum("gii->g", covariance) / width + 1e-12
    diagonal = np.arange(width)
    covariance[:, diagonal, diagonal] += damping[:, None]
    try:
        factor = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
    except np.linalg.LinAlgError:
        # Constant inputs leave only rounding noise here, and nothing to compensate with.
        return np.zeros_like(covariance)
    return np.ascontiguousarray((factor / factor[:, None, diagonal, diagonal]).transpose(0, 2, 1))


def _round_in_turn(columns: np.ndarray, feedback: np.ndarray, top: int) -> np.ndarray:
    """`columns` is (input, group, output channel), in units of one step."""
    rounded = np.empty_like(columns)
    errors = np.zeros_like(columns.transpose(1, 0, 2), order="C")
    for start in range(0, len(columns), _BLOCK):
        carried = feedback[:, start : start + _BLOCK, :start] @ errors[:, :start]
        for index in range(start, min(start + _BLOCK, len(columns))):
            recent = feedback[:, index, None, start:index] @ errors[:, start:index]
            wanted = columns[index] + carried[:, index - start] + recent[:, 0]
            rounded[index] = np.minimum(np.maximum(np.rint(wanted), -top), top)
            errors[:, index] = columns[index] - rounded[index]
    return rounded
