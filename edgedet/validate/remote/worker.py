"""What a board does for the host. Each public method of `Worker` answers the request of its name."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, Dict, Tuple

import numpy as np

from edgedet.devices import Monitor
from edgedet.devices.registry import adopt_profiles
from edgedet.errors import EdgedetError, InputError
from edgedet.runtime import Detector
from edgedet.validate.answers import error_answer
from edgedet.validate.machine import Machine
from edgedet.validate.predict import Calls, LocalPredictor
from edgedet.validate.remote import arrays, wire
from edgedet.validate.timing import Schedule, time_file

PROFILES_FILE = "profiles.json"
Answer = Tuple[Dict[str, Any], bytes]


class Worker:
    def __init__(self) -> None:
        self._predictors: dict[str, LocalPredictor] = {}
        self._frames: list[np.ndarray] = []

    def describe(self, body: bytes) -> Answer:
        return asdict(Machine.this()), b""

    def append(self, body: bytes, file: str) -> Answer:
        try:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            with Path(file).open("ab") as stream:
                stream.write(body)
        except OSError as error:
            raise InputError(f"Cannot store {file} ({error}). Make room in its temporary folder.") from error
        return {}, b""

    def open(self, body: bytes, file: str, calls: dict[str, Any], **options: Any) -> Answer:
        opened = self._predictors[file] = LocalPredictor(Detector(file, **options), Calls(**calls))
        return {
            "info": asdict(opened.info),
            "labels": opened.labels,
            "conf": opened.conf,
            "iou": opened.iou,
        }, b""

    def detect(self, body: bytes, file: str) -> Answer:
        """With no body, in the frame before."""
        if body:
            (self._frame,) = arrays.unpack(body)
        found = self._predictors[file](self._frame)
        masks = [] if found.masks is None else [found.masks.windows, *found.masks.bits]
        return {}, arrays.pack([found.boxes, found.scores, found.class_ids, *masks])

    def watch(self, body: bytes) -> Answer:
        self._monitor = Monitor()
        return {}, b""

    def conditions(self, body: bytes) -> Answer:
        return asdict(self._monitor.finish()), b""

    def keep_frame(self, body: bytes) -> Answer:
        """For `time`. One at a time, so that their copies in transit add little to the peak memory."""
        self._frames.extend(arrays.unpack(body))
        return {}, b""

    def time(self, body: bytes, schedule: dict[str, Any], **options: Any) -> Answer:
        return asdict(time_file(frames=self._frames, schedule=Schedule(**schedule), **options)), b""


def serve(folder: Path, requests: IO[bytes], answers: IO[bytes]) -> None:
    adopt_profiles(json.loads((folder / PROFILES_FILE).read_bytes()))
    os.chdir(folder)
    worker = Worker()
    with suppress(EOFError):
        while True:
            header, body = wire.receive(requests)
            try:
                answer = getattr(worker, header.pop("do"))(body, **header)
            except EdgedetError as error:
                answer = error_answer(error), b""
            wire.send(answers, *answer)
