"""Files that other tools exported."""

import shutil

import numpy as np
import onnx
import pytest
from PIL import Image
from ultralytics import YOLO

from edgedet import Detector, EdgedetError
from edgedet.export import export
from edgedet.runtime.images import find_images
from edgedet.runtime.manifest import Preprocess
from edgedet.runtime.preprocess import prepare
from edgedet.validate import agreement, validate
from tests.export.test_ultralytics import SIZE, assert_matches_ultralytics, lively_checkpoint
from tests.families import onnx_models


@pytest.mark.parametrize(
    ("name", "side"), [("yolo11n_int8", 640), ("yolo26n_320_int8", 320), ("yolov8n_full_integer_quant", 640)]
)
def test_users_tflite_files_match_ultralytics(name, side, assets, tmp_path):
    path = assets / "models" / "exported" / f"{name}.tflite"
    # Both sides get the same pixels: INT8 turns one level of difference between two resizers into many.
    for index, photo in enumerate(find_images(assets / "data" / "coco128")[:8]):
        Image.fromarray(prepare(photo, Preprocess(side, side))[0][0]).save(tmp_path / f"{index}.png")
    assert_matches_ultralytics(path, [Detector(path)], find_images(tmp_path), side)


@pytest.mark.parametrize(
    "options", [{"format": "openvino"}, {"format": "onnx", "dynamic": True}, {"format": "onnx", "nms": False}]
)
def test_fresh_exports_match_ultralytics(options, scenes, tmp_path):
    checkpoint = lively_checkpoint(tmp_path / "model.pt", "yolo26n.yaml", 4)
    detector = Detector(YOLO(checkpoint).export(imgsz=SIZE, **options))
    for image in find_images(scenes):
        Image.open(image).resize(SIZE[::-1]).save(tmp_path / image.name)
    assert_matches_ultralytics(
        checkpoint, [detector], sorted(tmp_path.glob("*.png")), SIZE, nms=options.get("nms")
    )
    assert detector.labels == ("0", "1", "2", "3") and detector.manifest.precision == "fp32"


def test_an_ssd_finds_labelled_objects_and_names_its_missing_labels(assets, tmp_path):
    path = assets / "models" / "exported" / "ssd_mobilenet.tflite"
    assert validate(path, assets / "data" / "coco128").to_dict()["results"][0]["map50"] > 0.25
    with pytest.raises(EdgedetError, match=r"no class names.*ssd_mobilenet\.txt"):
        Detector(shutil.copy(path, tmp_path))


@pytest.mark.parametrize("build", [onnx_models.yolov5, onnx_models.yolov9, onnx_models.described])
def test_a_file_detects_what_its_export_does(build, scenes, tmp_path):
    options = build(tmp_path)
    (ours,) = export(**options, formats="onnx", output=tmp_path / "out")
    results = [list(map(Detector(path), find_images(scenes))) for path in (ours.path, options["model"])]
    shared = agreement(*results, conf=0.3, iou=0.95, score_tolerance=0.02)
    assert shared.reference_count >= 10 and np.min([shared.found, shared.confirmed]) >= 0.99


def test_ssd_labels_may_start_with_ids_or_be_named_by_numbers(assets, tmp_path):
    path = shutil.copy(assets / "models" / "exported" / "ssd_mobilenet.tflite", tmp_path)
    for text, labels in {
        "0 cat\n2 dog": ("cat", "???", "dog"),
        "30 km/h\n50 km/h": ("30 km/h", "50 km/h"),
    }.items():
        (tmp_path / "ssd_mobilenet.txt").write_text(text)
        assert Detector(path).labels == labels


def test_a_file_is_refused_for_its_kind_of_model_unless_it_is_described(tmp_path):
    path = onnx_models.yolov9(tmp_path)["model"]

    def titled(title):
        model = onnx.load(path)
        notes = {entry.key: entry.value for entry in model.metadata_props}
        onnx.helper.set_model_props(model, {**notes, "description": title})
        onnx.save(model, path)
        return path

    assert Detector(titled("Ultralytics YOLOv9t model trained on yolo_vs_rtdetr/data.yaml")).labels
    with pytest.raises(EdgedetError, match="RT-DETR"):
        Detector(titled("Ultralytics rt-detr-l model trained on coco.yaml"))
    onnx_models.described(tmp_path)
    assert Detector(titled("Ultralytics rt-detr-l model trained on coco.yaml")).labels == ("a", "b", "c")


def test_an_unknown_file_asks_for_a_description(tmp_path):
    with pytest.raises(EdgedetError, match=r"describe this one in '.*net\.toml'"):
        Detector(onnx_models.yolov7(tmp_path)["model"])
