"""Write files whole or not at all."""

from __future__ import annotations

import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """A hidden scratch folder inside `folder`, from which a rename publishes a file in one step."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".edgedet-", dir=folder) as scratch:
        yield Path(scratch)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    with staging_folder(path.parent) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


def replace_folder(new: Path, target: Path) -> None:
    """Publish a folder by a rename, so that `target` never holds a mix. What else the old one held moves over."""
    old = new.with_name(f"{new.name}.old")
    if target.exists():
        target.rename(old)
    try:
        new.rename(target)
    except BaseException:
        if old.exists():
            old.rename(target)
        raise
    for extra in old.glob("*"):
        if not (target / extra.name).exists():
            extra.rename(target / extra.name)
