"""The DETR line of Hugging Face transformers. The model and its image processor give the reference."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from edgedet.errors import ModelError
from edgedet.export.sources.base import Request, Size, Source, size_variant
from edgedet.extras import require
from edgedet.runtime.decoders import Candidates

torch = require("torch", "transformers")

from edgedet.export.sources.head import Pixels  # noqa: E402  After the check that names the right extra.
from edgedet.export.sources.pretrained import (  # noqa: E402
    impossible_processor,
    normalization_of,
    origin_of,
    read_pretrained,
)
from edgedet.export.sources.query_head import frame_size, query_source  # noqa: E402
from edgedet.export.sources.segment_anything import segmenter_source  # noqa: E402


class _Family(NamedTuple):
    softmax: bool
    """A query has one class, or the last: no object. Otherwise each class has its own sigmoid."""
    reads_mask: bool
    int8_linear: bool = False
    """INT8 in the transformer costs accuracy, so it is used only where the convolutions are not most of the work."""
    stride: int = 1
    max_detections: int | None = None
    """What its processor keeps, where that is not the number of queries."""


_FAMILIES = {
    "detr": _Family(softmax=True, reads_mask=True),
    "deformable_detr": _Family(softmax=False, reads_mask=True, int8_linear=True, max_detections=100),
    "rt_detr": _Family(softmax=False, reads_mask=False, stride=32),
    "d_fine": _Family(softmax=False, reads_mask=False, stride=32),
    "yolos": _Family(softmax=True, reads_mask=False, int8_linear=True),
}
_SEGMENTERS = {"sam": "SamModel", "sam2": "Sam2Model"}


def load(name: str, request: Request) -> Source:
    loaders = {**dict.fromkeys(_FAMILIES, "AutoModelForObjectDetection"), **_SEGMENTERS}
    detector, processor = read_pretrained(name, loaders, request.trust)
    if detector.config.model_type in _SEGMENTERS:
        return segmenter_source(detector, processor, name, request)
    config, family = detector.config, _FAMILIES[detector.config.model_type]
    try:
        pixels, trained = _preparation(name, processor)
    except (TypeError, ValueError, OverflowError) as error:
        raise impossible_processor(name) from error
    size = request.input_size(trained, family.stride)
    masked = family.reads_mask and pixels.fit != "stretch"

    def run(image: Any, mask: Any) -> Any:
        return detector(image) if mask is None else detector(image, pixel_mask=mask)

    def predict(image: Any, mask: Any) -> tuple[Any, Any]:
        outputs = run(image, mask)
        logits = outputs.logits
        return outputs.pred_boxes, logits.softmax(-1)[..., :-1] if family.softmax else logits.sigmoid()

    def reference(prepared: np.ndarray, conf: float) -> Candidates:
        height, width = frame_size(prepared, pixels.pad_value) if masked else size
        mask = torch.zeros(1, *size, dtype=torch.long)
        mask[:, :height, :width] = 1
        with torch.inference_mode():
            outputs = run(torch.from_numpy(pixels.normalization.apply(prepared)), mask if masked else None)
            (found,) = processor.post_process_object_detection(outputs, conf, [(height, width)])
        order = found["scores"].argsort(descending=True)
        boxes, scores, class_ids = (found[column][order].numpy() for column in ("boxes", "scores", "labels"))
        return Candidates(boxes, scores, class_ids)

    return query_source(
        detector,
        predict,
        size,
        pixels=pixels,
        masked=masked,
        int8_linear=family.int8_linear,
        multi_label=not family.softmax,
        max_detections=family.max_detections
        or getattr(config, "num_queries", 0)
        or config.num_detection_tokens,
        labels=[config.id2label.get(index, str(index)) for index in range(config.num_labels)],
        reference=reference,
        origin=origin_of(name),
        variant=size_variant(size, trained),
    )


def _preparation(name: str, processor: Any) -> tuple[Pixels, Size]:
    """What the processor does, and its size: for one that keeps a frame's shape, its largest landscape input."""
    normalization = normalization_of(name, processor)
    sides = dict(processor.size) if processor.do_resize else {}
    if processor.do_pad and processor.pad_size and dict(processor.pad_size) != sides:
        raise ModelError(
            f"The image processor of '{name}' pads to a pad_size, and its files do not say whether the model's "
            "boxes are fractions of the frame or of the padded input. edgedet does not export such a model."
        )
    for height, width, fit in (
        ("height", "width", "stretch"),
        ("shortest_edge", "longest_edge", "top-left"),
        ("max_height", "max_width", "top-left"),
    ):
        if sides.get(height) and sides.get(width):
            return Pixels.padded_with_mean(normalization, fit), (int(sides[height]), int(sides[width]))
    raise ModelError(
        f"The image processor of '{name}' sets no bound to an image's size. In preprocessor_config.json, set "
        "do_resize, and a size with height and width or with shortest_edge and longest_edge."
    )
