"""OpenVINO IR files: an .xml graph beside its .bin weights."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from edgedet.errors import ModelError
from edgedet.extras import require
from edgedet.runtime.engines.refusal import CPU, explained_refusal, unusable
from edgedet.runtime.manifest import MAIN_STAGE, Stage, Tensor


class OpenVINO:
    name = "OpenVINO"
    format = "openvino"

    def __init__(self, path: Path, threads: int, accelerator: str):
        ov = require("openvino", "openvino")
        self.version = ov.get_version().partition("-")[0]
        weights = path.with_suffix(".bin")
        if not weights.is_file():
            raise ModelError(f"its weights, {weights.name}, are not beside it. Copy both files.")
        settings: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
        if accelerator == CPU:
            # Left alone, OpenVINO drops to 16 bits on some CPUs, and the file is no longer the one verified.
            settings.update(INFERENCE_NUM_THREADS=threads, INFERENCE_PRECISION_HINT="f32")
            # Pinned, every engine starts at the first core, and those that run side by side share it.
            settings.update(ENABLE_CPU_PINNING=False)
        else:
            offered = [*self.accelerators(), CPU]
            # With several GPUs, "gpu" stands for "gpu.0".
            if accelerator not in offered and f"{accelerator}.0" not in offered:
                raise unusable(accelerator, self.name, f"it finds only {', '.join(offered)}")
        core = ov.Core()
        # A mapped file that is overwritten during a deployment would crash the process.
        core.set_property({"ENABLE_MMAP": False})
        with explained_refusal(self.name):
            model = core.read_model(path, weights)
        with explained_refusal(self.name, accelerator):
            self._request = core.compile_model(model, accelerator.upper(), settings).create_infer_request()
        # A named device runs the whole graph or refuses it.
        self.threads, self.accelerator = threads, accelerator
        self.metadata: Mapping[str, str] = _flattened(model.get_rt_info())
        self._stage = Stage(
            MAIN_STAGE, *(tuple(map(_tensor, ports)) for ports in (model.inputs, model.outputs))
        )
        self._output_names = [output.name for output in self._stage.outputs]
        self._lock = threading.Lock()

    @staticmethod
    def accelerators() -> list[str]:
        devices = require("openvino", "openvino").Core().available_devices
        return [device.lower() for device in devices if device.lower() != CPU]

    def signature(self) -> Stage:
        return self._stage

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        with self._lock:
            return dict(
                zip(self._output_names, self._request.infer(dict(inputs), share_inputs=True).values())
            )


def _tensor(port: Any) -> Tensor:
    name = port.any_name if port.names else port.node.friendly_name
    shape = tuple(side.get_length() if side.is_static else -1 for side in port.partial_shape)
    return Tensor(name, np.dtype(port.element_type.to_dtype()).name, shape)


def _flattened(section: Any, prefix: str = "") -> dict[str, str]:
    """Nested keys are joined with dots."""
    entries: dict[str, str] = {}
    for key, entry in section.items():
        is_section = isinstance(entry, dict)
        entries.update(
            _flattened(entry, f"{prefix}{key}.") if is_section else {prefix + key: str(entry.value)}
        )
    return entries
