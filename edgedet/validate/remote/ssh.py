"""A board as a target. It runs whole calls on the frames that it is sent; scoring stays on the host."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable, Sequence

import numpy as np

from edgedet.devices import Conditions
from edgedet.runtime import Detections
from edgedet.runtime.masks import Masks
from edgedet.runtime.model_files import ModelFiles
from edgedet.validate.files import FileInfo, graphs_of
from edgedet.validate.machine import Machine
from edgedet.validate.predict import Calls, Predictor
from edgedet.validate.remote import arrays, wire
from edgedet.validate.remote.connection import Connection
from edgedet.validate.timing import Schedule, Timing, load_frames


@dataclass
class BoardPredictor:
    info: FileInfo
    labels: tuple[str, ...]
    conf: float
    iou: float | None
    detect: Callable[[np.ndarray], bytes]

    def __call__(self, frame: np.ndarray) -> Detections:
        boxes, scores, class_ids, *masks = arrays.unpack(self.detect(frame))
        size = frame.shape[0], frame.shape[1]
        # A 32-bit board numbers classes in int32.
        return Detections(
            boxes,
            scores,
            class_ids.astype(np.intp),
            self.labels,
            Masks(size, masks[0].astype(np.intp), tuple(masks[1:])) if masks else None,
        )


class SshBoard:
    timing_notes: tuple[str, ...] = ()

    def __init__(self, address: str, accelerator: str | None, python: str) -> None:
        self._connection, self._accelerator = Connection(address, python), accelerator
        self._uploaded: dict[Path, str] = {}
        self._last_frame: np.ndarray | None = None
        try:
            self.machine = replace(Machine(**self._connection.ask("describe")[0]), address=address)
        except BaseException:
            self.close()
            raise

    def predictors(
        self, paths: Sequence[Path], threads: int | None, calls: Calls
    ) -> tuple[list[Predictor], int]:
        predictors: list[Predictor] = []
        for path in paths:
            file = self._upload(path)
            opened, _ = self._connection.ask(
                "open", file=file, threads=threads, calls=asdict(calls), accelerator=self._accelerator
            )
            info = replace(FileInfo(**opened["info"]), file=str(path))
            detect = partial(self._detect, file)
            predictors.append(
                BoardPredictor(info, tuple(opened["labels"]), opened["conf"], opened["iou"], detect)
            )
        self._connection.ask("watch")
        return predictors, 1

    def finish_predicting(self) -> Conditions:
        return Conditions(**self._connection.ask("conditions")[0])

    def time(self, path: Path, threads: int | None, images: Sequence[Path], schedule: Schedule) -> Timing:
        file = self._upload(path)
        self._connection.ask("restart")
        for frame in load_frames(images):
            self._connection.ask("keep_frame", arrays.pack([frame]))
        answer, _ = self._connection.ask(
            "time", file=file, threads=threads, accelerator=self._accelerator, schedule=asdict(schedule)
        )
        timing = Timing.from_fields(**answer)
        return replace(timing, info=replace(timing.info, file=str(path)))

    def close(self) -> None:
        self._connection.close()

    def _detect(self, file: str, frame: np.ndarray) -> bytes:
        # A frame crosses the network once, however many files run on it.
        body = b"" if frame is self._last_frame else arrays.pack([frame])
        self._last_frame = frame
        return self._connection.ask("detect", body, file=file)[1]

    def _upload(self, path: Path) -> str:
        """Each model gets a folder, since two may share a name."""
        if path not in self._uploaded:
            folder = f"model{len(self._uploaded)}"
            for name, content in ModelFiles.read(graphs_of(path)).contents.items():
                for start in range(0, len(content) + 1, wire.CHUNK_BYTES):
                    chunk = content[start : start + wire.CHUNK_BYTES]
                    self._connection.ask("append", chunk, file=f"{folder}/{name}")
            self._uploaded[path] = folder if path.is_dir() else f"{folder}/{path.name}"
        return self._uploaded[path]
