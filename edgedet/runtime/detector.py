"""frame -> preprocess -> engine -> decode -> NMS -> Detections"""

from __future__ import annotations

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Generator, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from edgedet.errors import InputError
from edgedet.runtime.decoded import Decoded
from edgedet.runtime.detections import Detections
from edgedet.runtime.engines.refusal import CPU
from edgedet.runtime.images import ImageLike, load_image
from edgedet.runtime.model_files import ModelFiles
from edgedet.runtime.network import Network
from edgedet.runtime.parallel import DetectorPool, ordered_map, owned
from edgedet.runtime.preprocess import Placement, is_bgr, prepare
from edgedet.runtime.prompts import decode_at
from edgedet.runtime.selection import ClassKey, Confidence, Selection
from edgedet.runtime.streams import Source, Stream
from edgedet.runtime.tiles import OVERLAP, Tile, Tiling


class Detector:
    """An .onnx, .tflite or .xml file, edgedet's or another tool's, ready to run. Threads may share one.

    `threads` defaults to all the cores that this process may use. A pickled detector carries its model with it.
    """

    def __init__(
        self, path: str | os.PathLike[str], threads: int | None = None, *, accelerator: str | None = None
    ):
        self._threads, self._accelerator = threads, accelerator
        self._open(Path(path).expanduser())
        self.files = ModelFiles.read(self.network.stage_paths)

    def _open(self, path: Path) -> None:
        self.network = Network(path, self._threads, self._accelerator)
        self.path, self.engine, self.manifest = self.network.path, self.network.engine, self.network.manifest
        self._pool: DetectorPool | None = None

    def __getstate__(self) -> dict[str, Any]:
        opened = ("network", "path", "engine", "manifest", "_pool")
        return {name: value for name, value in vars(self).items() if name not in opened}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with self.files.on_disk() as path:
            self._open(path)
        self.path = Path(self.files.graphs[0])

    def copy(self, threads: int) -> Detector:
        """The same model on an engine of its own, even if the file has since been replaced."""
        twin = object.__new__(type(self))
        accelerator = CPU if self.engine.accelerator == CPU else self._accelerator
        twin.__setstate__({**self.__getstate__(), "_threads": threads, "_accelerator": accelerator})
        return twin

    @property
    def labels(self) -> tuple[str, ...]:
        return self.manifest.labels

    @cached_property
    def has_masks(self) -> bool:
        return self(np.zeros((1, 1, 3), np.uint8)).masks is not None

    def __call__(
        self,
        image: ImageLike | Decoded,
        conf: Confidence | None = None,
        *,
        iou: float | None = None,
        classes: ClassKey | Iterable[ClassKey] | None = None,
        agnostic: bool = False,
        max_detections: int | None = None,
        soft_nms: bool = False,
        masks: bool = True,
        tile: Tile = None,
        tile_overlap: float = OVERLAP,
        boxes: ArrayLike | None = None,
        color: str = "rgb",
    ) -> Detections:
        """Find objects in an array, a path, encoded bytes or a PIL image.

        Args:
            conf: The lowest score to report, or a mapping from class to it. The file holds the default.
            iou: Boxes that overlap a better one by more than this are suppressed.
            classes: Report only these labels or ids.
            agnostic: Let a box suppress boxes of other classes too.
            soft_nms: Lower the scores of overlapped boxes in place of suppressing them.
            masks: False saves the time of a model's masks where only its boxes are wanted.
            tile: Also look at tiles of the frame: True for the model's input size, a side, or (height, width).
            tile_overlap: The least share of a tile's side that it has in common with its neighbour.
            boxes: For a two-stage model, the regions to look at in place of its own proposals: xyxy in the frame.
            color: The channel order of an array; "bgr" for OpenCV's frames.
        """
        selection = Selection.resolve(
            self.manifest,
            conf=conf,
            iou=iou,
            classes=classes,
            agnostic=agnostic,
            max_detections=max_detections,
            soft_nms=soft_nms,
            masks=masks,
        )

        def detect(view: ImageLike | Decoded) -> Detections:
            pixels, placement = self.preprocess(view, color)
            return self.postprocess(self.infer(pixels), placement, selection, boxes)

        tiling = Tiling.resolve(tile, tile_overlap, self.manifest.preprocess)
        if tiling is None:
            return detect(image)
        if boxes is not None:
            raise InputError("Given boxes already say where to look. Pass boxes or tile, not both.")
        image = image.pixels() if isinstance(image, Decoded) else image
        color = "bgr" if is_bgr(image, color) else "rgb"
        return tiling.detect(load_image(image), detect, selection)[:max_detections]

    def check(
        self, *, tile: Tile = None, tile_overlap: float = OVERLAP, color: str = "rgb", **options: Any
    ) -> None:
        """Raise now what a call with these options would raise, whatever its image."""
        Tiling.resolve(tile, tile_overlap, self.manifest.preprocess)
        options.pop("boxes", None)
        Selection.resolve(self.manifest, **options)

    @property
    def pool(self) -> DetectorPool:
        """This model with an engine for each core, opened on first use."""
        pool = self._pool or DetectorPool(self)
        # A pool that holds this detector is not kept: the cycle would delay freeing the engine.
        self._pool = None if pool.first is self else pool
        return pool

    def map(
        self, images: Iterable[ImageLike], conf: Confidence | None = None, **options: Any
    ) -> Generator[Detections, None, None]:
        """Each image's detections, in order, using every core. The options are those of a call."""
        self.check(conf=conf, **options)
        images, pool = owned(images), self.pool
        return ordered_map(lambda image: pool(image, conf, **options), images, pool.workers)

    def stream(
        self,
        source: Source,
        conf: Confidence | None = None,
        *,
        live: bool | None = None,
        reconnect: float = math.inf,
        input_options: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Stream:
        """Detect in a video file, a URL, a camera's number or device, or any iterable of images.

        Args:
            live: Keep only the newest frame. By default cameras and endless URLs do, and the rest lose no frame.
            reconnect: For how many seconds to keep trying when a camera or URL is lost.
            input_options: FFmpeg's options for the source, such as `{"video_size": "1280x720"}`.
            options: Those of a call.
        """
        self.check(conf=conf, **options)
        return Stream(self, source, live, reconnect, input_options or {}, {"conf": conf, **options})

    def preprocess(self, image: ImageLike | Decoded, color: str = "rgb") -> tuple[np.ndarray, Placement]:
        settings = self.manifest.preprocess
        pixels, placement = (
            image.prepare(settings) if isinstance(image, Decoded) else prepare(image, settings, color)
        )
        if scaling := self.manifest.normalization:
            pixels = self.manifest.stages[0].inputs[0].quantize(scaling.apply(pixels), scaling.truncate)
        return pixels, placement

    def infer(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        image = self.manifest.stages[0].inputs[0]
        # A file for an engine without uint8 takes the same pixels as floats.
        return self.engine.run({image.name: pixels.astype(image.dtype, copy=False)})

    def postprocess(
        self,
        outputs: Mapping[str, np.ndarray],
        placement: Placement,
        selection: Selection,
        boxes: ArrayLike | None = None,
    ) -> Detections:
        decode, conf = self.network.decode, selection.lowest_score
        candidates = (
            decode(outputs, conf) if boxes is None else decode_at(decode, outputs, conf, boxes, placement)
        )
        chosen, scores = selection.choose_and_score(candidates)
        return Detections(
            placement.to_frame(candidates.boxes.take(chosen, axis=0)),
            scores,
            candidates.class_ids[chosen],
            self.labels,
            candidates.paint(chosen, placement) if candidates.paint and selection.masks else None,
        )
