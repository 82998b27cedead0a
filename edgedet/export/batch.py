"""Write one source by several recipes, and publish each file that passes its verification."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable, Sequence

import numpy as np

from edgedet.errors import InputError
from edgedet.export.candidate import Candidate, latency_ms
from edgedet.export.decoding import with_decoding
from edgedet.export.image_sets import ImageSets, spread
from edgedet.export.int8 import Int8Planner
from edgedet.export.naming import check_replaceable, file_stem
from edgedet.export.passes.half_arithmetic import check_half_range
from edgedet.export.recipes import Recipe
from edgedet.export.results import ExportedFile
from edgedet.export.sources import Source
from edgedet.export.verification import Verifier
from edgedet.files import staging_folder
from edgedet.runtime import Detector
from edgedet.runtime.images import ImageLike
from edgedet.runtime.preprocess import prepare

_SAMPLES = 4


@dataclass(frozen=True)
class Batch:
    source: Source
    decoded: bool
    images: ImageSets
    planner: Int8Planner | None
    verifier: Callable[[Source], Verifier]
    """Called after the quick checks, since it runs the source on every check image."""

    def write(self, recipes: Sequence[Recipe], name: str, output: Path, force: bool) -> list[ExportedFile]:
        source, samples = self.source, self._samples()
        # The planner works on the raw outputs, and the files are judged as they are written.
        written = with_decoding(source) if self.decoded else source
        if any(recipe.accelerated_half for recipe in recipes):
            inputs = (prepare(image, source.manifest.preprocess)[0] for image in samples)
            check_half_range(source.graph, inputs)
        with staging_folder(output) as scratch:
            candidates = [
                Candidate(source, recipe, self.decoded, file_stem(name, written.variant, recipe), scratch)
                for recipe in recipes
            ]
            for candidate in candidates:
                targets = [output / path.name for path in candidate.paths]
                if targets[0].is_dir() and not source.later:
                    raise InputError(f"'{targets[0]}' is a folder. Move it, or pass another -o or --name.")
                if not force:
                    check_replaceable(targets, source.manifest.origin["options"])
            # Float first: it is quick, and an operator that a format lacks stops the export before calibration.
            timer = partial(latency_ms, image=samples[0], prompted=source.prompted)
            by_format = {candidate.recipe.format: candidate for candidate in candidates}
            float_ms = {key: timer(one.write_float()) for key, one in by_format.items()}
            verify = self.verifier(written)
            return [
                _finish(candidate, self.planner, verify, timer, float_ms[candidate.recipe.format], output)
                for candidate in candidates
            ]

    def _samples(self) -> Sequence[ImageLike]:
        images = spread([*self.images.check, *self.images.calibration], _SAMPLES)
        return images or [np.zeros((1, 1, 3), np.uint8)]


def _finish(
    candidate: Candidate,
    planner: Int8Planner | None,
    verify: Verifier,
    timer: Callable[[Detector], float],
    float_ms: float,
    output: Path,
) -> ExportedFile:
    recipe = candidate.recipe
    if planner and recipe.precision == "int8":
        plan, verification = planner.within_budget(recipe.scheme, lambda plan: verify(candidate.write(plan)))
    else:
        plan, verification = None, verify(candidate.write())
    size_bytes = candidate.size_bytes
    milliseconds = float_ms if recipe.precision == "fp32" else timer(candidate.open())
    path = candidate.publish(verification.to_dict(), output) if verification.passed else None
    file = ExportedFile(
        recipe.format, recipe.precision, path, size_bytes, verification, milliseconds, float_ms
    )
    if recipe.device:
        file = replace(file, device=recipe.device.name, next_step=recipe.next_step(path) if path else None)
    return replace(file, int8_share=plan.int8_share, float_layers=plan.float_layers) if plan else file
