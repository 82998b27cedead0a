"""What a user says of a model that cannot say it itself. docs/models.md lists the keys."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Collection, Mapping, Sequence

from edgedet.errors import ModelError
from edgedet.runtime.manifest import Preprocess, Thresholds
from edgedet.runtime.normalization import Normalization
from edgedet.toml import parse_toml

MAP_ROLES = (
    "boxes",
    "scores",
    "objectness",
    "class_ids",
    "count",
    "shifts",
    "embeddings",
    "packed",
    "coefficients",
    "prototypes",
)
"""The keys of a decoder, or of one of its levels, whose values name outputs."""

_REQUIRED = ("labels", "fit", "color", "mean", "std")
_OPTIONAL = ("decoder", "size", "layout", "pad_value", "conf", "iou", "nms", "max_detections")
_MAX_TEXT_MB = 4
_NOT_TEXT = re.compile(r"true|false|[-+]?[\d.]+", re.IGNORECASE)


@dataclass(frozen=True)
class Description:
    labels: tuple[str, ...]
    size: tuple[int, int] | None
    fit: str
    pad_value: int | tuple[int, ...]
    normalization: Normalization
    thresholds: Thresholds
    decoder: Mapping[str, Any]

    @classmethod
    def read(cls, source: Path | Mapping[str, Any]) -> Description:
        """From a TOML file, or from the same keys in a mapping."""
        try:
            return cls._from_keys(parse_toml(read_text(source)) if isinstance(source, Path) else source)
        except (TypeError, ValueError) as error:
            raise wrong_description(error, source if isinstance(source, Path) else None) from error

    @classmethod
    def _from_keys(cls, keys: Mapping[str, Any]) -> Description:
        def given(*names: str) -> dict[str, Any]:
            return {name: keys[name] for name in names if name in keys}

        if unknown := [key for key in keys if key not in _REQUIRED + _OPTIONAL]:
            raise ValueError(f"{unknown[0]!r} is none of the keys {', '.join(_REQUIRED + _OPTIONAL)}")
        if absent := [key for key in _REQUIRED if key not in keys]:
            raise ValueError(f"it lacks {', '.join(absent)}, and edgedet does not guess")
        if not isinstance(keys.get("nms", True), bool):
            raise ValueError("nms must be true or false")
        _refuse_quoted("description", keys)
        size = keys.get("size", 1)
        height, width = (size, size) if isinstance(size, int) else size
        preprocess = Preprocess(height, width, **given("fit", "pad_value"))
        limits = given("conf", "iou", "max_detections")
        return cls(
            labels=class_names(keys["labels"]),
            size=(height, width) if "size" in keys else None,
            fit=preprocess.fit,
            pad_value=preprocess.pad_value,
            normalization=Normalization(**given("mean", "std", "color", "layout")),
            thresholds=Thresholds(**(limits if keys.get("nms", True) else {**limits, "iou": None})),
            decoder=dict(keys.get("decoder", {})),
        )

    def preprocess(self, size: tuple[int, int]) -> Preprocess:
        return Preprocess(*size, self.fit, self.pad_value)

    def decoder_for(self, outputs: Sequence[str]) -> dict[str, Any]:
        """The decoder's parameters, with each output given by name. A description may give its position."""

        def name(output: str | int) -> str:
            if output in outputs:
                return str(output)
            if isinstance(output, int) and 0 <= output < len(outputs):
                return outputs[output]
            raise wrong_description(f"the model has no output {output!r}, only {', '.join(outputs)}")

        if "kind" not in self.decoder:
            raise wrong_description("it lacks a decoder with a kind")
        try:
            return map_outputs(self.decoder, name)
        except (LookupError, TypeError, AttributeError) as error:
            raise wrong_description(f"its decoder is malformed: {error!r}") from error


def class_names(labels: Any) -> tuple[str, ...]:
    """From a list, or from a mapping by id, which is how most frameworks hold them."""
    if isinstance(labels, Mapping):
        by_id = {str(key): name for key, name in labels.items()}
        if by_id.keys() != set(map(str, range(len(by_id)))):
            raise ValueError("labels by id must have every id from 0 up")
        labels = [by_id[str(index)] for index in range(len(by_id))]
    if isinstance(labels, str) or not isinstance(labels, Collection) or not len(labels):
        raise ValueError("labels must be a list of class names")
    return tuple(map(str, labels))


def _refuse_quoted(key: str, value: Any) -> None:
    """The text "false" would count as true. Labels and outputs may have any name."""
    if key in ("labels", "output") or (key in MAP_ROLES and not isinstance(value, Mapping)):
        return
    if isinstance(value, Mapping):
        for name, item in value.items():
            _refuse_quoted(name, item)
    elif isinstance(value, (list, tuple)):
        for item in value:
            _refuse_quoted(key, item)
    elif isinstance(value, str) and _NOT_TEXT.fullmatch(value.strip()):
        raise ValueError(f"{key} holds the text {value!r}; write it without quotes")


def map_outputs(parameters: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy of a decoder's parameters with `change` applied wherever they name an output."""

    def changed(place: Any) -> Any:
        if isinstance(place, Mapping):
            return {**place, "output": change(place["output"])}
        return list(map(change, place)) if isinstance(place, (list, tuple)) else change(place)

    copy = {key: changed(value) if key in MAP_ROLES else value for key, value in parameters.items()}
    if "levels" in copy:
        copy["levels"] = [map_outputs(level, change) for level in copy["levels"]]
    return copy


def wrong_description(cause: object, path: Path | None = None) -> ModelError:
    named = f" '{path}'" if path else ""
    return ModelError(f"The description{named} is wrong: {cause}. docs/models.md has a complete example.")


def read_text(path: Path) -> str:
    """A small file that accompanies a model."""
    try:
        if path.stat().st_size > _MAX_TEXT_MB * 2**20:
            raise ModelError(
                f"'{path}' is over the limit of {_MAX_TEXT_MB} MB. Check that it is the right file."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ModelError(f"'{path}' is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except OSError as error:
        raise ModelError(f"'{path}' cannot be read ({error.strerror}). Check the path.") from error
