"""Distance heads with masks: an object's mask is its cell's weighted sum of prototype maps, inside its box."""

from __future__ import annotations

from functools import partial
from typing import Any, Mapping

import numpy as np

from edgedet.runtime.decoders.base import Candidates
from edgedet.runtime.decoders.distances import DistanceDecoder
from edgedet.runtime.manifest import Manifest
from edgedet.runtime.masks import Masks
from edgedet.runtime.painting import input_cover, paint_masks
from edgedet.runtime.preprocess import Placement


class PrototypeDecoder:
    def __init__(self, manifest: Manifest, *, levels: list[dict[str, Any]], prototypes: str, **settings: Any):
        levels = [dict(level) for level in levels]
        self._coefficients = [manifest.output(level.pop("coefficients")) for level in levels]
        self._objects = DistanceDecoder(manifest, levels=levels, **settings)
        self._prototypes, self._preprocess = manifest.output(prototypes), manifest.preprocess
        _, _, _, self._count = self._prototypes.shape
        for tensor, level in zip(self._coefficients, self._objects.levels):
            if tensor.shape != (*level.scores.shape[:3], self._count):
                raise ValueError(f"{tensor.name} needs {self._count} channels, one for each prototype")

    def __call__(self, outputs: Mapping[str, np.ndarray], conf: float) -> Candidates:
        found, rows = self._objects.locate(outputs, conf)
        return found._replace(paint=partial(self._paint, outputs, found.boxes, rows))

    def _paint(
        self,
        outputs: Mapping[str, np.ndarray],
        boxes: np.ndarray,
        rows: list[np.ndarray],
        chosen: np.ndarray,
        placement: Placement,
    ) -> Masks:
        coefficients = np.concatenate(
            [
                tensor.dequantize(outputs[tensor.name].reshape(-1, self._count).take(cells, axis=0))
                for tensor, cells in zip(self._coefficients, rows)
            ]
        )
        prototypes = outputs[self._prototypes.name][0]
        return paint_masks(
            (partial(self._weighted_sum, prototypes, weights) for weights in coefficients[chosen]),
            prototypes.shape,
            input_cover(self._preprocess, placement),
            placement.to_frame(boxes[chosen]),
            placement,
        )

    def _weighted_sum(
        self, prototypes: np.ndarray, weights: np.ndarray, rows: slice, columns: slice
    ) -> np.ndarray:
        """Only its sign counts, so the prototypes' scale is left out."""
        codes = prototypes[rows, columns].astype(np.float32, copy=False)
        return codes @ weights - np.float32(self._prototypes.zero_point * weights.sum())
