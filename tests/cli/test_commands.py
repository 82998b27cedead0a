import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner
from PIL import Image

from edgedet import Detector
from edgedet.cli import main
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene, write_dataset


def edgedet(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate(["north/a.png", "south/a.png", "south/[bold] b.jpg"]):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw_scene(seed).image).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_the_demo_leaves_files_pictures_and_a_report(tmp_path):
    demo = json.loads(edgedet("demo", "-o", tmp_path, "--json").stdout)
    assert [(file["format"], file["precision"]) for file in demo["files"]] == [
        ("onnx", "int8"),
        ("tflite", "int8"),
        ("openvino", "int8"),
    ]
    assert all(Image.open(picture).size == (640, 360) for picture in demo["pictures"]) and demo["pictures"]
    assert "signs-int8.tflite" in (tmp_path / "report.html").read_text()
    assert SIGNS_MODEL.stat().st_size < 1e6


def test_export_prints_a_table_and_the_next_command(tmp_path):
    (tmp_path / "names.txt").write_bytes("\ufeffno entry\r\nturn \r\ndänger\r\nother\r\n\r\n".encode())
    options = ["--format", "onnx", "--frame", "640X240", "--labels", tmp_path / "names.txt"]
    result = edgedet("export", SIGNS_MODEL, *options, "-o", tmp_path / "my files")
    path = tmp_path / "my files" / "signs-128x320-fp32.onnx"
    assert f"Next: edgedet detect '{path}'" in result.stdout and "unmeasured" in result.stdout
    assert json.loads(edgedet("inspect", path, "--json").stdout)["labels"] == [
        "no entry",
        "turn",
        "dänger",
        "other",
    ]
    assert "uint8 [1, 128, 320, 3]" in edgedet("inspect", path).stdout


@pytest.mark.parametrize(("int8_ms", "speedup", "warned"), [(20, "0.5x", True), (5, "2.0x", False)])
def test_export_says_when_int8_loses_to_float(int8_ms, speedup, warned, tmp_path, monkeypatch):
    times = {"fp32": 10, "int8": int8_ms}
    monkeypatch.setattr(
        "edgedet.export.batch.latency_ms", lambda detector, **_: times[detector.manifest.precision]
    )
    options = ["--format=onnx", "--size=96x160", "--max-drop=100", "-o", tmp_path]
    result = edgedet("export", SIGNS_MODEL, "--calib", write_dataset(tmp_path / "calib", range(3)), *options)
    assert speedup in result.stdout and ("INT8 is not faster than fp32" in result.stdout) == warned


def test_detect_prints_one_json_object_an_image_and_saves_each(signs_files, photos, tmp_path):
    path = signs_files["tflite", "int8"]
    result = edgedet("detect", path, photos, photos / "*" / "*.png", "--json", "--save", tmp_path / "shots")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(lines) == len(list((tmp_path / "shots").rglob("*.*"))) == 3
    for line in lines:
        assert line["detections"] == Detector(path)(line["source"]).to_dict()["detections"]
        assert set(line["detections"][0]) == {"box", "score", "class_id", "label"}


def test_detect_goes_on_past_a_bad_image_and_then_fails(signs_files, photos):
    (photos / "broken.jpg").write_text("no image")
    result = edgedet("detect", signs_files["onnx", "int8"], photos, "--classes", "danger, 0")
    assert result.exit_code == 1 and "broken.jpg" in result.stderr
    assert (
        len(result.stdout.splitlines()) == 3
        and "[bold] b.jpg" in result.stdout
        and "mandatory" not in result.stdout
    )


def test_detect_never_draws_over_its_sources(signs_files, photos):
    before = (photos / "north" / "a.png").read_bytes()
    result = edgedet("detect", signs_files["onnx", "int8"], photos, "--save", photos)
    assert result.exit_code == 1 and "overwrite" in result.stderr
    assert (photos / "north" / "a.png").read_bytes() == before


def test_detect_saves_a_picture_whose_name_has_no_suffix(signs_files, photos, tmp_path):
    shutil.copy(photos / "north" / "a.png", tmp_path / "upload")
    assert (
        edgedet(
            "detect", signs_files["onnx", "int8"], tmp_path / "upload", "--save", tmp_path / "shots"
        ).exit_code
        == 0
    )
    assert Image.open(tmp_path / "shots" / "upload.jpg").size == (640, 360)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", SIGNS_MODEL, "--size", "large"], "640|HxW"),
        (["export", SIGNS_MODEL, "--frame", "1920"], "WxH"),
        (["export", SIGNS_MODEL, "--precision", "int8"], "--calib"),
        (["export", SIGNS_MODEL, "-o", SIGNS_MODEL / "out"], "Not a directory"),
        (["detect", "absent.onnx", SIGNS_MODEL], "no such file"),
        (["inspect", __file__], "not one of"),
    ],
)
def test_errors_are_one_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = edgedet(*arguments)
    assert result.exit_code in (1, 2) and message in result.stderr and result.stdout == ""


def test_detect_replaces_only_its_own_pictures(signs_files, photos):
    path, photo = signs_files["onnx", "int8"], (photos / "south" / "a.png").read_bytes()
    result = edgedet("detect", path, photos / "north", "--save", photos / "south")
    assert result.exit_code == 1 and (photos / "south" / "a.png").read_bytes() == photo
    for _ in range(2):
        result = edgedet("detect", path, photos, "--save", photos / "shots")
        assert result.exit_code == 0 and len(result.stdout.splitlines()) == 3


def test_a_terminated_export_leaves_nothing(signs_calib, tmp_path):
    command = [sys.executable, "-m", "edgedet", "export", SIGNS_MODEL, "--calib", signs_calib, "-o", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Calibrating") for line in process.stderr) and list(tmp_path.iterdir())
        process.terminate()
        assert process.wait() == 143
    assert list(tmp_path.iterdir()) == []
