"""Darknet's two files: the .cfg's sections, and the .weights' stream of numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edgedet.data.reading import filled_lines
from edgedet.errors import ModelError

# Far above any real count of filters, classes or pixels.
_MAX_NUMBER = 1_000_000


@dataclass(frozen=True)
class Section:
    kind: str
    where: str
    options: dict[str, str] = field(default_factory=dict)

    def numbers(self, key: str, default: float | None = None) -> list[float]:
        if key not in self.options and default is not None:
            return [default]
        try:
            values = [float(part) for part in self.options[key].split(",") if part]
        except (KeyError, ValueError):
            values = []
        if not values or not (np.abs(values) <= _MAX_NUMBER).all():
            raise self.error(f"needs a number for '{key}', of at most {_MAX_NUMBER}. Check the file")
        return values

    def integer(self, key: str, default: int | None = None, least: int = 0) -> int:
        value = int(self.numbers(key, default)[0])
        if value < least:
            raise self.error(f"needs '{key}' to be at least {least}. Check the file")
        return value

    def error(self, text: str) -> ModelError:
        return ModelError(f"{self.where}: [{self.kind}] {text}.")


def read_sections(path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, line in filled_lines(path):
        # Darknet drops all white space, and reads a value only as far as it makes sense.
        text, where = "".join(line.partition("#")[0].partition(";")[0].split()), f"'{path}', line {number}"
        key, equals, value = text.partition("=")
        if text.startswith("[") and text.endswith("]"):
            sections.append(Section(text[1:-1], where))
        elif equals and sections:
            if key != key.lower():
                raise ModelError(f"{where}: Darknet ignores '{key}'. Write it in lower case, or remove it.")
            sections[-1].options.setdefault(key, value)
        elif text:
            raise ModelError(
                f"{where} is neither a [section] nor an option of one. Pass a Darknet .cfg file."
            )
    if not sections or sections[0].kind not in ("net", "network"):
        raise ModelError(f"'{path}' does not start with a [net] section. Pass a Darknet .cfg file.")
    return sections


class Weights:
    """Hands out the file's numbers in order."""

    def __init__(self, path: Path):
        self._path = path
        major, minor = np.fromfile(path, "<i4", 2).tolist() if path.stat().st_size >= 20 else (0, 0)
        self.transposed = max(major, minor) > 1000
        """Whether fully connected layers are stored input by input."""
        # After the version comes the count of images seen, which grew to 64 bits in version 0.2.
        header = 20 if major * 10 + minor >= 2 and not self.transposed else 16
        self._left = np.fromfile(path, "<f4", offset=min(header, path.stat().st_size))

    def take(self, *shape: int) -> np.ndarray:
        count = math.prod(shape)
        if count > len(self._left):
            raise self._mismatch("ends before the last layer")
        taken, self._left = self._left[:count], self._left[count:]
        if not np.isfinite(taken).all():
            raise self._mismatch("holds NaN or infinity")
        return taken.reshape(shape)

    def check_used_up(self) -> None:
        if len(self._left):
            raise self._mismatch(f"has {len(self._left)} numbers more than the layers take")

    def _mismatch(self, text: str) -> ModelError:
        return ModelError(
            f"'{self._path}' {text}. Pass the whole file, with the .cfg that it was trained with."
        )
