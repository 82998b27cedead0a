"""The bytes of an opened model, from which another process, machine or engine opens the very same one."""

from __future__ import annotations

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Mapping, Sequence

# What an engine reads beside a graph, and what describes another tool's file.
_COMPANIONS = {
    ".onnx": ("{name}.data", "{name}_data", "{stem}.toml"),
    ".tflite": ("{stem}.toml", "{stem}.txt", "labelmap.txt"),
    ".xml": ("{stem}.bin", "{stem}.toml", "{stem}.yaml", "metadata.yaml"),
}


@dataclass(frozen=True)
class ModelFiles:
    graphs: tuple[str, ...]
    """The path of each stage; they share a folder. Text, since a Windows path does not unpickle on Linux."""
    first_name: str
    contents: Mapping[str, bytes] = field(repr=False)
    """By file name."""

    @classmethod
    def read(cls, graphs: Sequence[Path]) -> ModelFiles:
        paths = [
            graph.with_name(pattern.format(name=graph.name, stem=graph.stem))
            for graph in graphs
            for pattern in ("{name}", *_COMPANIONS[graph.suffix.lower()])
        ]
        contents = {path.name: path.read_bytes() for path in paths if path.is_file()}
        return cls(tuple(map(str, graphs)), graphs[0].name, contents)

    @property
    def size(self) -> int:
        return sum(map(len, self.contents.values()))

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The first graph's path: where it was if nothing has changed there, else in a temporary folder."""
        if self._are_in_place():
            yield Path(self.graphs[0])
            return
        with tempfile.TemporaryDirectory(prefix="edgedet-") as folder:
            for name, content in self.contents.items():
                Path(folder, name).write_bytes(content)
            yield Path(folder, self.first_name)

    def _are_in_place(self) -> bool:
        try:
            return self.read([Path(graph) for graph in self.graphs]) == self
        except OSError:
            return False
