"""frame -> embedding, once; then prompt -> mask, as often as needed."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Mapping

import numpy as np
from numpy.typing import ArrayLike

from edgedet.errors import InputError, ModelError
from edgedet.runtime.decoders.prompted import Prompt, PromptDecoder
from edgedet.runtime.detections import Detections
from edgedet.runtime.images import ImageLike
from edgedet.runtime.network import Network
from edgedet.runtime.preprocess import Placement, prepare
from edgedet.runtime.prompts import input_boxes, input_points


class Segmenter:
    """An export of SAM or SAM 2, ready to run. Threads may share one."""

    def __init__(
        self, path: str | os.PathLike[str], threads: int | None = None, *, accelerator: str | None = None
    ):
        self._network = Network(Path(path).expanduser(), threads, accelerator)
        if not isinstance(self._network.decode, PromptDecoder):
            raise ModelError(f"'{path}' takes no prompts. Open it with edgedet.Detector.")
        self._decoder, self.manifest = self._network.decode, self._network.manifest

    def embed(self, image: ImageLike, color: str = "rgb") -> Embedding:
        """The slow step. Keep the result for as long as the frame is prompted."""
        pixels, placement = prepare(image, self.manifest.preprocess, color)
        (tensor,) = self.manifest.stages[0].inputs
        outputs = self._network.engine.run({tensor.name: pixels.astype(tensor.dtype, copy=False)})
        return Embedding(self._decoder, outputs, placement, self.manifest.labels)


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    _decoder: PromptDecoder
    _outputs: Mapping[str, np.ndarray]
    _placement: Placement
    _labels: tuple[str, ...]

    def segment(
        self, boxes: Detections | ArrayLike | None = None, *, points: ArrayLike = (), outside: ArrayLike = ()
    ) -> Detections:
        """A mask for each box, in their order, or for the one object that the points are on.

        Detections come back as they are, with masks. Otherwise a box is its mask's, and a score is the model's
        guess at the mask's IoU. All positions are pixels of the frame.

        Args:
            points: Rows of x, y on the object. They may refine one box.
            outside: Rows of x, y that are not on it.
        """
        placement = self._placement
        marks = input_points(points, placement), input_points(outside, placement)
        if boxes is None:
            if not len(marks[0]):
                raise InputError("There is no prompt. Pass boxes, detections, or points on the object.")
            prompts = [Prompt(None, *marks)]
        else:
            corners = input_boxes(boxes.boxes if isinstance(boxes, Detections) else boxes, placement)
            if len(corners) != 1 and any(map(len, marks)):
                raise InputError(
                    f"Points refine one box, not {len(corners)}. Call segment once for each object."
                )
            prompts = [Prompt(box, *marks) for box in corners]
        found = self._decoder.answer(self._outputs, prompts)
        assert found.paint
        masks = found.paint(np.arange(len(prompts)), placement)
        if isinstance(boxes, Detections):
            return replace(boxes, masks=masks)
        return Detections(
            masks.windows.astype(np.float32), found.scores, found.class_ids, self._labels, masks
        )
