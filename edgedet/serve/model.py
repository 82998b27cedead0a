"""From a request's bytes to its answer's. All of this runs on a worker's thread."""

from __future__ import annotations

import json
from contextlib import nullcontext
from dataclasses import asdict
from threading import Lock

from edgedet.runtime import Detector
from edgedet.runtime.images import read_header
from edgedet.serve.forms import image_in
from edgedet.serve.limits import Limits
from edgedet.serve.schema import ModelInfo, Options

# Pillow knows many more, and hands one of them, EPS, to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "BMP", "GIF", "TIFF", "PPM")
_LARGE_PIXELS = 20_000_000


class ServedModel:
    def __init__(self, detector: Detector, limits: Limits):
        self._pool = detector.pool
        detector = self._pool.first
        self._limits, self._large_image = limits, Lock()
        manifest = detector.manifest
        self.info = ModelInfo(
            name=(detector.path.absolute().parent if len(manifest.stages) > 1 else detector.path).name,
            precision=manifest.precision,
            engine=f"{detector.engine.name} {detector.engine.version}",
            accelerator=detector.engine.accelerator,
            workers=self._pool.workers,
            input_height=manifest.preprocess.height,
            input_width=manifest.preprocess.width,
            labels=list(manifest.labels),
            masks=detector.has_masks,
            thresholds=asdict(manifest.thresholds),
            limits=asdict(limits),
        )

    def answer(self, body: bytes, content_type: str, options: Options) -> bytes:
        image = image_in(body, content_type)
        height, width, is_jpeg = read_header(image, _FORMATS, self._limits.max_pixels)
        # A small file can unpack to hundreds of megabytes, and only a JPEG is decoded at reduced size.
        # Masks are of the full size in any case.
        is_costly = height * width > _LARGE_PIXELS and (bool(options.masks) or not is_jpeg)
        with self._large_image if is_costly else nullcontext():
            found = self._pool(
                image,
                options.conf,
                iou=options.iou,
                classes=self._classes(options.classes),
                agnostic=options.agnostic,
                max_detections=options.max_detections,
                masks=bool(options.masks),
            )
        return json.dumps({**found.to_dict(options.masks), "width": width, "height": height}).encode()

    def _classes(self, values: list[str]) -> list[str] | None:
        """A label may itself hold a comma."""
        parts = ([value] if value in self.info.labels else value.split(",") for value in values if value)
        return [name.strip() for names in parts for name in names] or None
