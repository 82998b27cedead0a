"""Find small objects in a large frame, by looking at overlapping tiles of it as well as at the whole."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Callable, Tuple, Union

import numpy as np

from edgedet.errors import InputError
from edgedet.runtime.detections import Detections
from edgedet.runtime.manifest import Preprocess
from edgedet.runtime.seams import merge_views
from edgedet.runtime.selection import Selection

Tile = Union[bool, int, Tuple[int, int], None]

OVERLAP = 0.2
MAX_TILES = 4096
_MIN_SIDE = 32
_MIN_OVERLAP, _MAX_OVERLAP = 0.05, 0.8


@dataclass(frozen=True)
class Tiling:
    height: int
    width: int
    overlap: float

    @classmethod
    def resolve(cls, tile: Tile, overlap: float, graph: Preprocess) -> Tiling | None:
        """Check a call's options. `True` stands for the graph's input, which then sees every pixel."""
        if tile is None or tile is False:
            return None
        if not _MIN_OVERLAP <= overlap <= _MAX_OVERLAP:
            raise InputError(
                f"The tiles' overlap must be between {_MIN_OVERLAP} and {_MAX_OVERLAP}, not {overlap}."
            )
        if tile is True:
            return cls(graph.height, graph.width, overlap)
        sides = tuple(tile) if isinstance(tile, (tuple, list)) else (tile, tile)
        if len(sides) != 2 or not all(isinstance(side, Integral) and side >= _MIN_SIDE for side in sides):
            raise InputError(
                f"A tile is one side, or a height and a width, of at least {_MIN_SIDE} pixels, not {tile!r}."
            )
        return cls(int(sides[0]), int(sides[1]), overlap)

    def views(self, height: int, width: int) -> np.ndarray:
        """(N, 4) xyxy: the whole frame, then its tiles if it is larger than one."""
        tops, lefts = self._starts(height, self.height), self._starts(width, self.width)
        count = len(tops) * len(lefts)
        if count > MAX_TILES:
            raise InputError(
                f"A {width}x{height} frame would need {count} tiles, over the limit of {MAX_TILES}. "
                "Use larger tiles or less overlap."
            )
        tiles = [
            (left, top, min(left + self.width, width), min(top + self.height, height))
            for top in tops
            for left in lefts
        ]
        return np.array([(0, 0, width, height), *(tiles if count > 1 else [])])

    def detect(
        self, frame: np.ndarray, detect: Callable[[np.ndarray], Detections], selection: Selection
    ) -> Detections:
        views = self.views(*frame.shape[:2])
        found = [detect(frame[top:bottom, left:right]) for left, top, right, bottom in views]
        return found[0] if len(found) == 1 else merge_views(found, views, selection)

    def _starts(self, length: int, side: int) -> list[int]:
        """Evenly spread, so that every tile is whole and neighbours share at least the overlap."""
        slack = max(length - side, 0)
        steps = math.ceil(slack / math.floor(side * (1 - self.overlap)))
        return np.linspace(0, slack, steps + 1).round().astype(int).tolist()
