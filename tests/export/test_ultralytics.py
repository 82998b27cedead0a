"""Ultralytics' checkpoints and ONNX files, against that library's own predictions."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel, SegmentationModel, yaml_model_load

from edgedet import Detections, Detector, EdgedetError
from edgedet.demo.scenes import draw_scene
from edgedet.export import export
from edgedet.runtime.images import find_images
from edgedet.runtime.masks import Masks
from edgedet.validate import agreement
from tests.engines import outside_xnnpack

SIZE = (96, 160)
FAMILIES = [
    ("yolov5n.yaml", 1, None),
    ("yolov6n.yaml", 3, None),
    ("yolov8n.yaml", 64, None),
    ("yolov9t.yaml", 3, None),
    ("yolov10n.yaml", 3, "nms-free"),
    ("yolo11n.yaml", 3, None),
    ("yolo26n.yaml", 4, None),
    ("yolov8n-seg.yaml", 32, None),
    ("yolo26n-seg.yaml", 3, "nms-free"),
    ("rtdetr-l.yaml", 3, None),
]
REAL_WEIGHTS = ["yolov8n", "yolo26n", "yolo26n-seg"]


def lively_checkpoint(path, config, classes):
    """Untrained, but with statistics that keep every layer's output alive, so that it detects things."""
    torch.manual_seed(0)
    kind = (
        SegmentationModel if "seg" in config else RTDETRDetectionModel if "detr" in config else DetectionModel
    )
    layers = yaml_model_load(config)
    if kind is RTDETRDetectionModel:
        # A narrow decoder: at this input size, the real one would be most of the work.
        layers["head"][-1][3] += [64, 100, 4, 2, 2, 64]
    model = kind(layers, nc=classes, verbose=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.weight.data.uniform_(0.2, 0.5)
            module.bias.data.uniform_(0.2, 0.8)
    scenes = np.stack([draw_scene(seed, (128, 192)).image for seed in range(6)])
    with torch.no_grad():
        model.train()(torch.tensor(scenes).permute(0, 3, 1, 2) / 255)
        head = model.model[-1]
        for branch in (*getattr(head, "cv3", ()), *getattr(head, "one2one_cv3", ())):
            branch[-1].weight *= 6
            branch[-1].bias.fill_(-2)
        for layer in getattr(head, "dec_score_head", ()):
            layer.bias.fill_(-1)
        if "seg" in config:
            _centre_masks(head)
    task = "segment" if "seg" in config else "detect"
    torch.save({"model": model.eval().half(), "train_args": {"imgsz": 160, "task": task}}, path)
    return path


def _centre_masks(head):
    """Equal prototypes under coefficients that sum to 0 fill half of a box. A sliver's IoU would be noise."""
    head.proto.cv3.bn.weight.fill_(0.5)
    head.proto.cv3.bn.bias.fill_(0.2)
    for branch in (*head.cv4, *getattr(head, "one2one_cv4", ())):
        branch[-1].weight -= branch[-1].weight.mean(0)
        branch[-1].bias.zero_()


def assert_matches_ultralytics(checkpoint, files, images, size, **options):
    model, expected = YOLO(checkpoint), []
    for result in model.predict(
        [str(image) for image in images], imgsz=size, rect=False, conf=0.2, **options
    ):
        rows = result.boxes.data.numpy()
        expected.append(Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), ()))
    for file in files:
        detector = Detector(file.path)
        results = [detector(image, 0.2) for image in images]
        # Ultralytics drops a detection whose mask is empty.
        results = [found if found.masks is None else found[found.masks.areas > 0] for found in results]
        shared = agreement(expected, results, conf=0.25, iou=0.95, score_tolerance=0.02)
        assert shared.reference_count >= 10 and min(shared.found, shared.confirmed) >= 0.99


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for seed in range(6):
        Image.fromarray(draw_scene(seed, SIZE).image).save(folder / f"{seed}.png")
    return folder


@pytest.mark.parametrize(
    ("config", "classes", "head"),
    [pytest.param(*family, marks=[pytest.mark.slow] * ("detr" in family[0])) for family in FAMILIES],
)
def test_each_family_in_float_and_int8(config, classes, head, scenes, tmp_path):
    checkpoint = lively_checkpoint(tmp_path / "model.pt", config, classes)
    options = {"size": SIZE, "head": head, "output": tmp_path}
    files = export(checkpoint, val=scenes, **options)
    assert_matches_ultralytics(
        checkpoint, files, find_images(scenes), SIZE, **({"nms": False} if head else {})
    )
    # Random weights have no accuracy to keep: this shows that INT8 converts, runs and finds the same things.
    for file in export(checkpoint, calib=scenes, max_drop=100, min_mask_iou=0.8, **options):
        assert file.int8_share > 0.9 and file.verification.agreement > 0.7


@pytest.mark.parametrize(
    "options", [{}, {"nms": False}, {"nms": True}, {"dynamic": True, "simplify": False, "opset": 12}]
)
def test_onnx_files_that_ultralytics_exported(options, scenes, tmp_path):
    checkpoint = lively_checkpoint(
        tmp_path / "model.pt", "yolo26n.yaml" if "nms" in options else "yolov8n.yaml", 4
    )
    exported = YOLO(checkpoint).export(format="onnx", imgsz=SIZE, **options)
    files = export(exported, formats="tflite", val=scenes, output=tmp_path)
    assert_matches_ultralytics(checkpoint, files, find_images(scenes), SIZE, nms=options.get("nms") and None)


def test_thresholds_built_into_an_onnx_file_become_the_defaults(scenes, tmp_path):
    checkpoint = lively_checkpoint(tmp_path / "model.pt", "yolov8n.yaml", 4)
    exported = YOLO(checkpoint).export(format="onnx", imgsz=SIZE, nms=True, conf=0.3, iou=0.45)
    (file,) = export(exported, formats="onnx", val=scenes, output=tmp_path)
    thresholds = Detector(file.path).manifest.thresholds
    assert (thresholds.conf, thresholds.iou, file.verification.method) == (0.3, 0.45, "detections")


def test_the_graph_ends_before_the_distributions_become_boxes(tmp_path):
    checkpoint = lively_checkpoint(tmp_path / "model.pt", "yolov8n.yaml", 3)
    (file,) = export(checkpoint, formats="onnx", size=SIZE, output=tmp_path)
    graph = onnx.load(file.path).graph
    assert "Softmax" not in {node.op_type for node in graph.node}
    channels = [output.type.tensor_type.shape.dim[-1].dim_value for output in graph.output]
    assert sorted(channels) == [3] * 3 + [4 * 16] * 3


def test_a_size_must_fit_the_models_own_stride(tmp_path):
    torch.save({"model": DetectionModel("yolov8n-p6.yaml", nc=1, verbose=False)}, tmp_path / "p6.pt")
    with pytest.raises(EdgedetError, match=r"stride, 64\. Use 576 or 640"):
        export(tmp_path / "p6.pt", size=608, output=tmp_path)


def test_a_checkpoint_saved_after_fusing(scenes, tmp_path):
    checkpoint = lively_checkpoint(tmp_path / "model.pt", "yolov8n.yaml", 3)
    fused = torch.load(checkpoint, weights_only=False)["model"].float().fuse(verbose=False)
    torch.save({"model": fused}, tmp_path / "fused.pt")
    files = export(tmp_path / "fused.pt", formats="onnx", size=SIZE, output=tmp_path)
    assert_matches_ultralytics(checkpoint, files, find_images(scenes), SIZE)


def test_masks_in_the_frame_are_ultralytics(assets, tmp_path):
    checkpoint, photos = assets / "models" / "yolo26n-seg.pt", find_images(assets / "data" / "coco500")[:8]
    (file,) = export(checkpoint, formats="tflite", output=tmp_path)
    detector, overlaps = Detector(file.path), []
    for photo, result in zip(photos, YOLO(checkpoint).predict(photos, rect=False, retina_masks=True)):
        wanted = Masks.from_images(
            result.masks.data.bool().numpy() if result.masks else [], result.orig_shape
        )
        overlaps += wanted.iou(detector(photo, 0.2).masks).max(axis=1, initial=0).tolist()
    assert len(overlaps) > 20 and np.mean(overlaps) >= 0.98


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copyfile, (__file__, str(self.path))


class HomeMade(torch.nn.Identity):
    pass


def test_a_checkpoint_runs_no_code_unless_trusted(tmp_path):
    path, marker = lively_checkpoint(tmp_path / "model.pt", "yolov8n.yaml", 1), tmp_path / "ran"
    checkpoint = torch.load(path, weights_only=False)
    torch.save({**checkpoint, "notes": Touch(marker)}, path)
    export(path, formats="onnx", size=64, output=tmp_path)
    assert not marker.exists()

    checkpoint["model"].model[0].act = HomeMade()
    torch.save({**checkpoint, "notes": Touch(marker)}, path)
    with pytest.raises(EdgedetError, match=r"HomeMade.*--trust"):
        export(path, formats="onnx", size=64, output=tmp_path)
    assert not marker.exists()
    export(path, formats="onnx", size=64, output=tmp_path, trust=True)
    assert marker.exists()


def test_checkpoints_that_cannot_be_exported(tmp_path):
    good = lively_checkpoint(tmp_path / "good.pt", "yolov8n.yaml", 1)
    (tmp_path / "cut.pt").write_bytes(good.read_bytes()[:10_000])
    torch.save({"weight": torch.zeros(1)}, tmp_path / "weights.pt")
    torch.save({"model": YOLO("yolov8n-pose.yaml").model}, tmp_path / "pose.pt")
    torch.save({"model": DetectionModel("yolov8n.yaml", ch=1, verbose=False)}, tmp_path / "grey.pt")
    for name, message in {
        "cut": "cannot be read",
        "weights": "holds no",
        "pose": "Pose head",
        "grey": "1-channel",
        "good": "no nms-free",
    }.items():
        with pytest.raises(EdgedetError, match=message):
            export(tmp_path / f"{name}.pt", head="nms-free", output=tmp_path)


@pytest.mark.parametrize("name", REAL_WEIGHTS)
def test_real_weights_in_int8(assets, name, tmp_path):
    files = export(assets / "models" / f"{name}.pt", calib=assets / "data" / "coco128", output=tmp_path)
    assert [file.path.name for file in files] == [
        f"{name}-int8{suffix}" for suffix in (".onnx", ".tflite", ".xml")
    ]
    assert outside_xnnpack(files[1].path) == []
    photo = find_images(assets / "data" / "coco500")[2]
    for file in files:
        assert file.int8_share >= 0.9 and file.verification.agreement > 0.95
        found = Detector(file.path)(photo, conf=0.001)
        assert found.labels[0] == "bus" and len(set(found.scores)) > 20
