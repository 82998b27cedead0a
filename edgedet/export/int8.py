"""Find an INT8 plan whose written file keeps the accuracy budget."""

from __future__ import annotations

import math
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np

from edgedet.errors import InputError
from edgedet.export.image_sets import spread
from edgedet.export.passes.camera_input import INPUT_NAME
from edgedet.export.recipes import Recipe
from edgedet.export.sensitivity import layer_harm, layer_seconds
from edgedet.export.simulation import later_feeds
from edgedet.export.sources import Source
from edgedet.export.verification import Verification
from edgedet.graph import name_of
from edgedet.progress import Progress
from edgedet.quantize.budget import fallbacks
from edgedet.quantize.equalize import equalize
from edgedet.quantize.equalize_gates import equalize_gates
from edgedet.quantize.layers import int8_nodes, int8_share, is_layer, multiply_accumulates
from edgedet.quantize.plan import Plan, Quantizer, Scheme
from edgedet.runtime.preprocess import prepare

_EQUALIZING_IMAGES, _LATER_STAGE_IMAGES = 32, 24


class Int8Planner:
    """Checks its options at once, and calibrates when the first plan is needed. All recipes share one."""

    def __init__(
        self,
        source: Source,
        recipes: Sequence[Recipe],
        images: Sequence[Path],
        keep_float: Sequence[str],
        min_share: float,
        progress: Progress,
    ):
        self._source, self._images, self._min_share, self._progress = source, images, min_share, progress
        self._schemes = [recipe.scheme for recipe in recipes]
        self._for_device = any(recipe.device for recipe in recipes)
        self._first_plans: dict[Scheme, Plan] = {}
        self._harms: dict[Scheme, dict[str, float]] = {}
        self._float_stages = {name for name, stage in source.later.items() if not stage.int8}
        layers = [name_of(node) for model in source.graphs.values() for node in model.graph if is_layer(node)]
        self._kept = [layer for pattern in keep_float for layer in _matching(pattern, layers)]
        if (share := self._share(())) < min_share:
            raise InputError(
                f"Only {share:.0%} of the multiply-accumulates would run in INT8, under the floor of {min_share:.0%}. "
                f"Keep fewer layers in float, or pass --min-int8-share {_rounded_down(share)}."
            )

    def within_budget(
        self, scheme: Scheme, attempt: Callable[[Plan], Verification]
    ) -> tuple[Plan, Verification]:
        """`attempt` writes and verifies a file. When a plan passes, it was the last one written."""
        if scheme not in self._first_plans:
            self._first_plans[scheme] = self._plan(scheme, ())
        plan = self._first_plans[scheme]
        verification = attempt(plan)
        if verification.passed or verification.drop is None:
            return plan, verification
        best = plan, verification
        for layers in fallbacks(
            self._harm(scheme), self._cost, lambda layers: self._share(layers) >= self._min_share
        ):
            plan = self._plan(scheme, layers)
            verification = attempt(plan)
            if verification.passed:
                return plan, verification
            best = min(best, (plan, verification), key=lambda tried: _points(tried[1]))
        plan, verification = best
        advice = [
            f"--max-drop {math.ceil(_points(verification) * 10) / 10}",
            *self._lower_floor(scheme, attempt),
        ]
        doubt = (
            "" if verification.certain else f". {verification.images} images are too few to be sure: add more"
        )
        summary = f"{verification.summary} at best; it would pass with {' or '.join(advice)}, or try --precision fp16"
        return plan, replace(verification, summary=summary + doubt)

    def _lower_floor(self, scheme: Scheme, attempt: Callable[[Plan], Verification]) -> list[str]:
        for layers in fallbacks(self._harm(scheme), self._cost, lambda layers: True):
            share = self._share(layers)
            if share < self._min_share and attempt(self._plan(scheme, layers)).passed:
                return [f"--min-int8-share {_rounded_down(share)}"]
        return []

    def _plan(self, scheme: Scheme, in_float: Collection[str]) -> Plan:
        main = self._quantizer.using(scheme).plan([*self._kept, *in_float])
        later = {name: one.using(scheme).plan(self._kept) for name, one in self._later_quantizers.items()}
        float_layers = tuple(layer for plan in (main, *later.values()) for layer in plan.float_layers)
        return replace(main, later=later, float_layers=float_layers, int8_share=self._share(in_float))

    def _share(self, in_float: Collection[str]) -> float:
        return int8_share(
            *(
                (
                    model.graph,
                    () if name in self._float_stages else int8_nodes(model.graph, {*self._kept, *in_float}),
                )
                for name, model in self._source.graphs.items()
            )
        )

    @cached_property
    def _quantizer(self) -> Quantizer:
        source, label = self._source, f"Calibrating on {len(self._images)} images"
        for rewrite in (equalize, equalize_gates):
            rewrite(source.graph, self._feeds(spread(self._images, _EQUALIZING_IMAGES)))
        inputs = self._feeds(self._progress(self._images, label, len(self._images)))
        return Quantizer(
            source.graph,
            inputs,
            logits=source.logits,
            presence=source.presence,
            attends=source.attends,
            schemes=self._schemes,
            progress=self._progress,
        )

    @cached_property
    def _later_quantizers(self) -> dict[str, Quantizer]:
        stages = {name: stage for name, stage in self._source.later.items() if stage.int8}
        if not stages:
            return {}
        paths = spread(self._images, _LATER_STAGE_IMAGES)
        inputs = self._feeds(self._progress(paths, "Calibrating the later stages", len(paths)))
        feeds = later_feeds(self._source, (feed[INPUT_NAME] for feed in inputs))
        if unfed := stages.keys() - feeds.keys():
            raise InputError(
                f"The model proposes nothing on the --calib images, so its stage {min(unfed)!r} cannot be "
                "calibrated. Pass images that show its objects."
            )
        return {
            name: Quantizer(
                stage.graph,
                feeds[name],
                logits=stage.logits,
                presence=(),
                schemes=self._schemes,
                progress=self._progress,
            )
            for name, stage in stages.items()
        }

    def _feeds(self, paths: Iterable[Path]) -> Iterator[dict[str, np.ndarray]]:
        return ({INPUT_NAME: prepare(path, self._source.manifest.preprocess)[0]} for path in paths)

    def _harm(self, scheme: Scheme) -> dict[str, float]:
        if scheme not in self._harms:
            # On calibration images, so that the images which give the verdict do not also choose the layers.
            harm = layer_harm(self._source, self._quantizer.using(scheme), self._images, self._progress)
            self._harms[scheme] = {layer: value for layer, value in harm.items() if layer not in self._kept}
        return self._harms[scheme]

    @cached_property
    def _cost(self) -> dict[str, float]:
        if self._for_device:
            # This machine's times say little of another's.
            return {name_of(node): multiply_accumulates(node) for node in self._source.graph.graph}
        return layer_seconds(self._source.graph)


def _matching(pattern: str, layers: Sequence[str]) -> list[str]:
    found = [layer for layer in layers if layer == pattern or fnmatchcase(layer, pattern)]
    if not found:
        raise InputError(
            f"--keep-float '{pattern}' matches no layer. A pattern covers a whole name, with * as a wildcard; "
            f"the names run from '{layers[0]}' to '{layers[-1]}'."
        )
    return found


def _points(verification: Verification) -> float:
    return verification.drop.points if verification.drop else math.inf


def _rounded_down(share: float) -> float:
    return math.floor(share * 100) / 100
