"""Pair a dataset's classes with a model's by name, whatever their ids."""

from __future__ import annotations

import re
import shlex
import unicodedata
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Mapping, Sequence, Union

import numpy as np

from edgedet.data.dataset import Annotations, Dataset
from edgedet.errors import InputError
from edgedet.runtime import Detections

ClassMap = Mapping[str, Union[str, Sequence[str]]]

_ALL_OTHERS = "*"
_UNSCORED = -1
_VOC_TO_COCO = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
_NAMES_SHOWN = 12


@dataclass(frozen=True, eq=False)
class ClassMatch:
    """The classes that are scored, and how both sides' ids become theirs. Other classes are dropped."""

    names: tuple[str, ...]
    from_dataset: np.ndarray
    from_model: np.ndarray
    left_out: tuple[str, ...] = ()
    """The dataset's classes that have objects but are not scored."""

    def scores(self, annotations: Annotations) -> np.ndarray:
        """Which of the objects are of a scored class."""
        return self.from_dataset[annotations.class_ids] != _UNSCORED

    def annotations(self, annotations: Annotations) -> Annotations:
        kept = annotations[self.scores(annotations)]
        kept.class_ids = self.from_dataset[kept.class_ids]
        return kept

    def detections(self, found: Detections) -> Detections:
        kept = found[self.from_model[found.class_ids] != _UNSCORED]
        return replace(kept, class_ids=self.from_model[kept.class_ids], class_names=self.names)


def match_classes(
    dataset: Dataset, labels: Sequence[str], class_map: ClassMap | None = None, *, by_id: bool = False
) -> ClassMatch:
    """Every class that has objects in `dataset` must find one among a model's `labels`.

    Args:
        class_map: From a dataset's class to the model's label or labels for it. "" leaves the class out,
            and {"*": ""} leaves out all that match nothing. Classes with the same label are scored as one.
        by_id: Pair classes by position. That is the rule anyway for a dataset that has no names.
    """
    targets = _targets(dataset, labels, by_id or not dataset.named)
    class_map = dict(class_map or {})
    rest = class_map.pop(_ALL_OTHERS, None)
    for name, wanted in class_map.items():
        for class_id in _required(name, dataset.names, "dataset"):
            targets[class_id] = _label_ids(wanted, labels)
    present = set(np.concatenate([sample.annotations.class_ids for sample in dataset.samples]).tolist())
    unmatched = [class_id for class_id in sorted(present) if class_id not in targets]
    if unmatched and rest is None:
        raise _unmatched_error([dataset.names[class_id] for class_id in unmatched], labels)
    targets.update({class_id: _label_ids(rest or "", labels) for class_id in unmatched})
    if present and not any(targets[class_id] for class_id in present):
        raise InputError(
            "--map leaves out every class of the dataset. Pair at least one with a label of the model."
        )
    left_out = tuple(dataset.names[class_id] for class_id in sorted(present) if not targets[class_id])
    return replace(_merged(targets, dataset.names, labels), left_out=left_out)


def match_models(reference: Sequence[str], labels: Sequence[str]) -> ClassMatch:
    """Number a model's labels as the reference does. Those that the reference lacks follow its own."""
    names = (*reference, *(label for label in labels if not same_names(label, reference)))
    if len(names) == len(reference) + len(labels):
        raise InputError(
            f"The reference has the classes {_listed(reference)}, and the file none of them: {_listed(labels)}. "
            "Compare exports of the same model."
        )
    return ClassMatch(
        names, np.arange(len(reference)), np.array([same_names(label, names)[0] for label in labels])
    )


def same_names(name: str, names: Sequence[str]) -> tuple[int, ...]:
    """The positions of `name`: exactly as written, or else whatever its case, spacing or VOC spelling."""
    exact = tuple(index for index, other in enumerate(names) if other == name)
    key = _plain(name)
    return exact or tuple(index for index, other in enumerate(names) if _plain(other) == key)


@lru_cache(maxsize=None)
def _plain(name: str) -> str:
    plain = re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
    return _VOC_TO_COCO.get(plain, plain)


def _targets(dataset: Dataset, labels: Sequence[str], by_id: bool) -> dict[int, tuple[int, ...]]:
    """By the dataset's class id, the model's ids for the classes that it has."""
    if by_id:
        return {class_id: (class_id,) for class_id in range(min(len(dataset.names), len(labels)))}
    own = [same_names(name, labels) for name in dataset.names]
    grouped = [same_names(dataset.groups[name], labels) for name in dataset.names] if dataset.groups else []
    # One naming serves all classes: a word such as "danger" is both a sign and a group.
    best = max(own, grouped, key=lambda naming: len(set(naming) - {()}))
    return {class_id: ids for class_id, ids in enumerate(best) if ids}


def _required(name: str, names: Sequence[str], owner: str) -> tuple[int, ...]:
    found = same_names(name, names)
    if not found:
        raise InputError(f"--map names {name!r}, but the {owner} has no such class. It has: {_listed(names)}")
    return found


def _label_ids(wanted: str | Sequence[str], labels: Sequence[str]) -> tuple[int, ...]:
    names = [wanted] if isinstance(wanted, str) else wanted
    return tuple(
        sorted({label_id for name in names if name for label_id in _required(name, labels, "model")})
    )


def _merged(
    targets: Mapping[int, tuple[int, ...]], names: Sequence[str], labels: Sequence[str]
) -> ClassMatch:
    members: dict[tuple[int, ...], list[int]] = {}
    for class_id, label_ids in sorted(targets.items()):
        if label_ids:
            members.setdefault(label_ids, []).append(class_id)
    from_dataset, from_model = np.full(len(names), _UNSCORED), np.full(len(labels), _UNSCORED)
    scored: list[str] = []
    for label_ids, class_ids in members.items():
        for label_id in label_ids:
            if from_model[label_id] != _UNSCORED:
                raise InputError(
                    f"The model's {labels[label_id]!r} would count as both {scored[from_model[label_id]]!r} and "
                    f"{names[class_ids[0]]!r}. Give them the same labels with --map, or different ones."
                )
        from_dataset[class_ids] = from_model[list(label_ids)] = len(scored)
        own_name = len(class_ids) == 1 and not names[class_ids[0]].isdecimal()
        scored.append(names[class_ids[0]] if own_name else labels[label_ids[0]])
    return ClassMatch(tuple(scored), from_dataset, from_model)


def _unmatched_error(names: Sequence[str], labels: Sequence[str]) -> InputError:
    likely = (get_close_matches(names[0].lower(), labels) or labels)[0]
    hint = " Codes such as /m/01g317 need Open Images' class descriptions beside the CSV." * names[
        0
    ].startswith("/m/")
    return InputError(
        f"The model has no class for the dataset's {_listed(names)}. The model's are: {_listed(labels)}. "
        f"Pair them as in --map {shlex.quote(f'{names[0]}={likely}')}, or by position with --by-id. "
        f"--map '{_ALL_OTHERS}=' leaves out those that match nothing.{hint}"
    )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
