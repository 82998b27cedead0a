"""The model files of one run: how they are given, described and told apart."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Sequence, Union

from edgedet.errors import InputError, ModelError
from edgedet.runtime import Detector
from edgedet.runtime.engines import ENGINES
from edgedet.runtime.manifest import MAIN_STAGE
from edgedet.runtime.network import graph_file

PathLike = Union[str, "os.PathLike[str]"]
Files = Union[PathLike, Iterable[PathLike]]


@dataclass(frozen=True)
class FileInfo:
    file: str
    precision: str
    engine: str
    engine_version: str
    size_mb: float
    accelerator: str
    """What really ran the graph."""

    @classmethod
    def of(cls, detector: Detector) -> FileInfo:
        engine, size_mb = detector.engine, detector.files.size / 1e6
        path = detector.path.parent if len(detector.manifest.stages) > 1 else detector.path
        return cls(
            str(path), detector.manifest.precision, engine.name, engine.version, size_mb, engine.accelerator
        )

    @property
    def runs_on(self) -> str:
        return f"{self.engine} {self.engine_version}".strip() + f" ({self.accelerator})"


def graphs_of(path: Path) -> list[Path]:
    """The graphs that opening a model may read, found without an engine: the host may lack the board's."""
    first = graph_file(path)
    if first.suffix.lower() not in ENGINES or not first.is_file():
        raise ModelError(
            f"Cannot open '{path}': it is not one of {', '.join(ENGINES)}, nor an export's folder."
        )
    return sorted(first.parent.glob(f"*{first.suffix}")) if first.stem == MAIN_STAGE else [first]


def distinct_paths(files: Files) -> list[Path]:
    """One path or several, in order, each file once."""
    by_target: dict[Path, Path] = {}
    for file in [files] if isinstance(files, (str, os.PathLike)) else files:
        path = Path(file).expanduser()
        by_target.setdefault(path.resolve(), path)
    if not by_target:
        raise InputError("No file was given. Name at least one exported file.")
    return list(by_target.values())


def require_files(paths: Iterable[Path]) -> None:
    """Before any device is reached."""
    for path in paths:
        if not path.exists():
            raise ModelError(f"Cannot open '{path}': there is no such file. Check the path.")


def short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """File names, or whole paths where two files share a name."""
    names = [path.name for path in paths]
    return {path: path.name if names.count(path.name) == 1 else str(path) for path in paths}
