"""A phone as a target. LiteRT's `benchmark_model` runs the graph there; pre- and postprocessing stay on the host."""

from __future__ import annotations

import math
import secrets
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Mapping, Sequence

import numpy as np

from edgedet import __version__
from edgedet.devices import Conditions
from edgedet.devices.sensors import Reading
from edgedet.errors import InputError
from edgedet.runtime import Detector
from edgedet.runtime.engines import Engine
from edgedet.runtime.engines.refusal import CPU, unusable
from edgedet.runtime.manifest import Stage
from edgedet.runtime.network import graph_file
from edgedet.validate.answers import DeviceError, last_line
from edgedet.validate.files import FileInfo, PathLike
from edgedet.validate.machine import Machine
from edgedet.validate.predict import Calls, LocalPredictor, Predictor
from edgedet.validate.remote import android_output
from edgedet.validate.remote.android_output import ENGINE
from edgedet.validate.timing import Percentiles, Schedule, Timing

_DELEGATE_FLAGS = {CPU: "use_xnnpack", "gpu": "use_gpu", "nnapi": "use_nnapi"}
_ONE_RUN = {"num_runs": 1, "warmup_runs": 0, "min_secs": 0, "warmup_min_secs": 0}
_MAX_SECONDS = 3600
_ADB_SECONDS = 600
_CLEANUP_SECONDS = 15
# Phones mix fast and slow cores, and a thread on a slow one holds up the rest.
_MAX_DEFAULT_THREADS = 4


class Phone:
    timing_notes: tuple[str, ...] = (
        f"Times are of inference alone, as {ENGINE} measures it on random input. "
        "An app adds its own pre- and postprocessing.",
    )

    def __init__(self, address: str, accelerator: str | None, program: PathLike | None) -> None:
        self._address, self._accelerator = address, accelerator or CPU
        if self._accelerator not in _DELEGATE_FLAGS:
            raise unusable(self._accelerator, ENGINE, "it is unknown", f"Use {', '.join(_DELEGATE_FLAGS)}.")
        if program is None or not Path(program).expanduser().is_file():
            raise InputError(
                f"--on adb:// needs LiteRT's {ENGINE}, built for the phone. Pass that file as --benchmark-model."
            )
        if not shutil.which("adb"):
            raise InputError("--on adb:// needs the adb program. Install Android's platform tools.")
        serial = address.partition("://")[2].rstrip("/")
        self._adb = ["adb", "-s", serial] if serial else ["adb"]
        self._folder = f"/data/local/tmp/edgedet-{secrets.token_hex(6)}"
        self._models: dict[Path, str] = {}
        self._readings: list[Reading] = []
        self.machine = self._describe()
        try:
            self._call("shell", f"mkdir {self._folder}")
            self._call("push", str(Path(program).expanduser().absolute()), f"{self._folder}/{ENGINE}")
            self._call("shell", f"chmod 755 {self._folder}/{ENGINE}")
        except BaseException:
            self.close()
            raise

    def predictors(
        self, paths: Sequence[Path], threads: int | None, calls: Calls
    ) -> tuple[list[Predictor], int]:
        self._readings = [self._thermal()]
        detectors = [host_detector(path) for path in paths]
        for detector in detectors:
            detector.engine = PhoneEngine(self, detector.path, self._threads(threads), detector.engine)
        return [LocalPredictor(detector, calls) for detector in detectors], 1

    def finish_predicting(self) -> Conditions:
        return Conditions.over([*self._readings, self._thermal()])

    def time(self, path: Path, threads: int | None, images: Sequence[Path], schedule: Schedule) -> Timing:
        detector, threads, before = host_detector(path), self._threads(threads), self._thermal()
        log = self.run(
            detector.path,
            threads,
            num_runs=1 if schedule.duration else schedule.runs,
            min_secs=schedule.duration or 0,
            max_secs=(schedule.duration or 0) + _MAX_SECONDS,
            warmup_runs=max(schedule.warmup, 1),  # It times the first call only in a warm-up.
            warmup_min_secs=0,
            report_peak_memory_footprint="true",
        )
        figures = android_output.statistics(log)
        ms = {name: microseconds / 1000 for name, microseconds in figures.items()}
        return Timing(
            replace(
                FileInfo.of(detector), engine=ENGINE, engine_version="", accelerator=self.delegation(log)
            ),
            threads,
            int(figures["count"]),
            load_ms=ms["init"],
            first_call_ms=ms["first"],
            warmup_ms=ms["warmup"] * max(schedule.warmup, 1),
            latency_ms={"inference": Percentiles(ms.get("median"), None, None, ms["avg"])},
            fps=1000 / ms["avg"],
            peak_memory_mb=android_output.peak_memory_mb(log),
            timeline_ms=[],
            conditions=Conditions.over([before, self._thermal()]),
        )

    def run(self, path: Path, threads: int, **flags: float | str) -> str:
        """The log of one run of the program."""
        if path not in self._models:
            self._models[path] = f"model{len(self._models)}.tflite"
            self._call("push", str(path.absolute()), f"{self._folder}/{self._models[path]}")
        flags.update(
            {"graph": self._models[path], "num_threads": threads, _DELEGATE_FLAGS[self._accelerator]: "true"}
        )
        words = shlex.join(f"--{name}={value}" for name, value in flags.items())
        seconds = _ADB_SECONDS + float(flags.get("max_secs", 0))
        return self._call(
            "shell", f"cd {self._folder} && rm -f outputs && ./{ENGINE} {words}", seconds=seconds
        )

    def infer(self, path: Path, threads: int, name: str, pixels: np.ndarray) -> bytes:
        """All the outputs, back to back in the file's order."""
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "tensor")
            file.write_bytes(pixels.tobytes())
            self._call("push", str(file), f"{self._folder}/input")
            log = self.run(
                path,
                threads,
                input_layer=name,
                input_layer_shape=",".join(map(str, pixels.shape)),
                input_layer_value_files=f"{name.replace(':', '::')}:input",
                output_filepath="outputs",
                **_ONE_RUN,
            )
            self.delegation(log)
            self._call("pull", f"{self._folder}/outputs", str(file))
            return file.read_bytes()

    def delegation(self, log: str) -> str:
        return android_output.delegation(log, self._accelerator)

    def close(self) -> None:
        with suppress(DeviceError):
            self._call("shell", f"rm -rf {self._folder}", seconds=_CLEANUP_SECONDS)

    def _threads(self, threads: int | None) -> int:
        return threads or min(self.machine.cores, _MAX_DEFAULT_THREADS)

    def _describe(self) -> Machine:
        names = ("ro.product.model", "ro.product.cpu.abi", "ro.build.version.release")
        answer = self._call("shell", "; ".join([*(f"getprop {name}" for name in names), "cat /proc/cpuinfo"]))
        model, abi, release, *cpuinfo = [*answer.splitlines(), "", "", ""]
        cores = sum(line.startswith("processor") for line in cpuinfo) or 1
        return Machine(
            model, abi, cores, f"Android {release}", None, None, __version__, address=self._address
        )

    def _thermal(self) -> Reading:
        return android_output.thermal_reading(self._call("shell", "dumpsys thermalservice || true"))

    def _call(self, *arguments: str, seconds: float = _ADB_SECONDS) -> str:
        fix = f"Check that `adb devices` lists the phone, and that {ENGINE} is built for it."
        try:
            done = subprocess.run(
                [*self._adb, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise DeviceError(f"{self._address} gave no answer in {seconds:g} seconds. {fix}") from None
        if done.returncode:
            raise DeviceError(
                f"adb {arguments[0]} failed on {self._address} ({last_line(done.stdout)}). {fix}"
            )
        return done.stdout


def host_detector(path: Path) -> Detector:
    if graph_file(path).suffix.lower() != ".tflite":
        raise InputError(
            f"--on adb:// runs only .tflite files, not '{path}'. Export with --device android-cpu."
        )
    detector = Detector(path, 1, accelerator=CPU)
    if len(detector.manifest.stages) > 1:
        raise InputError(
            f"'{path}' has several stages, and {ENGINE} runs one graph. Measure it here, or with --on ssh://."
        )
    return detector


class PhoneEngine:
    """Takes the place of the host's engine, of which it keeps only the description of the file."""

    name, version = ENGINE, ""

    def __init__(self, phone: Phone, path: Path, threads: int, host: Engine) -> None:
        self._phone, self._path, self._stage = phone, path, host.signature()
        self.threads, self.metadata = threads, host.metadata
        self.accelerator = phone.delegation(phone.run(path, threads, **_ONE_RUN))

    def signature(self) -> Stage:
        return self._stage

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        ((name, pixels),) = inputs.items()
        data = self._phone.infer(self._path, self.threads, name, pixels)
        tensors = self._stage.outputs
        ends = np.cumsum([math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize for tensor in tensors])
        if len(data) != ends[-1]:
            raise DeviceError(
                f"{ENGINE} wrote {len(data)} bytes of outputs, not {ends[-1]}. Use a newer build."
            )
        return {
            tensor.name: np.frombuffer(data[start:end], tensor.dtype).reshape(tensor.shape).copy()
            for tensor, start, end in zip(tensors, [0, *ends], ends)
        }
