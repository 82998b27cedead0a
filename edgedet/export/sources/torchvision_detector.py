"""torchvision's SSD, SSDLite, RetinaNet, FCOS and R-CNNs. The model's own forward pass gives the reference."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from edgedet.errors import InputError, ModelError
from edgedet.export.sources.base import Request, Size, Source, round_up, size_variant
from edgedet.export.sources.capture import capture, frozen_copy, torch
from edgedet.export.sources.head import Pixels, head_source, numbered_labels
from edgedet.export.sources.plain import with_masks
from edgedet.export.sources.prior_boxes import torchvision_levels
from edgedet.export.sources.state_dict import class_count, fill, read_state_dict
from edgedet.export.sources.torchvision_rcnn import region_source
from edgedet.extras import require
from edgedet.graph import shape_of
from edgedet.runtime.decoders import Candidates
from edgedet.runtime.manifest import Thresholds
from edgedet.runtime.normalization import Normalization

torchvision = require("torchvision", "torchvision")
detection = torchvision.models.detection

_BUILDERS = ("ssd", "retinanet", "fcos", "fasterrcnn", "maskrcnn")
# Their released weights were trained so, which a state dict does not record.
_TRAINED_WITHOUT_EPSILON = ("retinanet_resnet50_fpn", "fasterrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn")
_SSDLITE_TAIL = "backbone.features.1.0.3.0.weight"


class _RawMaps(torch.nn.Module):  # type: ignore[name-defined]
    """For each level: scores, boxes and, for FCOS, centredness."""

    def __init__(self, detector: Any):
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def features(self, image: Any) -> list[Any]:
        maps = self.backbone(image)
        return [maps] if torch.is_tensor(maps) else list(maps.values())

    def forward(self, image: Any) -> list[Any]:
        classes, boxes, maps = self.head.classification_head, self.head.regression_head, []
        for index, feature in enumerate(self.features(image)):
            if hasattr(classes, "module_list"):
                maps += [classes.module_list[index](feature), boxes.module_list[index](feature)]
                continue
            maps.append(classes.cls_logits(classes.conv(feature)))
            tower = boxes.conv(feature)
            sides = boxes.bbox_reg(tower)
            maps += [sides.relu(), boxes.bbox_ctrness(tower)] if hasattr(boxes, "bbox_ctrness") else [sides]
        return maps


def from_name(name: str, request: Request) -> Source:
    known = [model for model in torchvision.models.list_models(detection) if model.startswith(_BUILDERS)]
    if name not in known:
        raise InputError(f"edgedet does not export torchvision:{name}. Choose among {', '.join(known)}.")
    state = read_state_dict(name, request.weights, request.trust)
    if "rcnn" in name:
        classes = class_count(name, state, "roi_heads.box_predictor.cls_score")
    else:
        classes = class_count(name, state, "head.classification_head", "head.regression_head")
    detector = torchvision.models.get_model(name, weights=None, weights_backbone=None, num_classes=classes)
    tail = state.get(_SSDLITE_TAIL, ())
    if name.startswith("ssdlite") and len(tail) > len(detector.get_parameter(_SSDLITE_TAIL)):
        _widen_tail(detector, classes)
    fill(name, detector, state)
    assert request.weights is not None
    for released in torchvision.models.get_model_weights(name):
        if released.url.endswith(f"/{request.weights.name}"):
            for layer in detector.modules() if name in _TRAINED_WITHOUT_EPSILON else ():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.eps = 1e-30
            return from_module(detector, request, name, released.meta["categories"])
    return from_module(detector, request, name)


def _widen_tail(ssdlite: Any, classes: int) -> None:
    """As the builder does when it starts from ImageNet's weights, which it would download."""
    norm = partial(torch.nn.BatchNorm2d, eps=0.001)
    network = torchvision.models.mobilenet_v3_large(norm_layer=norm)
    ssdlite.backbone = detection.ssdlite._mobilenet_extractor(network, 0, norm)
    widths = detection._utils.retrieve_out_channels(ssdlite.backbone, ssdlite.transform.fixed_size)
    anchors = ssdlite.anchor_generator.num_anchors_per_location()
    ssdlite.head = detection.ssdlite.SSDLiteHead(widths, anchors, classes, norm)


def from_module(module: Any, request: Request, name: str, labels: list[str] | None = None) -> Source:
    if not isinstance(module, (detection.ssd.SSD, detection.RetinaNet, detection.FCOS, detection.FasterRCNN)):
        raise ModelError(
            f"edgedet does not export torchvision's {name}. Pass an SSD, RetinaNet, FCOS or R-CNN."
        )
    detector = frozen_copy(module)
    transform = detector.transform
    size, trained = _sizes(transform, request)
    normalization = Normalization.of_fractions(transform.image_mean, transform.image_std)
    described: dict[str, Any] = {
        "pixels": Pixels.padded_with_mean(normalization, "stretch" if transform.fixed_size else "top-left"),
        "reference": partial(_reference, detector),
        "origin": {"model": name, "framework": f"torchvision {torchvision.__version__}"},
        "variant": size_variant(size, trained),
    }
    transform.fixed_size = size[::-1]
    if isinstance(detector, detection.FasterRCNN):
        labels = labels or numbered_labels(detector.roi_heads.box_predictor.cls_score.out_features)
        return region_source(detector, size, labels=labels, **described)

    raw_maps, example = _RawMaps(detector).eval(), torch.zeros(1, 3, *size)
    model, features = capture(raw_maps, example), raw_maps.features(example)
    maps = iter(model.graph.outputs)
    roles = ("scores", "boxes", "objectness")[: len(model.graph.outputs) // len(features)]
    levels = torchvision_levels(
        [dict(zip(roles, maps)) for _ in features], detector.anchor_generator, features, size
    )
    classes = shape_of(levels[0]["scores"])[1] // len(levels[0]["anchors"])
    decoder = _decoder(detector.box_coder, levels, isinstance(detector, detection.ssd.SSD))
    return head_source(
        model,
        {**decoder, "multi_label": True, "clip": True},
        labels=labels or numbered_labels(classes),
        thresholds=Thresholds(iou=detector.nms_thresh, max_detections=detector.detections_per_img),
        **described,
    )


def _reference(detector: Any, pixels: np.ndarray, conf: float) -> Candidates:
    getattr(detector, "roi_heads", detector).score_thresh = conf
    with torch.inference_mode():
        (result,) = detector(torch.from_numpy(Normalization().apply(pixels)))
    found = Candidates(result["boxes"].numpy(), result["scores"].numpy(), result["labels"].numpy())
    return (
        with_masks(found, lambda rows: result["masks"].numpy()[rows, 0] > 0.5) if "masks" in result else found
    )


def _sizes(transform: Any, request: Request) -> tuple[Size, Size]:
    """The size to export, and the model's own: for one that scales each image, its largest landscape input."""
    if transform.fixed_size:
        trained = transform.fixed_size[1], transform.fixed_size[0]
        return request.fixed_size(trained, "An SSD"), trained
    stride = transform.size_divisible
    height, width = (round_up(side, stride) for side in (transform.min_size[-1], transform.max_size))
    return request.input_size((height, width), stride), (height, width)


def _decoder(coder: Any, levels: list[dict[str, Any]], is_ssd: bool) -> dict[str, Any]:
    if hasattr(coder, "normalize_by_size"):
        for level in levels:
            (anchor,) = level.pop("anchors")
            level["unit"] = anchor if coder.normalize_by_size else 1
        return {"kind": "distances", "levels": levels, "bins": 1, "power": 0.5}
    centre_weight, _, size_weight, _ = coder.weights
    return {
        "kind": "anchors",
        "levels": [{**level, "centre_gain": 1 / centre_weight} for level in levels],
        "centre": "anchor",
        "size": "exp",
        "size_gain": 1 / size_weight,
        "max_exponent": coder.bbox_xform_clip,
        "activation": "softmax" if is_ssd else "sigmoid",
        "background": is_ssd,
    }
