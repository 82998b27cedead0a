"""A video decoder's picture, which becomes upright RGB only at the size that someone asks for."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgedet.extras import require
from edgedet.runtime.manifest import Preprocess
from edgedet.runtime.preprocess import Placement, place, prepare
from edgedet.runtime.pyav import one_thread

# Frames that shrink by more than this are scaled before they are converted.
_SHRINK_FROM = 2
_converters = threading.local()


@dataclass(frozen=True, eq=False)
class Decoded:
    picture: Any
    matrix: np.ndarray
    """From `display_matrix`."""

    def pixels(self) -> np.ndarray:
        return self._upright_rgb(self.picture, "whole")

    def prepare(self, settings: Preprocess) -> tuple[np.ndarray, Placement]:
        """As `preprocess.prepare`."""
        order = 1 if self.matrix[0, 0] else -1
        stored = self.picture.height, self.picture.width
        frame_height, frame_width = stored[::order]
        placement = place(frame_height, frame_width, settings)
        height, width = (placement.height, placement.width)[::order]
        ratios = {stored[0] / height, stored[1] / width}
        if min(ratios) <= _SHRINK_FROM:
            return prepare(self.pixels(), settings)
        # At an odd ratio, such as 1080p's, bilinear resizing picks single pixels too.
        method = "POINT" if all(ratio % 2 == 1 for ratio in ratios) else "AREA"
        small = _reformat("scale", self.picture, width=width, height=height, interpolation=method)
        return prepare(self._upright_rgb(small, "small"), settings)[0], placement

    def _upright_rgb(self, picture: Any, job: str) -> np.ndarray:
        stored = _reformat(job, picture, format="rgb24").to_ndarray()
        if (self.matrix == np.eye(2)).all():
            # Kept, FFmpeg's aligned buffers fragment the heap, which costs more time than this copy.
            return stored.copy()
        across, down = (int(sign) or 1 for sign in np.sign(self.matrix.sum(axis=0)))
        view = (stored if self.matrix[0, 0] else stored.swapaxes(0, 1))[::down, ::across]
        # Plane by plane: NumPy is slow on an inner axis of 3.
        upright = np.empty(view.shape, np.uint8)
        for channel in range(3):
            upright[..., channel] = view[..., channel]
        return upright


def display_matrix(picture: Any) -> np.ndarray:
    """The 2x2 signs that take a stored pixel's (x, y) to its place on a screen: a phone's turn, or its mirror."""
    note = picture.side_data.get("DISPLAYMATRIX")
    if note is None:
        return np.eye(2, dtype=int)
    matrix = np.frombuffer(bytes(note), np.int32).reshape(3, 3)[:2, :2]
    return np.sign(matrix) * (np.abs(matrix) == np.abs(matrix).max(axis=1, keepdims=True))


def _reformat(job: str, picture: Any, **target: Any) -> Any:
    """Each thread keeps a converter for each job, since a change of job sets it up anew."""
    if not hasattr(_converters, job):
        setattr(_converters, job, require("av.video.reformatter", "video").VideoReformatter())
    return getattr(_converters, job).reformat(picture, **target, **one_thread())
