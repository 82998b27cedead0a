"""Name the files, and refuse to replace one that was made another way."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any, Mapping, Sequence

from edgedet.errors import InputError, ModelError
from edgedet.export.recipes import Recipe
from edgedet.export.sources import model_name
from edgedet.runtime import Detector


def base_name(model: Any, weights: Path | None, name: str | None) -> str:
    """The name that the user gave, or else that of the file with the weights, or of the model."""
    if name is None:
        is_file = isinstance(model, (str, os.PathLike)) and Path(model).expanduser().is_file()
        return weights.stem if weights else Path(model).stem if is_file else model_name(model)
    if not name or Path(name).name != name:
        raise InputError(f"--name starts the files' names and cannot be {name!r}. Pass a folder as -o.")
    return name


def file_stem(name: str, variant: tuple[str, ...], recipe: Recipe) -> str:
    device = [recipe.device.name] if recipe.device else []
    return "-".join([name, *device, *variant, recipe.precision])


def digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:8]


def place_name(path: Path) -> str:
    """Tells day/images from night/images, without putting the user's folders into a file that ships."""
    return f"{path.resolve().name} ({digest(str(path.resolve()))})"


def check_replaceable(paths: Sequence[Path], options: Mapping[str, Any]) -> None:
    """Exporting again with the same options, as after more training, replaces the file."""
    path = next((path for path in paths if path.exists()), None)
    if path is None:
        return
    try:
        earlier = Detector(paths[0], threads=1, accelerator="cpu").manifest.origin.get("options")
    except ModelError:
        earlier = None
    if earlier is None:
        raise InputError(
            f"'{path}' exists and is no edgedet export. Pass --force to replace it, or another -o."
        )
    # A file cannot be judged by an option that its release did not record.
    changed = [name for name in earlier if earlier[name] != options.get(name)]
    if changed:
        raise InputError(
            f"'{path}' was made with other options ({', '.join(changed)}). Pass --force to replace it, or another -o."
        )
