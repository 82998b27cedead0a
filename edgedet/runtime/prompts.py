"""Points and boxes that the caller supplies, for models whose later stages look where they are told."""

from __future__ import annotations

from typing import Mapping

import numpy as np
from numpy.typing import ArrayLike

from edgedet.errors import InputError
from edgedet.runtime.decoders import Candidates, Decoder
from edgedet.runtime.preprocess import Placement


def decode_at(
    decode: Decoder, outputs: Mapping[str, np.ndarray], conf: float, boxes: ArrayLike, placement: Placement
) -> Candidates:
    if not hasattr(decode, "at"):
        raise InputError("Only a two-stage model, such as Faster R-CNN, takes boxes. Leave them out.")
    return decode.at(outputs, conf, input_boxes(boxes, placement))


def input_boxes(boxes: ArrayLike, placement: Placement) -> np.ndarray:
    """(N, 4), from pixels of the frame to pixels of the graph's input."""
    corners = _numbers(boxes, 4, "boxes must be rows of left, top, right, bottom")
    if (corners[:, 2:] < corners[:, :2]).any():
        raise InputError(
            "A box ends before it starts. Pass left, top, right, bottom, not a width and a height."
        )
    return _to_input(corners.reshape(-1, 2), placement).reshape(-1, 4)


def input_points(points: ArrayLike, placement: Placement) -> np.ndarray:
    return _to_input(_numbers(points, 2, "points must be rows of x, y"), placement)


def _numbers(values: ArrayLike, width: int, rule: str) -> np.ndarray:
    try:
        array = np.array(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{rule} ({error}).") from error
    if array.size and (array.ndim not in (1, 2) or array.shape[-1] != width):
        raise InputError(f"{rule}, not an array of the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{rule}, all of them finite.")
    return array.reshape(-1, width)


def _to_input(points: np.ndarray, placement: Placement) -> np.ndarray:
    scale = placement.width / placement.frame_width, placement.height / placement.frame_height
    return (points * scale + (placement.left, placement.top)).astype(np.float32)
