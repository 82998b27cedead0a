"""One export on its way: written under a hidden name, verified, timed and only then published."""

from __future__ import annotations

import statistics
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path

from edgedet.errors import InputError
from edgedet.export.decoding import with_decoding
from edgedet.export.passes.float_input import take_float_pixels
from edgedet.export.recipes import Recipe
from edgedet.export.rules import check_file
from edgedet.export.sources import Source
from edgedet.export.writers import writer_for
from edgedet.files import replace_folder
from edgedet.quantize.plan import Plan
from edgedet.runtime import Detector
from edgedet.runtime.images import ImageLike
from edgedet.runtime.manifest import MAIN_STAGE, Manifest
from edgedet.runtime.preprocess import prepare

_TIMED_CALLS, _TIMED_SECONDS = 7, 2


class Candidate:
    """With several stages, the path that would be a file is a folder, with a file for each."""

    def __init__(self, source: Source, recipe: Recipe, decoded: bool, stem: str, scratch: Path):
        self.recipe, self._source, self._decoded = recipe, source, decoded
        self._writer = writer_for(recipe.format)
        self.paths = [scratch / f"{stem}{suffix}" for suffix in self._writer.SUFFIXES]
        self._stage_paths = {MAIN_STAGE: self.paths[0]}
        if source.later:
            folder = self.paths[0]
            folder.mkdir()
            self.paths, self._stage_paths = (
                [folder],
                {name: folder / (name + folder.suffix) for name in source.graphs},
            )

    @property
    def name(self) -> str:
        return self.paths[0].name

    @property
    def size_bytes(self) -> int:
        return sum(
            path.stat().st_size for path in (self.paths[0].iterdir() if self._source.later else self.paths)
        )

    def write(self, plan: Plan | None = None) -> Detector:
        """Write the files, check them against the device's rules, and open them as a user would."""
        self._convert(self.recipe.precision, plan)
        if self.recipe.device and self.recipe.engine:
            for path in self._stage_paths.values():
                check_file(path, self.recipe.device, self.recipe.engine)
        return self.open()

    def write_float(self) -> Detector:
        """The fp32 file to compare speed with. It stays on this machine, so no device's rules apply."""
        self._convert("fp32", None)
        self._converted.clear()
        return self.open()

    def open(self) -> Detector:
        # On the CPU even where this machine is a board: an accelerator would take minutes over each attempt.
        return Detector(self.paths[0], self.recipe.threads, accelerator="cpu")

    def publish(self, verification: dict[str, object], folder: Path) -> Path:
        self._save(replace(self._manifest, verification=verification))
        self._converted.clear()
        # The file that users name comes last, so that it never appears without its weights.
        for path in reversed(self.paths):
            (replace_folder if self._source.later else Path.replace)(path, folder / path.name)
        return folder / self.name

    def _convert(self, precision: str, plan: Plan | None) -> None:
        # Decoding is appended anew each time, since calibration rescales the source's weights.
        source, engine = with_decoding(self._source) if self._decoded else self._source, self.recipe.engine
        graphs = source.graphs
        if engine and engine.input_type == "float32":
            graphs[MAIN_STAGE] = source.graph.clone()
            plan = take_float_pixels(graphs[MAIN_STAGE], plan)
        plans = {MAIN_STAGE: plan, **plan.later} if plan else {}
        self._converted = {
            name: self._writer.convert(graph, precision, plans.get(name), engine)
            for name, graph in graphs.items()
        }
        self._manifest = replace(
            source.manifest,
            stages=tuple(replace(one.stage, name=name) for name, one in self._converted.items()),
            precision=precision,
            origin={**source.manifest.origin, **self.recipe.origin()},
            quantization={"int8_share": plan.int8_share, "float_layers": plan.float_layers} if plan else None,
        )
        self._save(self._manifest)

    def _save(self, manifest: Manifest) -> None:
        for name, converted in self._converted.items():
            try:
                converted.save(self._stage_paths[name], manifest.to_json())
            except OSError as error:
                raise InputError(
                    f"Cannot write to '{self.paths[0].parents[1]}' ({error.strerror or error}). "
                    "Make room there, or pass another -o."
                ) from error


def latency_ms(detector: Detector, image: ImageLike, prompted: bool) -> float:
    """The median whole call, on a frame of the input's own size."""
    frame = prepare(image, detector.manifest.preprocess)[0][0]
    call = partial(detector, frame, boxes=[0, 0, *frame.shape[1::-1]] if prompted else None)
    seconds = timeit.repeat(call, number=1, repeat=2)
    while len(seconds) < _TIMED_CALLS and sum(seconds) < _TIMED_SECONDS:
        seconds.append(timeit.timeit(call, number=1))
    return 1000 * statistics.median_low(seconds)
