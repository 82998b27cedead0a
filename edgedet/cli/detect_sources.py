"""What `detect`'s arguments stand for, and where each one's annotated copy goes. All is checked before any runs."""

from __future__ import annotations

import glob
import os
import re
import time
from pathlib import Path
from typing import Sequence

from edgedet.errors import InputError
from edgedet.runtime.addresses import Address
from edgedet.runtime.images import find_images
from edgedet.runtime.pictures import picture_paths
from edgedet.runtime.video_writer import require_replaceable


def find_sources(arguments: Sequence[str]) -> list[Path | Address]:
    """Images are paths and videos are addresses, in the order given and each once."""
    sources = list(dict.fromkeys(source for argument in arguments for source in _expanded(argument)))
    for source in sources[:-1]:
        if isinstance(source, Address) and source.is_endless:
            raise InputError(
                f"'{source.name}' never ends, so the sources after it would never run. "
                "Start one `edgedet detect` for each camera."
            )
    return sources


def _expanded(argument: str) -> Sequence[Path | Address]:
    # A folder may be named like a camera.
    if Path(argument).is_dir() or not (address := Address.parse(argument)).is_video:
        return find_images(argument)
    if address.kind != "file" or Path(address.target).exists():
        return [address]
    matches = sorted(glob.glob(str(Path(argument).expanduser()), recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(f"'{argument}' does not exist and matches no video. Check the path.")
    return list(map(Address.parse, matches))


def annotated_paths(sources: Sequence[Path | Address], folder: Path) -> dict[Path | Address, Path]:
    """Pictures that an earlier run left in `folder` are no sources, and are left out."""
    images = [source for source in sources if isinstance(source, Path)]
    videos = [source for source in sources if isinstance(source, Address)]
    paths: dict[Path | Address, Path] = {}
    paths.update((picture_paths(images, folder) if images else {}).items())
    files = {video: Path(os.path.normpath(video.target)) for video in videos if video.kind == "file"}
    for video in videos:
        if video in files:
            path = folder / files[video].relative_to(
                os.path.commonpath([file.parent for file in files.values()])
            )
            path = path if path.suffix.lower() == ".mp4" else path.with_name(f"{path.name}.mp4")
        else:
            # What a camera saw cannot be drawn again, so a later run gets another name.
            words = re.findall(r"[^\W_]+", video.name)
            path = folder / f"{'-'.join(words)}-{time.strftime('%Y%m%d-%H%M%S')}.mp4"
        if path in paths.values() or path.resolve() in map(Path.resolve, files.values()):
            raise InputError(f"Saving would overwrite '{path}', which this run needs. Pass another folder.")
        require_replaceable(path)
        paths[video] = path
    return {source: paths[source] for source in sources if source in paths}
