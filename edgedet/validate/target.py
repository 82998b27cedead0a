"""Where files run: on this machine, on a board over ssh, or on a phone over adb."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import ContextManager, Protocol, Sequence

from edgedet.devices import Conditions
from edgedet.errors import InputError
from edgedet.validate.files import PathLike
from edgedet.validate.local import ThisMachine
from edgedet.validate.machine import Machine
from edgedet.validate.predict import Calls, Predictor
from edgedet.validate.remote.adb import Phone
from edgedet.validate.remote.ssh import SshBoard
from edgedet.validate.timing import Schedule, Timing


class Target(Protocol):
    machine: Machine
    timing_notes: tuple[str, ...]
    """What a reader of its timings must know."""

    def predictors(
        self, paths: Sequence[Path], threads: int | None, calls: Calls
    ) -> tuple[list[Predictor], int]:
        """Open the files, and start watching the sensors. Also says how many threads may call the predictors."""

    def finish_predicting(self) -> Conditions:
        """The conditions since `predictors`."""

    def time(self, path: Path, threads: int | None, images: Sequence[Path], schedule: Schedule) -> Timing:
        """In a process of its own, so that no other file adds to its load time or memory."""

    def close(self) -> None:
        """Leave no file and no process."""


def open_target(
    on: str | None, accelerator: str | None, python: str | None, benchmark_model: PathLike | None
) -> ContextManager[Target]:
    scheme = on.partition("://")[0] if on is not None and "://" in on else on and "other"
    if scheme not in (None, "ssh", "adb"):
        raise InputError(f"--on takes ssh://user@host[:port] or adb://[serial], not {on!r}.")
    if python is not None and scheme != "ssh":
        raise InputError("--python names an interpreter on a board. Add --on ssh://user@host.")
    if benchmark_model is not None and scheme != "adb":
        raise InputError("--benchmark-model names a program for a phone. Add --on adb://.")
    if on is None:
        return closing(ThisMachine(accelerator))
    if scheme == "ssh":
        return closing(SshBoard(on, accelerator, python or "python3"))
    return closing(Phone(on, accelerator, benchmark_model))
