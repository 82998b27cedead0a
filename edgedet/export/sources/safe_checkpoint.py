"""Load a checkpoint of pickled modules without running anything that it names.

torch's restricted unpickler builds tensors and plain containers. Every other name in the file gets an inert
stand-in that only holds attributes. Afterwards the stand-ins in the module tree, and only those, are given their
real class: no constructor runs, since some (a model built from its YAML) evaluate strings.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable
from zipfile import is_zipfile

from edgedet.errors import ModelError
from edgedet.extras import require

torch = require("torch", "torch")


class StandIn:
    pickled_name: str

    def __init__(self, *arguments: Any):
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def read_checkpoint(path: Path, trust: bool) -> Any:
    try:
        if trust:
            return torch.load(path, map_location="cpu", weights_only=False)
        # torch cannot list the names in its format from before 1.6, but reads a plain state dict from it.
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zipfile(path) else []
        stand_ins = [(type("StandIn", (StandIn,), {"pickled_name": name}), name) for name in names]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive or pickle can raise nearly anything.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        advice = (
            "" if trust else " If it is whole and you trust its author, pass --trust, which lets it run code."
        )
        raise ModelError(f"'{path}' cannot be read as a PyTorch checkpoint ({reason}).{advice}") from error


def pickled_network(checkpoint: Any) -> Any:
    """A training run's averaged model, where it kept one."""
    return (checkpoint.get("ema") or checkpoint.get("model")) if isinstance(checkpoint, dict) else None


def runnable(network: Any) -> Any:
    """In float32 and ready for inference, with the settings that torch has added since it was saved."""
    for module in network.modules():
        if isinstance(module, torch.nn.Upsample):
            vars(module).setdefault("recompute_scale_factor", None)
    return network.float().eval().requires_grad_(False)


def revive(module: Any, find_class: Callable[[str], Any]) -> Any:
    """Turn a tree of stand-ins into modules. `find_class` maps a pickled name to a class, or to None."""
    if not isinstance(module, StandIn):
        return module
    name = type(module).pickled_name
    real = find_class(name)
    if not (isinstance(real, type) and issubclass(real, torch.nn.Module)):
        raise ModelError(
            f"The checkpoint uses {name}, which edgedet will not import on a file's word. "
            "If you trust its author, make that class importable and pass --trust."
        )
    # A pickled bound method, such as a fused layer's `forward`, is code too.
    state = {key: value for key, value in vars(module).items() if not isinstance(value, StandIn)}
    revived: Any = object.__new__(real)
    torch.nn.Module.__setstate__(revived, state)
    for key, child in list(revived._modules.items()):
        revived._modules[key] = revive(child, find_class)
    return revived
