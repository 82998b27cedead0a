"""Segment Anything: the first graph embeds the image, and a second draws the mask that a prompt points at."""

from __future__ import annotations

from functools import partial
from typing import Iterable, Mapping, NamedTuple

import numpy as np

from edgedet.errors import InputError
from edgedet.runtime.decoders.base import Candidates, RunStage
from edgedet.runtime.manifest import Manifest
from edgedet.runtime.masks import Masks
from edgedet.runtime.painting import input_cover, paint_masks, whole_map
from edgedet.runtime.preprocess import Placement

Maps = Mapping[str, np.ndarray]
ROLES = OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT, FILLER = range(5)
"""The columns of the input `roles`. A row of zeros is a place that no point takes."""
_NO_POINTS = np.empty((0, 2), np.float32)


class Prompt(NamedTuple):
    """One object, in pixels of the graph's input."""

    box: np.ndarray | None
    inside: np.ndarray = _NO_POINTS
    outside: np.ndarray = _NO_POINTS


class PromptDecoder:
    def __init__(
        self,
        manifest: Manifest,
        *,
        run: RunStage,
        stage: str,
        point_filler: int,
        box_filler: int,
        stability: list[float] | None = None,
    ):
        self._run, self._preprocess = partial(run, stage), manifest.preprocess
        self._embeddings = manifest.stages[0].outputs
        self._masks, self._scores = manifest.output("masks"), manifest.output("scores")
        inputs = {tensor.name: tensor for tensor in manifest.stage(stage).inputs}
        _, self._places, _ = inputs["points"].shape
        self._point_filler, self._box_filler = int(point_filler), int(box_filler)
        self._margin, self._min_stability = map(float, stability or (0, 0))
        if not all(0 <= count <= self._places - 2 for count in (self._point_filler, self._box_filler)):
            raise ValueError("the fillers do not fit the stage's places")
        self._limit = self._places - max(2 + self._box_filler, self._point_filler)

    def __call__(self, outputs: Maps, conf: float) -> Candidates:
        raise InputError(
            "This model finds nothing by itself: it draws the mask that a prompt points at. "
            "Open it with edgedet.Segmenter, and pass points, boxes or another model's detections."
        )

    def at(self, outputs: Maps, conf: float, boxes: np.ndarray) -> Candidates:
        return self.answer(outputs, map(Prompt, boxes))._replace(boxes=boxes)

    def answer(self, outputs: Maps, prompts: Iterable[Prompt]) -> Candidates:
        """One candidate for each prompt, in their order. Its box holds its mask."""
        embeddings = {tensor.name: tensor.dequantize(outputs[tensor.name]) for tensor in self._embeddings}
        answers = [
            self._choose(prompt, self._run({**embeddings, **self._tokens(prompt)})) for prompt in prompts
        ]
        fields = np.array([field for field, _ in answers], np.float32).reshape(-1, *self._masks.shape[2:])
        scores = np.array([score for _, score in answers], np.float32).clip(0, 1)
        cell = np.array([self._preprocess.width, self._preprocess.height] * 2) / (fields.shape[:0:-1] * 2)
        boxes = (Masks.from_images(fields > 0, fields.shape[1:]).windows + np.array([-1, -1, 1, 1])) * cell
        return Candidates(boxes, scores, np.zeros(len(scores), np.intp), partial(self._paint, fields, boxes))

    def _tokens(self, prompt: Prompt) -> dict[str, np.ndarray]:
        has_box, count = prompt.box is not None, len(prompt.inside) + len(prompt.outside)
        corners = _NO_POINTS if prompt.box is None else prompt.box.reshape(2, 2)
        fillers = self._box_filler if has_box else self._point_filler
        if count > self._limit:
            raise InputError(f"A prompt takes at most {self._limit} points, not {count}. Pass fewer.")
        used = np.repeat(ROLES, [len(prompt.outside), len(prompt.inside), has_box, has_box, fillers])
        points, roles = (np.zeros((1, self._places, width), np.float32) for width in (2, len(ROLES)))
        points[0, : len(used) - fillers] = np.concatenate([prompt.outside, prompt.inside, corners])
        roles[0, np.arange(len(used)), used] = 1
        return {"points": points, "roles": roles}

    def _choose(self, prompt: Prompt, outputs: Maps) -> tuple[np.ndarray, float]:
        """The first mask answers a clear prompt. A lone point may mean a part or a whole: the others are for it."""
        fields, scores = (
            tensor.dequantize(outputs[tensor.name][0]) for tensor in (self._masks, self._scores)
        )
        is_vague = prompt.box is None and len(prompt.inside) + len(prompt.outside) == 1
        sure, possible = (np.count_nonzero(fields[0] > level) for level in (self._margin, -self._margin))
        best = 1 + scores[1:].argmax() if is_vague or sure < self._min_stability * possible else 0
        return fields[best].copy(), scores[best]

    def _paint(
        self, fields: np.ndarray, boxes: np.ndarray, chosen: np.ndarray, placement: Placement
    ) -> Masks:
        cover, windows = input_cover(self._preprocess, placement), placement.to_frame(boxes[chosen])
        return paint_masks(
            map(whole_map, fields[chosen]), fields.shape[1:], cover, windows, placement
        ).trimmed()
