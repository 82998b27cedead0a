"""What is run for each family. The tests take their cases from here, and so does the table in docs/models.md.

python -m tests.families.support writes that table.
"""

import re
from pathlib import Path
from typing import Callable, NamedTuple

from tests.families import darknet_models, onnx_models, staged_models, torch_models, transformer_models

PAGE = Path(__file__).parents[2] / "docs" / "models.md"
FORMATS = ("onnx", "tflite", "openvino")


class Small(NamedTuple):
    """`build(folder)` returns the arguments of `export`."""

    build: Callable
    reference: str


class Real(NamedTuple):
    file: str
    family: str = None


_PLAIN, _OWN = "plain decoding", "its own post-processing"
_IN_GRAPH = "the graph's own decoding"
SMALL = {
    "Darknet YOLOv1": Small(darknet_models.version_1, "plain network and decoding"),
    "Darknet YOLOv2": Small(darknet_models.version_2, "OpenCV's Darknet reader"),
    "Darknet YOLOv3": Small(darknet_models.version_3, "OpenCV's Darknet reader"),
    "Darknet YOLOv4": Small(darknet_models.version_4, "OpenCV's Darknet reader"),
    "YOLOv5 ONNX": Small(onnx_models.yolov5, _IN_GRAPH),
    "YOLOv6 ONNX": Small(onnx_models.yolov6, _IN_GRAPH),
    "YOLOv7 ONNX": Small(onnx_models.yolov7, _IN_GRAPH),
    "YOLOv9 ONNX": Small(onnx_models.yolov9, _IN_GRAPH),
    "NanoDet-Plus ONNX": Small(onnx_models.nanodet_plus, _PLAIN),
    "torchvision SSD": Small(torch_models.ssd, _OWN),
    "torchvision SSDLite": Small(torch_models.ssdlite, _OWN),
    "torchvision RetinaNet": Small(torch_models.retinanet, _OWN),
    "torchvision FCOS": Small(torch_models.fcos, _OWN),
    "torchvision Faster R-CNN": Small(staged_models.faster_rcnn, _OWN),
    "torchvision Mask R-CNN": Small(staged_models.mask_rcnn, _OWN),
    "EfficientDet": Small(torch_models.efficientdet, _OWN),
    "transformers DETR": Small(transformer_models.detr, _OWN),
    "transformers Deformable DETR": Small(transformer_models.deformable_detr, _OWN),
    "transformers RT-DETR": Small(transformer_models.rt_detr, _OWN),
    "transformers D-FINE": Small(transformer_models.d_fine, _OWN),
    "transformers YOLOS": Small(transformer_models.yolos, _OWN),
    "CenterNet": Small(torch_models.centernet, _PLAIN),
    "CornerNet": Small(torch_models.cornernet, _PLAIN),
    "Own ONNX graph that decodes": Small(onnx_models.described, _IN_GRAPH),
}
REAL = {
    "YOLOv5 checkpoint": Real("yolov5n.pt"),
    "Darknet YOLOv3 heads": Real("darknet/yolo-fastest-1.1.cfg"),
    "YOLOX ONNX": Real("yolox_nano.onnx", "yolox"),
    "NanoDet ONNX": Real("nanodet_m_320.onnx", "nanodet"),
}
PROMPTED = {"transformers SAM": staged_models.sam, "transformers SAM 2": staged_models.sam_2}


def table():
    from tests.export.test_ultralytics import FAMILIES, REAL_WEIGHTS

    formats = ", ".join(FORMATS)
    rows = [(f"Ultralytics {name}", "int8", "trained weights; accuracy budget") for name in REAL_WEIGHTS]
    rows += [
        (name, "fp32, int8", f"trained weights ({Path(real.file).name}); labelled photos")
        for name, real in REAL.items()
    ]
    rows += [(name, "fp32, int8", f"untrained; {_OWN}") for name in PROMPTED]
    rows += [
        (f"Ultralytics {Path(config).stem}", "fp32, int8", f"untrained; {_OWN}") for config, *_ in FAMILIES
    ]
    rows += [(name, "fp32, int8", f"untrained; {small.reference}") for name, small in SMALL.items()]
    lines = [f"| {name} | {formats} | {precisions} | {evidence} |\n" for name, precisions, evidence in rows]
    return "| Family | Formats | Precisions | Evidence |\n| --- | --- | --- | --- |\n" + "".join(lines)


def current_page():
    return re.sub(r"\| Family \| Formats .*\n(\|.*\n)*", lambda _: table(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
