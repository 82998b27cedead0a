"""Open an export: one file, or a folder with a file for each stage."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

import numpy as np

from edgedet.errors import ModelError
from edgedet.runtime.decoders import build_decoder
from edgedet.runtime.engines import ENGINES, Engine, load_engine
from edgedet.runtime.foreign import translate
from edgedet.runtime.manifest import MAIN_STAGE, METADATA_KEY, Manifest


class Network:
    """`path` and `engine` are the first stage's, which takes the image. `decode` runs the later stages."""

    def __init__(self, path: Path, threads: int | None, accelerator: str | None):
        self.path = graph_file(path)
        try:
            self.engine = load_engine(self.path, threads, accelerator)
            if METADATA_KEY in self.engine.metadata:
                self.manifest = Manifest.from_json(self.engine.metadata[METADATA_KEY])
                self.manifest.check_against(self.engine.signature())
            else:
                self.manifest = translate(self.path, self.engine)
            self.stage_paths = [self.path]
            later = {
                stage.name: self._open_stage(stage.name, accelerator) for stage in self.manifest.stages[1:]
            }

            def run(stage: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
                return later[stage].run(inputs)

            self.decode = build_decoder(self.manifest, run=run)
        except ModelError as error:
            raise ModelError(f"Cannot open '{path}': {error}") from error

    def _open_stage(self, name: str, accelerator: str | None) -> Engine:
        path = self.path.with_name(name + self.path.suffix)
        if not path.is_file():
            raise ModelError(f"its stage {path.name} is missing. Copy the whole folder.")
        engine = load_engine(path, self.engine.threads, accelerator)
        if engine.metadata.get(METADATA_KEY) != self.engine.metadata[METADATA_KEY]:
            raise ModelError(f"its stage {path.name} is from another export. Copy the whole folder again.")
        self.manifest.check_against(engine.signature(), name)
        self.stage_paths.append(path)
        return engine


def graph_file(path: Path) -> Path:
    """A folder stands for its first stage, or for the one OpenVINO graph in it."""
    if not path.is_dir():
        return path
    first_stages = [first for suffix in ENGINES if (first := path / (MAIN_STAGE + suffix)).is_file()]
    graphs = first_stages or list(path.glob("*.xml"))
    return graphs[0] if len(graphs) == 1 else path
