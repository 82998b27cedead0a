import json
import shutil
import threading
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from edgedet import Detector
from edgedet.data import dataset_images, load_dataset
from edgedet.errors import InputError
from edgedet.validate import predict, save_predictions, validate
from edgedet.validate.coco_figures import to_xywh
from tests.validate.cases import detections, run_pycocotools


@pytest.fixture
def dataset_copy(signs_dataset, tmp_path):
    return Path(shutil.copytree(signs_dataset.parent, tmp_path / "copy")) / signs_dataset.name


@pytest.fixture
def unlabelled(signs_dataset, tmp_path):
    (tmp_path / "frames").mkdir()
    for image in dataset_images(signs_dataset, split="val")[:12]:
        shutil.copy(image, tmp_path / "frames")
    return tmp_path / "frames"


def assert_pycocotools_agrees(file, labels, folder):
    validation = validate(file, labels)
    (saved,) = save_predictions(validation, folder / "predictions.json")
    ours = [-1 if value is None else value for value in validation.results[0].accuracy.coco.values()]
    assert ours == pytest.approx(run_pycocotools(COCO(labels), str(saved)).stats, abs=1e-6)
    return ours[0]


def test_saved_predictions_earn_the_same_figures_from_pycocotools(int8, signs_dataset, tmp_path):
    dataset, categories = load_dataset(signs_dataset), [90, 13, 1, 7]
    images = {1000 - number: sample for number, sample in enumerate(dataset.samples)}
    objects = [
        {
            "image_id": image_id,
            "category_id": categories[class_id],
            "bbox": box,
            "area": box[2] * box[3],
            "iscrowd": 0,
        }
        for image_id, sample in images.items()
        for box, class_id in zip(to_xywh(sample.annotations.boxes).tolist(), sample.annotations.class_ids)
    ]
    content = {
        "info": {},
        "images": [{"id": image_id, "file_name": str(sample.path)} for image_id, sample in images.items()],
        "categories": [
            {"id": key, "name": name.upper()} for key, name in sorted(zip(categories, dataset.names))
        ],
        "annotations": [{"id": number, **item} for number, item in enumerate(objects, 1)],
    }
    labels = tmp_path / "labels.json"
    labels.write_text(json.dumps(content))
    assert assert_pycocotools_agrees(int8, labels, tmp_path) > 0.5
    with pytest.raises(InputError, match="overwrite the labels"):
        save_predictions(validate(int8, labels), labels)


@pytest.mark.slow
def test_coco500_figures_equal_pycocotools(assets, tmp_path):
    from edgedet.export import export

    weights, calib = assets / "models/yolov8n.pt", assets / "data/coco128"
    (file,) = export(weights, formats=["onnx"], calib=calib, output=tmp_path)
    labels = assets / "data/coco500/annotations/instances_val2017.json"
    assert assert_pycocotools_agrees(file.path, labels, tmp_path) > 0.37


def test_several_files_against_a_reference(run, signs_files, fp32, signs_dataset, tmp_path):
    files = [signs_files[kind, "int8"] for kind in ("onnx", "tflite", "openvino")]
    saving = ("--predictions", tmp_path / "found.json")
    done = run(
        "validate", *files, "--reference", fp32, "--data", signs_dataset, "--max-drop", 10, "--json", *saving
    )
    output = json.loads(done.stdout)
    assert (done.exit_code, output["passed"]) == (0, True)
    assert [result["file"] for result in output["results"]] == list(map(str, files))
    for result in output["results"]:
        assert 0.5 < result["map"] <= result["map50"] <= 1
        assert result["drop"]["points"] == pytest.approx(100 * (output["reference"]["map"] - result["map"]))
    assert {path.name for path in tmp_path.iterdir()} == {f"found-{file.name}.json" for file in files}


def test_workers_give_what_plain_calls_give(int8, signs_dataset):
    validation, detector = validate(int8, signs_dataset, threads=4), Detector(int8)
    for sample, found in zip(validation.dataset.samples, validation.results[0].detections):
        assert found.to_dict() == detector(sample.path, conf=0.001).to_dict()


def test_images_are_decoded_once_and_few_at_a_time(monkeypatch):
    decoded, lock = [], threading.Lock()

    def load(path):
        with lock:
            decoded.append(path)

    monkeypatch.setattr(predict, "load_image", load)
    for done, by_file in enumerate(predict.predict([lambda frame: detections()] * 3, range(200), workers=2)):
        assert len(by_file) == 3
        assert len(decoded) <= done + 5
    assert sorted(decoded) == list(range(200))


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        (("--min-map", 0.3), 0),
        (("--min-map", 30), 0),
        (("--min-map", 0.999), 3),
        (("--max-latency", 0.001), 3),
    ],
)
def test_gates_have_their_own_exit_status(gate, status, run, int8, signs_dataset):
    done = run("validate", int8, "--data", signs_dataset, *gate)
    assert done.exit_code == status
    assert ("FAIL" if status else "PASS") in done.stderr
    assert "mAP50-95" in done.stdout


def test_a_file_that_detects_nothing_scores_zero_and_fails_its_gate(int8, signs_dataset, monkeypatch):
    detect = Detector.__call__
    monkeypatch.setattr(Detector, "__call__", lambda *given, **options: detect(*given, **options)[:0])
    validation = validate(int8, signs_dataset, min_map=0.1)
    assert validation.results[0].accuracy.map == 0 and not validation.passed


def test_a_file_with_shifted_labels_fails_and_shows_where(fp32, signs_dataset, tmp_path):
    import onnx

    model = onnx.load(fp32)
    (entry,) = (entry for entry in model.metadata_props if entry.key == "edgedet")
    manifest = json.loads(entry.value)
    first, second, *rest = manifest["labels"]
    entry.value = json.dumps({**manifest, "labels": [second, first, *rest]})
    onnx.save(model, tmp_path / "swapped.onnx")
    validation = validate(tmp_path / "swapped.onnx", signs_dataset, reference=fp32, max_drop=1)
    (result,) = validation.results
    assert not validation.passed
    assert result.drop.low > 10
    assert {loss.name for loss in result.worst_classes} == {first, second}
    assert result.worst_images[0].mistakes > result.worst_images[0].reference_mistakes


def test_without_labels_it_is_called_agreement(run, int8, fp32, unlabelled):
    options = (int8, fp32, "--reference", fp32, "--data", unlabelled)
    quantized, itself = json.loads(run("validate", *options, "--json").stdout)["results"]
    assert "map" not in quantized
    assert quantized["agreement"]["found"] > 0.8
    assert (itself["agreement"]["found"], itself["agreement"]["confirmed"]) == (1, 1)
    assert "Agreement" in run("validate", *options).stdout


def test_what_cannot_be_measured_is_an_error_not_a_pass(int8, fp32, signs_dataset, unlabelled):
    for data, options, cause in (
        (unlabelled, {}, "no labelled objects.*--reference"),
        (unlabelled, {"reference": fp32, "max_drop": 1}, "need labels"),
        (unlabelled, {"reference": fp32, "conf": 1}, "detects nothing"),
        (signs_dataset, {"max_drop": 1}, "--reference"),
        (signs_dataset, {"min_map": float("nan")}, "--min-map"),
        (signs_dataset, {"threads": 0}, "at least 1"),
    ):
        with pytest.raises(InputError, match=cause):
            validate(int8, data, **options)


def test_an_unknown_class_needs_the_map_option(run, int8, dataset_copy):
    before = json.loads(run("validate", int8, "--data", dataset_copy, "--json").stdout)
    dataset_copy.write_text(dataset_copy.read_text().replace("danger", "Gefahr"))
    refused = run("validate", int8, "--data", dataset_copy)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "--map Gefahr=" in refused.stderr
    after = json.loads(
        run("validate", int8, "--data", dataset_copy, "--map", "Gefahr=danger", "--json").stdout
    )
    assert after["results"][0]["map"] == before["results"][0]["map"]


def test_a_file_name_cannot_steer_the_terminal(run, int8, signs_dataset, tmp_path):
    file = shutil.copy(int8, tmp_path / "[red]\x1b]0;x\x07.onnx")
    done = run("validate", file, "--data", signs_dataset, "--min-map", 0)
    assert "[red]\\x1b" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_an_image_cut_short_stops_the_run(int8, dataset_copy):
    image = dataset_images(dataset_copy, split="val")[20]
    image.write_bytes(image.read_bytes()[:2000])
    with pytest.raises(InputError, match=image.name):
        validate(int8, dataset_copy)
