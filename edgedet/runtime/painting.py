"""Turn coarse maps, positive where an object is, into masks of the frame. Only a mask's own window is computed."""

from __future__ import annotations

from typing import Callable, Iterable

import numpy as np

from edgedet.runtime.manifest import Preprocess
from edgedet.runtime.masks import Masks
from edgedet.runtime.preprocess import Placement

ReadMap = Callable[[slice, slice], np.ndarray]
"""The values in these rows and columns of a map."""

# Pixels that are blended at once: they stay in the cache, and a 48-megapixel mask needs no more memory.
_BAND = 1 << 16


def input_cover(settings: Preprocess, placement: Placement) -> np.ndarray:
    """The box in the frame that the whole input, padding included, stands for."""
    corners = np.array([0, 0, settings.width, settings.height]) - [placement.left, placement.top] * 2
    return corners * (
        [placement.frame_width / placement.width, placement.frame_height / placement.height] * 2
    )


def paint_masks(
    maps: Iterable[ReadMap],
    grid: tuple[int, ...],
    covers: np.ndarray,
    windows: np.ndarray,
    placement: Placement,
) -> Masks:
    """Each map has `grid` rows and columns and is stretched bilinearly over its cover, a box in the frame."""
    size = placement.frame_height, placement.frame_width
    windows = np.ceil(windows).clip(0, size[::-1] * 2).astype(np.intp)
    windows[:, 2:] = np.maximum(windows[:, 2:], windows[:, :2])
    covers = np.broadcast_to(covers, windows.shape).tolist()
    bits = (_paint(read, grid, *boxes) for read, *boxes in zip(maps, covers, windows.tolist()))
    return Masks(size, windows, tuple(bits))


def _paint(read: ReadMap, grid: tuple[int, ...], cover: list[float], window: list[int]) -> np.ndarray:
    left, top, right, bottom = window
    bits = np.empty((bottom - top, (right - left + 7) // 8), np.uint8)
    if not bits.size:
        return bits
    row_span, rows, down = _taps(top, bottom, cover[1], cover[3], grid[0])
    column_span, columns, across = _taps(left, right, cover[0], cover[2], grid[1])
    values = read(row_span, column_span)
    lines = values.take(columns + 1, axis=1, mode="clip") * across + values.take(columns, axis=1) * (
        1 - across
    )
    falls = np.zeros_like(lines)
    np.subtract(lines[:-1], lines[1:], out=falls[:-1])
    step = _BAND // (right - left) + 1
    for start in range(0, len(rows), step):
        band = slice(start, start + step)
        fallen = falls.take(rows[band], axis=0)
        fallen *= down[band, None]
        bits[band] = np.packbits(lines.take(rows[band], axis=0) > fallen, axis=1)
    return bits


def _taps(start: int, stop: int, low: float, high: float, cells: int) -> tuple[slice, np.ndarray, np.ndarray]:
    """The cells that these pixels read; for each pixel, its first cell among them and the next one's weight."""
    positions = (np.arange(start, stop) + (0.5 - low)) * (cells / (high - low)) - 0.5
    positions = np.minimum(np.maximum(positions, 0), cells - 1)
    before = positions.astype(np.intp)
    return slice(before[0], before[-1] + 2), before - before[0], (positions - before).astype(np.float32)


def whole_map(values: np.ndarray) -> ReadMap:
    return lambda rows, columns: values[rows, columns]
