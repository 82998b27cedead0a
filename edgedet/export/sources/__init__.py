"""One module per way in. Each turns a trained model into a `Source`."""

from __future__ import annotations

import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from edgedet.errors import InputError, ModelError
from edgedet.export.sources.base import Request, Source

__all__ = ["Request", "Source", "load_source", "model_name"]

_FILES = {".pt": "checkpoint", ".onnx": "onnx_file", ".cfg": "darknet", ".weights": "darknet"}
# By the package that defines the model's class, which is also the prefix of a name such as "torchvision:NAME".
_LIBRARIES = {"torchvision": "torchvision_detector", "effdet": "efficientdet"}


def load_source(model: Any, request: Request) -> Source:
    """`model` is a file's path, "LIBRARY:NAME", a transformers model's folder or Hub name, or a torch module."""
    if not isinstance(model, (str, os.PathLike)):
        request.refuse_unused("a module", "family", "weights", "head")
        return _module("described" if request.description else _library_of(model)).from_module(
            model, request, model_name(model)
        )
    library, _, name = str(model).partition(":")
    if library in _LIBRARIES and name:
        request.refuse_unused(str(model), "family", "description", "head")
        return _module(_LIBRARIES[library]).from_name(name, request)
    path = Path(model).expanduser()
    if path.is_dir() or _is_hub_name(model):
        request.refuse_unused(f"'{model}'", "family", "description", "head", "weights")
        return _module("transformers_detector").load(str(model), request)
    if not path.is_file():
        raise ModelError(f"There is no model file at '{path}'. Check the path.")
    kind = _FILES.get(path.suffix.lower())
    if kind is None:
        raise ModelError(
            f"Cannot export '{path}'. Pass one of these kinds of file: {', '.join(_FILES)}. A state dict is the "
            "--weights of torchvision:NAME or effdet:NAME."
        )
    used = {"onnx_file": ("family", "description", "head"), "darknet": ("weights",), "checkpoint": ("head",)}[
        kind
    ]
    request.refuse_unused(f"'{path}'", *sorted({"family", "description", "head", "weights"}.difference(used)))
    return _module(kind).load(path, request)


def model_name(model: Any) -> str:
    """A file's name, a library's name for a model, or a module's class."""
    if not isinstance(model, (str, os.PathLike)):
        return type(model).__name__.lower()
    library, _, name = str(model).partition(":")
    return name if library in _LIBRARIES and name else Path(os.path.abspath(model)).name  # noqa: PTH100 Links keep their names.


def _is_hub_name(model: Any) -> bool:
    """OWNER/NAME. What looks like a mistyped path is never sent to the Hub."""
    if not (isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)):
        return False
    return not Path(model).parent.exists() and not re.fullmatch(r"\.([a-z]+|h5)", Path(model).suffix.lower())


def _library_of(module: Any) -> str:
    packages = [kind.__module__.partition(".")[0] for kind in type(module).__mro__]
    if "torch" not in packages:
        raise InputError(f"Cannot export a {type(module).__name__}. Pass a file's path or a torch module.")
    for package in filter(_LIBRARIES.__contains__, packages):
        return _LIBRARIES[package]
    raise InputError(
        f"edgedet does not know the preprocessing and outputs of {type(module).__name__}. Pass a description "
        "(see docs/models.md), an Ultralytics model's .pt file, or the folder of transformers' save_pretrained."
    )


def _module(name: str) -> Any:
    return import_module(f"{__name__}.{name}")
