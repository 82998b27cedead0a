"""Weights saved without their model, for the families that are built by name."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

from edgedet.errors import InputError, ModelError
from edgedet.export.sources.safe_checkpoint import read_checkpoint, torch

# Where training scripts keep the weights, the best first.
_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_WRAPPERS = ("module.", "_orig_mod.", "model.")


def read_state_dict(name: str, path: Path | None, trust: bool) -> dict[str, Any]:
    if path is None or not path.is_file():
        raise InputError(
            f"{name} needs its state dict, and edgedet downloads nothing. Pass the file as --weights."
        )
    saved = read_checkpoint(path, trust)
    if isinstance(saved, Mapping):
        saved = next((saved[key] for key in _KEYS if isinstance(saved.get(key), Mapping)), saved)
    if not (isinstance(saved, Mapping) and saved and all(map(torch.is_tensor, saved.values()))):
        raise ModelError(f"'{path}' holds no state dict. Save one with torch.save(model.state_dict(), path).")
    # effdet's training wrapper stores its anchors beside the model.
    state = {key: tensor for key, tensor in saved.items() if not key.endswith("anchors.boxes")}
    return _unwrapped(state)


def _unwrapped(state: dict[str, Any]) -> dict[str, Any]:
    for prefix in _WRAPPERS:
        if state and all(key.startswith(prefix) for key in state):
            return _unwrapped({key.removeprefix(prefix): tensor for key, tensor in state.items()})
    return state


def class_count(name: str, state: Mapping[str, Any], class_head: str, box_head: str | None = None) -> int:
    """The last layers of the two heads have as many anchors, with 4 values or one value a class."""

    def widths(head: str) -> list[int]:
        return [
            len(tensor) for key, tensor in state.items() if key.startswith(head) and tensor.ndim in (2, 4)
        ]

    scores, boxes = (
        widths(class_head),
        [width for width in widths(box_head) if width % 4 == 0] if box_head else [4],
    )
    if not (scores and boxes):
        raise _mismatch(name, f"they lack {class_head}")
    return scores[-1] * 4 // boxes[-1]


def fill(name: str, module: Any, state: Mapping[str, Any]) -> Any:
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise _mismatch(name, " ".join(str(error).split())[:300]) from error
    return module.eval()


def _mismatch(name: str, cause: str) -> ModelError:
    return ModelError(
        f"The weights do not fit {name} ({cause}). Check the name, or pass export() the model itself."
    )
