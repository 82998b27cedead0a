"""Faster R-CNN and Mask R-CNN, and what is particular to an export of several stages."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from torchvision.models import detection

from edgedet import Detections, Detector, EdgedetError, Segmenter
from edgedet.demo.scenes import draw_scene
from edgedet.export import export
from edgedet.runtime.masks import Masks
from edgedet.validate import agreement
from tests.families import staged_models

FRAME = draw_scene(7, (64, 96)).image


@pytest.fixture(scope="module")
def model():
    return staged_models.mask_rcnn(None)["model"]


@pytest.fixture(scope="module")
def folders(model, scenes, tmp_path_factory):
    return [file.path for file in export(model, val=scenes, output=tmp_path_factory.mktemp("rcnn"))]


def as_detections(result):
    return Detections(*(result[column].numpy() for column in ("boxes", "scores", "labels")), ())


def assert_same(expected, found):
    shared = agreement([as_detections(expected)], [found], conf=0.25, iou=0.99, score_tolerance=0.001)
    assert shared.reference_count >= 3 and shared.found == shared.confirmed == 1


def tensor(frame):
    return torch.from_numpy(frame).permute(2, 0, 1) / 255


def test_masks_of_a_larger_frame_are_torchvisions(model, folders):
    frame = FRAME.repeat(3, axis=0).repeat(3, axis=1)
    with torch.no_grad():
        (expected,) = model([tensor(frame)])
    for folder in folders:
        found = Detector(folder)(frame)
        assert_same(expected, found)
        wanted = Masks.from_images(expected["masks"][: len(found), 0].numpy() > 0.5, frame.shape[:2])
        assert wanted.iou(found.masks).max(axis=1).mean() > 0.995


def test_the_second_stage_takes_the_callers_boxes(model, folders):
    corners = np.random.default_rng(0).uniform(0, (60, 40), (150, 2))
    boxes = np.hstack([corners, corners + np.array([30, 20])])
    with torch.no_grad():
        images, _ = model.transform([tensor(FRAME)])
        (expected,), _ = model.roi_heads(
            model.backbone(images.tensors), [torch.tensor(boxes).float()], [(64, 96)]
        )
    detector = Detector(folders[1])
    assert_same(expected, detector(FRAME, boxes=boxes))
    assert len(detector(FRAME, boxes=[]).masks) == 0
    for wrong, message in [
        ([1, 2, 3], "rows of left"),
        ([9, 9, 3, 3], "ends before"),
        ([0, 0, np.nan, 1], "finite"),
    ]:
        with pytest.raises(EdgedetError, match=message):
            detector(FRAME, boxes=wrong)


def test_a_one_stage_model_takes_no_boxes(signs_files):
    with pytest.raises(EdgedetError, match="two-stage"):
        Detector(signs_files["onnx", "fp32"])(FRAME, boxes=[0, 0, 9, 9])


def test_a_folder_opens_whole_or_says_what_is_wrong(model, folders, tmp_path):
    assert sorted(path.name for path in folders[0].iterdir()) == ["boxes.onnx", "main.onnx", "masks.onnx"]
    for folder in folders:
        assert pickle.loads(pickle.dumps(Detector(folder)))(FRAME).to_dict("rle") == Detector(folder)(
            FRAME
        ).to_dict("rle")
    with pytest.raises(EdgedetError, match="only the stage 'boxes'"):
        Detector(folders[0] / "boxes.onnx")
    with pytest.raises(EdgedetError, match="takes no prompts"):
        Segmenter(folders[0])
    (other,) = export(model, formats="onnx", precision="fp16", output=tmp_path)
    shutil.copy(folders[0] / "masks.onnx", other.path)
    with pytest.raises(EdgedetError, match="from another export"):
        Detector(other.path)
    (other.path / "masks.onnx").unlink()
    with pytest.raises(EdgedetError, match=r"masks\.onnx is missing"):
        Detector(other.path)


def test_exporting_again_replaces_the_folder_and_keeps_what_the_user_put_there(model, tmp_path):
    (file,) = export(model, formats="onnx", output=tmp_path)
    (file.path / "notes.txt").write_text("mine")
    with pytest.raises(EdgedetError, match="--force"):
        export(model, formats="onnx", labels=list("abcd"), output=tmp_path)
    export(model, formats="onnx", labels=list("abcd"), output=tmp_path, force=True)
    assert Detector(file.path).labels == tuple("abcd") and (file.path / "notes.txt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [file.path]


def test_large_boxes_stay_on_the_first_of_two_maps_with_one_stride(scenes, tmp_path):
    detector = staged_models.faster_rcnn(None)["model"]
    detector.backbone.register_forward_hook(lambda module, inputs, maps: {**maps, "1": -maps["0"]})
    detector.roi_heads.box_roi_pool.scales = None  # Kept from its earlier calls.
    (file,) = export(detector, formats="onnx", val=scenes, output=tmp_path)
    assert file.verification.method == "detections"


def test_wrong_masks_fail_the_export(model, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "edgedet.runtime.decoders.regions.whole_map", lambda field: lambda *span: field.T[span]
    )
    with pytest.raises(EdgedetError, match=r"mask IoU 0\.\d+, under 0\.98"):
        export(model, formats="onnx", val=scenes, output=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fasterrcnn_mobilenet_v3_large_320_fpn", "maskrcnn_resnet50_fpn_v2"])
def test_full_sized_models_by_name(name, scenes, tmp_path):
    detector = getattr(detection, name)(weights_backbone=None, num_classes=4, min_size=160, max_size=224)
    torch.save(staged_models.enlivened(detector).state_dict(), tmp_path / "weights.pth")
    options = {"weights": tmp_path / "weights.pth", "size": (160, 224), "output": tmp_path}
    for file in export(f"torchvision:{name}", val=scenes, **options):
        assert file.verification.method == "detections"
