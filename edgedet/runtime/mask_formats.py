"""Write a mask, given as its window's pixels and corner, in COCO's two forms."""

from __future__ import annotations

import numpy as np

from edgedet.extras import require

_DIGIT_BITS, _MORE, _FIRST_CHARACTER = 5, 0x20, 48
_MAX_DIGITS = 7


def run_lengths(crop: np.ndarray, left: int, top: int, frame_size: tuple[int, int]) -> str:
    """The lengths of the runs of 0 and 1 in turn, down each column of the frame, as COCO's text."""
    height, width = frame_size
    columns, rows = np.nonzero(np.diff(crop.T, axis=1, prepend=False, append=False))
    # A run that ends at a column's foot and goes on at the next one's head is one run.
    changes, counts = np.unique((columns + left) * height + rows + top, return_counts=True)
    changes = changes[(counts == 1) & (changes < height * width)]
    lengths = np.diff(changes, prepend=0, append=height * width).astype(np.int64)
    lengths[3:] -= lengths[1:-2].copy()
    # Signed numbers in base 32, lowest digit first; a digit says whether another follows.
    rests = lengths[:, None] >> (_DIGIT_BITS * np.arange(_MAX_DIGITS))
    more = (rests < -16) | (rests >= 16)
    written = np.column_stack([np.ones(len(lengths), bool), more[:, :-1]])
    return ((rests & 31) + more * _MORE + _FIRST_CHARACTER)[written].astype(np.uint8).tobytes().decode()


def outlines(crop: np.ndarray, left: int, top: int) -> list[list[float]]:
    """One polygon for each connected part. A hole is joined to its part's outline by a cut with no width."""
    contours = require("contourpy", "polygons").contour_generator(
        z=np.pad(crop, 1).astype(np.float64), fill_type="OuterOffset"
    )
    polygons = []
    for points, offsets in zip(*contours.filled(0.5, 2)):
        outer, *holes = (_corners(ring) for ring in np.split(points, offsets[1:-1]))
        cuts = [part for hole in holes for part in (outer[:1], hole, hole[:1])]
        # Pixel (0, 0) of the padded window has its centre half a pixel before the window's corner.
        polygons.append((np.concatenate([outer, *cuts]) + np.array([left, top]) - 0.5).ravel().tolist())
    return polygons


def _corners(ring: np.ndarray) -> np.ndarray:
    """The points of a closed ring at which it turns."""
    steps = np.diff(ring, axis=0)
    return ring[:-1][(steps != np.roll(steps, 1, axis=0)).any(axis=1)]
