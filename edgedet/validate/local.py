"""This machine as a target."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, Sequence

from edgedet.devices import Conditions, Monitor
from edgedet.errors import ModelError
from edgedet.runtime import Detector
from edgedet.runtime.engines.refusal import CPU
from edgedet.runtime.parallel import share_cores
from edgedet.validate.answers import checked, last_line
from edgedet.validate.machine import Machine
from edgedet.validate.predict import Calls, LocalPredictor, Predictor
from edgedet.validate.timing import Schedule, Timing

# The child imports from where this process does, not from its working directory.
_CHILD = (
    "import sys; sys.path[:] = sys.argv[1:]; import json; from {module} import answer; "
    "print('', json.dumps(answer(**json.load(sys.stdin))), sep='\\n')"
)


def run_child(
    module: str, request: dict[str, Any], seconds: float | None = None
) -> subprocess.CompletedProcess[str]:
    """Call a module's `answer` in a fresh process. The last line of its output is the result, as JSON."""
    return subprocess.run(
        [sys.executable, "-c", _CHILD.format(module=module), *sys.path],
        input=json.dumps(request, default=str),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=seconds,
    )


class ThisMachine:
    timing_notes: tuple[str, ...] = ()

    def __init__(self, accelerator: str | None) -> None:
        self.machine, self._accelerator = Machine.this(), accelerator
        self._monitor: Monitor | None = None

    def predictors(
        self, paths: Sequence[Path], threads: int | None, calls: Calls
    ) -> tuple[list[Predictor], int]:
        workers, engine_threads = share_cores(threads)
        opened: list[Predictor] = [
            LocalPredictor(Detector(path, engine_threads, accelerator=self._accelerator), calls, workers)
            for path in paths
        ]
        self._monitor = Monitor()
        # A GPU gains nothing from a copy of the model for each core, and may lack the memory.
        return opened, workers if all(predictor.info.accelerator == CPU for predictor in opened) else 1

    def finish_predicting(self) -> Conditions:
        monitor, self._monitor = self._monitor, None
        return monitor.finish() if monitor else Conditions()

    def time(self, path: Path, threads: int | None, images: Sequence[Path], schedule: Schedule) -> Timing:
        request = {"file": path, "threads": threads, "accelerator": self._accelerator, "images": images}
        child = run_child("edgedet.validate.timing", {**request, "schedule": asdict(schedule)})
        if child.returncode:
            raise ModelError(
                f"Running '{path}' ended with status {child.returncode} ({last_line(child.stderr)}). "
                "Check that this machine has the memory for it, and an engine built for its processor."
            )
        return Timing.from_fields(**checked(json.loads(last_line(child.stdout))))

    def close(self) -> None:
        self.finish_predicting()
