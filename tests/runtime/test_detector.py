import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from edgedet import Detector, EdgedetError
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene
from edgedet.runtime.boxes import box_iou

FORMATS = ["onnx", "tflite", "openvino"]
SCENES = [draw_scene(seed, (333, 517)) for seed in range(16)]
BUSY = max(SCENES, key=lambda scene: len(set(scene.class_ids)))


@pytest.fixture(scope="module")
def detector(signs_files):
    return Detector(signs_files["onnx", "int8"])


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("format", FORMATS)
def test_finds_the_signs_that_were_drawn(signs_files, format, precision):
    detector, hits, reported = Detector(signs_files[format, precision]), 0, 0
    for scene in SCENES:
        found = detector(scene.image, conf=0.5)
        same = (box_iou(scene.boxes, found.boxes) > 0.75) & (scene.class_ids[:, None] == found.class_ids)
        hits, reported = hits + same.any(axis=1).sum(), reported + len(found)
        assert (np.diff(found.scores) <= 0).all()
    assert hits >= 0.95 * max(reported, sum(len(scene.boxes) for scene in SCENES))


@pytest.mark.parametrize("format", FORMATS)
def test_threads_share_a_detector_and_results_stay_as_returned(signs_files, format):
    detector, images = Detector(signs_files[format, "int8"]), [scene.image for scene in SCENES]
    first = detector(images[0])
    as_returned = first.to_dict()
    serial = [detector(image).to_dict() for image in images]
    with ThreadPoolExecutor(8) as pool:
        assert [found.to_dict() for found in pool.map(detector, images * 6)] == serial * 6
    assert first.to_dict() == as_returned != serial[1]


@pytest.mark.parametrize("format", FORMATS)
def test_int8_scores_keep_their_resolution(signs_files, format):
    def best_scores(precision):
        detector = Detector(signs_files[format, precision])
        return np.concatenate([detector(scene.image, conf=0.001, iou=1).scores[:20] for scene in SCENES])

    scores = best_scores("int8")
    assert scores.min() >= 0 and scores.max() <= 1 and len(set(scores)) > 20
    assert (
        np.abs(np.quantile(scores, [0.5, 0.7, 0.9]) - np.quantile(best_scores("fp32"), [0.5, 0.7, 0.9])).max()
        < 0.05
    )


def test_class_filter_and_per_class_thresholds(detector):
    everything = detector(BUSY.image)
    label, class_id = everything.labels[0], int(everything.class_ids[0])
    for key in (label, class_id, [label], np.array([class_id])):
        assert (
            detector(BUSY.image, classes=key).to_dict()
            == everything[everything.class_ids == class_id].to_dict()
        )
    rest = everything[everything.class_ids != class_id]
    assert len(rest) and detector(BUSY.image, {label: 1.0}).to_dict() == rest.to_dict()
    assert len(detector(BUSY.image, classes=[])) == 0
    assert detector(BUSY.image, max_detections=1).to_dict() == everything[0].to_dict()


@pytest.mark.parametrize("tile", [None, (64, 96)])
def test_a_call_without_masks_gives_the_same_boxes(detector, mask_folder, tile):
    segmenter, frame = Detector(mask_folder), draw_scene(1).image[:120, :160]
    assert segmenter.has_masks and not detector.has_masks
    whole, bare = (segmenter(frame, masks=masks, tile=tile) for masks in (True, False))
    assert len(whole.masks) > 0 and bare.masks is None
    assert bare.to_dict() == whole.to_dict()


def test_agnostic_nms_suppresses_across_classes(detector):
    def worst_overlap(**options):
        found = detector(BUSY.image, conf=0, iou=0.2, **options)
        inside = (found.boxes > 0).all(axis=1) & (found.boxes[:, 2:] < (517, 333)).all(axis=1)
        return np.triu(box_iou(found.boxes[inside], found.boxes[inside]), 1).max()

    assert worst_overlap(agnostic=True) <= 0.201 < worst_overlap()


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 4000, 3), (40, 30), (40, 30, 4)])
def test_odd_frames_run_and_draw(detector, shape):
    frame = np.zeros(shape, np.uint8)
    assert detector(frame).boxes.shape == (0, 4)
    assert detector(frame, conf=0).draw(frame).size == (shape[1], shape[0])


def test_drawing_marks_the_boxes_on_a_copy(detector):
    image = BUSY.image.copy()
    found = detector(image)
    changed = (np.asarray(found.draw(image)) != BUSY.image).any(axis=2)
    left, _, right, bottom = found.boxes[0].astype(int)
    assert changed[bottom, left + 1 : right].all() and changed.mean() < 0.2
    assert np.array_equal(image, BUSY.image)
    assert found.draw(image[..., ::-1], color="bgr") == found.draw(image)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conf": 25}, "between 0 and 1"),
        ({"conf": float("nan")}, "between 0 and 1"),
        ({"iou": -1}, "between 0 and 1"),
        ({"classes": ["Danger"]}, "such as: danger"),
        ({"classes": 4}, "id below 4"),
        ({"color": "yuv"}, "'rgb' or 'bgr'"),
        ({"max_detections": 0}, "at least 1"),
    ],
)
def test_bad_options(detector, options, message):
    with pytest.raises(EdgedetError, match=message):
        detector(BUSY.image, **options)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_cut_short(signs_files, tmp_path, format, kept):
    original = signs_files[format, "int8"]
    for part in {original, original.with_suffix(".bin") if format == "openvino" else original}:
        shutil.copy(part, tmp_path)
    cut = tmp_path / (original.with_suffix(".bin") if format == "openvino" and kept else original).name
    cut.write_bytes(cut.read_bytes()[: int(cut.stat().st_size * kept)])
    with pytest.raises(EdgedetError, match=f"{original.name}.*export it again"):
        Detector(tmp_path / original.name)


def test_files_that_are_no_export(signs_files, tmp_path):
    (tmp_path / "model.pt").touch()
    shutil.copy(signs_files["openvino", "int8"], tmp_path / "alone.xml")
    unknown = onnx.load(SIGNS_MODEL)
    unknown.ClearField("metadata_props")
    onnx.save(unknown, tmp_path / "unknown.onnx")
    expected = {
        "absent.onnx": "no such file",
        "model.pt": "edgedet export",
        "alone.xml": "alone.bin",
        "unknown.onnx": "edgedet export",
    }
    for name, message in expected.items():
        with pytest.raises(EdgedetError, match=message):
            Detector(tmp_path / name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(version=2), "version 2.*Upgrade"),
        (lambda manifest: manifest["decoder"].update(kind="future"), "'future'.*Upgrade"),
        (lambda manifest: manifest.pop("labels"), "damaged"),
        (lambda manifest: manifest["labels"].pop(), "damaged"),
        (lambda manifest: manifest.update(stages=[]), "damaged"),
        (lambda manifest: manifest["preprocess"].update(width=10**9), "damaged"),
        (lambda manifest: manifest["preprocess"].update(width=64), "damaged"),
        (lambda manifest: manifest["stages"][0]["outputs"][1].update(shape=[1, 10**6, 10**6, 4]), "damaged"),
        (lambda manifest: manifest["thresholds"].update(conf="high"), "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_followed(signs_files, tmp_path, change, message):
    model = onnx.load(signs_files["onnx", "int8"])
    manifest = json.loads(model.metadata_props[0].value)
    change(manifest)
    model.metadata_props[0].value = json.dumps(manifest)
    onnx.save(model, tmp_path / "changed.onnx")
    with pytest.raises(EdgedetError, match=message):
        Detector(tmp_path / "changed.onnx")
