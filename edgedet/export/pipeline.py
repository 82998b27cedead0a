"""The export, from a trained model to verified files."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from edgedet import __version__
from edgedet.data.classes import ClassMap, match_classes
from edgedet.devices import load_profile
from edgedet.errors import InputError
from edgedet.export.batch import Batch
from edgedet.export.image_sets import choose_images
from edgedet.export.int8 import Int8Planner
from edgedet.export.naming import base_name, digest, place_name
from edgedet.export.passes.split_weights import split_weights
from edgedet.export.recipes import choose_recipes
from edgedet.export.results import ExportedFile, ExportError
from edgedet.export.sources import Request, Source, load_source, model_name
from edgedet.export.sources.head import numbered_labels
from edgedet.export.verification import Verifier
from edgedet.progress import Progress, silent
from edgedet.runtime.description import Description, class_names

PathLike = str | os.PathLike[str]
_UNNAMED_CLASSES = "The model does not name its classes, so they are numbered. To name them, pass --labels."


def export(
    model: PathLike | Any,
    *,
    weights: PathLike | None = None,
    family: str | None = None,
    description: PathLike | Mapping[str, Any] | None = None,
    name: str | None = None,
    device: PathLike | None = None,
    formats: str | Iterable[str] | None = None,
    precision: str | Iterable[str] | None = None,
    outputs: str = "raw",
    size: int | tuple[int, int] | None = None,
    frame: tuple[int, int] | None = None,
    head: str | None = None,
    labels: Sequence[str] | Mapping[int, str] | None = None,
    calib: PathLike | None = None,
    val: PathLike | None = None,
    class_map: ClassMap | None = None,
    by_id: bool = False,
    max_drop: float = 1.0,
    keep_float: str | Sequence[str] = (),
    min_int8_share: float | None = None,
    min_mask_iou: float = 0.9,
    output: PathLike = ".",
    force: bool = False,
    trust: bool = False,
    progress: Progress = silent,
) -> list[ExportedFile]:
    """Write `model` in each format, and keep each file only if it detects what the model detects.

    `model` is a file, "torchvision:NAME", "effdet:NAME" or a torch module: see docs/models.md.
    `device` is a profile's name or file. Several precisions give a file each, from one calibration.
    `size` is one side or (height, width); `frame` is a camera's (width, height). The options are those of
    `edgedet export`, which docs/export.md describes.
    """
    if "" in (calib, val):
        raise InputError("--calib or --val is empty. Pass a path, or leave the option out.")
    recipes = choose_recipes(
        listed(formats), listed(precision), load_profile(device) if device else None, bool(calib)
    )
    in_int8 = [recipe for recipe in recipes if recipe.precision == "int8"]
    keep_float = listed(keep_float) or []
    output = Path(output).expanduser()
    if output.is_file():
        raise InputError(f"-o names the folder for the files, but '{output}' is a file. Pass a folder.")
    calib, val, weights = (Path(path).expanduser() if path else None for path in (calib, val, weights))
    _check_options((in_int8 or recipes)[0].precision, outputs, max_drop, keep_float)
    for option, share in {"--min-int8-share": min_int8_share, "--min-mask-iou": min_mask_iou}.items():
        if share is not None and not 0 <= share <= 1:
            raise InputError(f"{option} must be between 0 and 1, not {share}.")
    size = (int(size), int(size)) if isinstance(size, (int, np.integer)) else size
    request = Request(
        size, frame and frame[::-1], head, trust, family, weights, _read_description(description)
    )
    name, labels = base_name(model, weights, name), _read_labels(labels)
    options: dict[str, object] = {
        "calib": calib and place_name(calib),
        "val": val and place_name(val),
        "max_drop": max_drop,
        "keep_float": keep_float,
        "labels": labels and digest(*labels),
        "family": family,
        "description": request.description and digest(repr(request.description)),
    }
    with tempfile.TemporaryDirectory(prefix="edgedet-") as frames:
        images = choose_images(calib, val, Path(frames))
        if (class_map or by_id) and not images.labels:
            raise InputError(
                "--map and --by-id pair the classes of a labelled --val. Pass one, or leave them out."
            )
        (source,) = (load_source(one, request) for one in progress([model], f"Loading {model_name(model)}"))
        min_int8_share = source.int8_floor if min_int8_share is None else min_int8_share
        source = _described(source, labels, {**options, "min_int8_share": min_int8_share})
        for graph in source.graphs.values():
            split_weights(graph)
        if source.max_images:
            images = images.at_most(source.max_images)
        planner = None
        if in_int8:
            planner = Int8Planner(source, in_int8, images.calibration, keep_float, min_int8_share, progress)
        classes = None
        if images.labels:
            classes = match_classes(images.labels, source.manifest.labels, class_map, by_id=by_id)
        verifier = partial(
            Verifier,
            images=images,
            max_drop=max_drop,
            min_mask_iou=min_mask_iou,
            classes=classes,
            progress=progress,
        )
        batch = Batch(source, outputs == "decoded", images, planner, verifier)
        files = batch.write(recipes, name, output, force)
    notes = [*(images.labels.notes if images.labels else ())]
    if labels is None and list(source.manifest.labels) == numbered_labels(len(source.manifest.labels)):
        notes.append(_UNNAMED_CLASSES)
    files = [
        replace(file, notes=(*notes, *recipe.notes(bool(calib))), prompted=source.prompted)
        for file, recipe in zip(files, recipes)
    ]
    if any(file.path is None for file in files):
        raise ExportError(files)
    return files


def listed(choice: str | Iterable[str] | None) -> list[str] | None:
    return None if choice is None else list(dict.fromkeys([choice] if isinstance(choice, str) else choice))


def _check_options(precision: str, outputs: str, max_drop: float, keep_float: list[str]) -> None:
    if outputs not in ("raw", "decoded"):
        raise InputError(f"Choose the outputs 'raw' or 'decoded', not {outputs!r}.")
    if keep_float and precision != "int8":
        raise InputError(
            f"--keep-float has no meaning for {precision}. Leave it out, or export INT8 with --calib."
        )
    if not max_drop >= 0:
        raise InputError(f"--max-drop is in mAP points of 100 and cannot be {max_drop}. Pass 0 or more.")


def _read_labels(labels: Sequence[str] | Mapping[int, str] | None) -> tuple[str, ...] | None:
    try:
        return None if labels is None else class_names(labels)
    except ValueError as error:
        raise InputError(f"The {error}. Pass one name for each class.") from error


def _read_description(description: PathLike | Mapping[str, Any] | None) -> Description | None:
    if description is None:
        return None
    return Description.read(
        description if isinstance(description, Mapping) else Path(description).expanduser()
    )


def _described(source: Source, labels: Sequence[str] | None, options: dict[str, object]) -> Source:
    manifest = source.manifest
    if labels is not None and len(labels) != len(manifest.labels):
        raise InputError(
            f"{len(labels)} labels were given for {len(manifest.labels)} classes. Give one per class."
        )
    origin = {**manifest.origin, "edgedet": __version__, "options": options}
    return replace(source, manifest=replace(manifest, labels=tuple(labels or manifest.labels), origin=origin))
