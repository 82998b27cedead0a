"""The README and the docs: their links lead somewhere, and their examples run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from PIL import Image

from edgedet import Detector
from edgedet.cli import main
from edgedet.demo.scenes import draw_scene, write_dataset
from edgedet.export import export
from tests.cli.test_commands import edgedet
from tests.conftest import ROOT
from tests.videos import write_video

PAGES = [
    ROOT / "README.md",
    ROOT / "docs/export.md",
    *sorted({*ROOT.glob("docs/*.md")} - {ROOT / "docs/export.md"}),
]
# Each of these has tests of its own, which bring the server, the camera or the other library.
NEEDS_MORE = re.compile(
    r'--on |on="ssh|rtsp://|CAMERA_URL|--input-option|picam2|VideoCapture|mediapipe'
    r"|edgedet serve|supervision|class Tiny"
)
NEEDS_WEIGHTS = re.compile(r"edgedet export|import (export|plan)|-seg-|Segmenter|_openvino_model")


def examples(page):
    """(language, code) for each block of Python and each edgedet command."""
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            yield language, code
        else:
            yield from (
                (language, line)
                for line in re.findall(r"^edgedet .*", code.replace("\\\n", ""), re.MULTILINE)
            )


def arguments(line):
    return shlex.split(line, comments=True)[1:]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_documented_command_has_those_options():
    lines = [code for page in PAGES for language, code in examples(page) if language == "sh"]
    assert len(lines) > 30
    for name, *rest in map(arguments, lines):
        command = main.get_command(None, name)
        command.make_parser(click.Context(command)).parse_args(rest)


def lay_out(folder, files, dataset, photos, video):
    """The files that the examples take for granted. `files` holds exports by format and precision."""
    for name in (
        "model.onnx",
        "model.tflite",
        "model-int8.onnx",
        "model-int8.tflite",
        "model-fp32.onnx",
        "model-fp32.tflite",
    ):
        shutil.copy(files[Path(name).suffix[1:], "fp32" if "fp32" in name else "int8"], folder / name)
    shutil.copytree(dataset.parent, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (folder / "signs").symlink_to(dataset.parent)
    for name in ("photos", "more", "cams", "drone"):
        (folder / name).mkdir()
        Image.open(photos[0]).save(folder / name / "a.png")
    for name in ("photo.jpg", "drone.jpg"):
        Image.open(photos[0]).save(folder / name)
    shutil.copy(video, folder / "street.mp4")


def run_examples(skipped):
    done = set()
    for page in PAGES:
        # Some examples start from a detector, or from a camera's frame.
        names = {"detector": Detector("model.tflite"), "frame": draw_scene(0).image}
        for language, code in examples(page):
            if code in done or any(pattern.search(code) for pattern in skipped):
                continue
            done.add(code)
            if language == "python":
                exec(code, names)
            else:
                result = edgedet(*arguments(code))
                assert result.exit_code == 0, f"{code}\n{result.output}"
    return len(done)


def test_the_examples_run_with_the_sign_detector(signs_files, tmp_path, monkeypatch):
    work, dataset = tmp_path / "work", write_dataset(tmp_path / "signs", range(2000, 2012))
    (work / "out").mkdir(parents=True)
    write_video(tmp_path / "clip.mp4", 3)
    lay_out(work, signs_files, dataset, sorted(dataset.parent.rglob("*.jpg")), tmp_path / "clip.mp4")
    for name in ("out/yolov8n-int8.tflite", "model-rpi5-int8.tflite"):
        shutil.copy(signs_files["tflite", "int8"], work / name)
    monkeypatch.chdir(work)
    assert run_examples([NEEDS_MORE, NEEDS_WEIGHTS, re.compile("person")]) >= 15


@pytest.mark.slow
def test_the_examples_run_with_real_weights(assets, tmp_path, monkeypatch):
    coco128, work = assets / "data" / "coco128", tmp_path / "work"
    work.mkdir()
    for name, real in {
        "yolov8n.pt": "yolov8n.pt",
        "model.pt": "yolov8n.pt",
        "yolo26n-seg.pt": "yolo26n-seg.pt",
    }.items():
        (work / name).symlink_to(assets / "models" / real)
    made = export(
        work / "model.pt",
        formats=["onnx", "tflite"],
        precision=["fp32", "int8"],
        calib=coco128,
        output=tmp_path,
    )
    files = {(file.format, file.precision): file.path for file in made}
    photos = sorted((assets / "data" / "coco500").rglob("*.jpg"))[2:]
    lay_out(work, files, coco128 / "data.yaml", photos, assets / "video" / "car-detection.mp4")
    monkeypatch.chdir(work)
    assert run_examples([NEEDS_MORE]) >= 25
