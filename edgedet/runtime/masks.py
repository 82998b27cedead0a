"""Instance masks, stored as bits inside each object's own window."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Iterable, Iterator, Sequence

import numpy as np

from edgedet.runtime.boxes import box_intersection
from edgedet.runtime.mask_formats import outlines, run_lengths


@dataclass(frozen=True, eq=False)
class Masks:
    """`masks[i]` is one object's boolean image of the frame's size, and `np.asarray(masks)` stacks them all."""

    frame_size: tuple[int, int]
    """Height, width."""
    windows: np.ndarray
    """(N, 4) integers: left, top, right, bottom. Nothing outside its window belongs to an object."""
    bits: tuple[np.ndarray, ...]
    """Each window's rows, by `np.packbits`."""

    @classmethod
    def from_images(cls, images: Iterable[np.ndarray], frame_size: tuple[int, int]) -> Masks:
        """From boolean images of the frame's size."""
        windows, bits = [], []
        for image in images:
            rows, columns = np.flatnonzero(image.any(axis=1)), np.flatnonzero(image.any(axis=0))
            left, top, right, bottom = (
                (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if len(rows) else (0, 0, 0, 0)
            )
            windows.append((left, top, right, bottom))
            bits.append(np.packbits(image[top:bottom, left:right], axis=1))
        return cls(frame_size, np.array(windows, np.intp).reshape(-1, 4), tuple(bits))

    @classmethod
    def concatenate(cls, parts: Sequence[Masks]) -> Masks:
        windows = np.concatenate([part.windows for part in parts])
        return cls(parts[0].frame_size, windows, tuple(rows for part in parts for rows in part.bits))

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, index: int | slice | np.ndarray) -> np.ndarray:
        """One boolean image, or for a slice or a mask a stack of them."""
        if not isinstance(index, (int, np.integer)):
            return np.asarray(self.take(np.arange(len(self))[index]))
        left, top, right, bottom = self.windows[index]
        image = np.zeros(self.frame_size, bool)
        image[top:bottom, left:right] = self.crop(index)
        return image

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(list(self), dtype or bool).reshape(len(self), *self.frame_size)

    def crop(self, index: int) -> np.ndarray:
        """One object's boolean image of its window's size."""
        left, _, right, _ = self.windows[index]
        return np.unpackbits(self.bits[index], axis=1, count=right - left).view(bool)

    def take(self, rows: np.ndarray | list[int]) -> Masks:
        return replace(self, windows=self.windows[rows], bits=tuple(self.bits[row] for row in rows))

    def moved(self, left: int, top: int, frame_size: tuple[int, int]) -> Masks:
        """The same masks in a larger frame, in which this one starts at (left, top)."""
        return Masks(frame_size, self.windows + np.array([left, top] * 2), self.bits)

    def trimmed(self) -> Masks:
        """With the smallest windows that hold the masks."""
        tight = Masks.from_images(map(self.crop, range(len(self))), self.frame_size)
        return replace(tight, windows=tight.windows + np.tile(self.windows[:, :2], 2))

    @property
    def areas(self) -> np.ndarray:
        return np.array([np.count_nonzero(self.crop(index)) for index in range(len(self))], np.int64)

    def intersections(self, other: Masks) -> np.ndarray:
        """The (N, M) counts of shared pixels."""
        shared = np.zeros((len(self), len(other)), np.int64)
        touching = box_intersection(self.windows[:, None], other.windows[None]) > 0
        theirs = {index: other.crop(index) for index in np.flatnonzero(touching.any(axis=0)).tolist()}
        for row in np.flatnonzero(touching.any(axis=1)).tolist():
            window, crop = self.windows[row], self.crop(row)
            for column in np.flatnonzero(touching[row]).tolist():
                rival = other.windows[column]
                both = _within(crop, window, rival) & _within(theirs[column], rival, window)
                shared[row, column] = np.count_nonzero(both)
        return shared

    def iou(self, other: Masks) -> np.ndarray:
        """The (N, M) overlaps. Two empty masks do not overlap."""
        shared = self.intersections(other)
        return shared / np.maximum(self.areas[:, None] + other.areas - shared, 1)

    def to_rle(self) -> list[dict[str, Any]]:
        """COCO's compressed run-length encoding, which pycocotools reads."""
        return [
            {
                "size": list(self.frame_size),
                "counts": run_lengths(self.crop(index), left, top, self.frame_size),
            }
            for index, (left, top, _, _) in enumerate(self.windows.tolist())
        ]

    def to_polygons(self) -> list[list[list[float]]]:
        """For each object, its outlines as COCO has them: [x1, y1, x2, y2, ...]."""
        return [
            outlines(self.crop(index), left, top)
            for index, (left, top, _, _) in enumerate(self.windows.tolist())
        ]


def _within(crop: np.ndarray, window: np.ndarray, other: np.ndarray) -> np.ndarray:
    left, top, right, bottom = np.maximum(other - np.tile(window[:2], 2), 0)
    return crop[top:bottom, left:right]
