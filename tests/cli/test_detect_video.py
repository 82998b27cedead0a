import csv
import json
import signal
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from benchmarks.cameras import PASSWORD, RtspCamera, number_of
from edgedet import Detector
from edgedet.demo.scenes import draw_scene
from edgedet.runtime.records import RecordFile
from tests.cli.test_commands import edgedet
from tests.conftest import ROOT, program
from tests.videos import read_video, write_video


@pytest.fixture
def model(signs_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return signs_files["tflite", "int8"]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def started(*arguments, lines):
    """A real process, once it has printed so many results."""
    process = subprocess.Popen(
        [sys.executable, "-m", "edgedet", "detect", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert all(process.stdout.readline() for _ in range(lines)), process.stderr.read()
    return process


def test_a_video_becomes_json_lines_csv_and_an_annotated_video(model, tmp_path):
    clip = write_video(tmp_path / "clip.mkv", 9)
    lines = json_lines(edgedet("detect", model, "*.mkv", "--json", "--save", "shots", "-o", "a.csv").stdout)
    frames = list(Detector(model).stream(clip))
    assert lines == [
        {"source": "clip.mkv", "frame": number, "time": round(number / 30, 3), **frame.detections.to_dict()}
        for number, frame in enumerate(frames)
    ]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(int(row["frame"]), float(row["bottom"]), row["label"]) for row in rows] == [
        (line["frame"], found["box"][3], found["label"]) for line in lines for found in line["detections"]
    ]
    saved = read_video(tmp_path / "shots" / "clip.mkv.mp4")
    assert len(saved) == 9
    for picture, frame in zip(saved, frames):
        drawn = np.asarray(frame.draw()).astype(int)
        ink = (drawn != frame.image).any(axis=2)
        assert np.abs(picture - drawn)[ink].mean() < np.abs(frame.image - drawn)[ink].mean() / 3


def test_images_and_videos_mix_and_a_bad_one_stops_nothing(model, tmp_path):
    write_video(tmp_path / "clip.mp4", 2)
    (tmp_path / "bad.mp4").write_text("no video")
    Image.fromarray(draw_scene(0).image).save("photo.png")
    result = edgedet("detect", model, "bad.mp4", "photo.png", "clip.mp4", "-o", "new/a.jsonl")
    lines = json_lines((tmp_path / "new" / "a.jsonl").read_text())
    assert [line["source"] for line in lines] == ["photo.png", "clip.mp4", "clip.mp4"]
    assert result.exit_code == 1 and "'bad.mp4' cannot be read" in result.stderr
    assert "clip.mp4 frame 1: " in result.stdout and "clip.mp4: 2 frames" in result.stderr


def test_only_edgedets_own_videos_are_replaced(model, tmp_path):
    (tmp_path / "mine").mkdir()
    before = [write_video(tmp_path / name, 2).read_bytes() for name in ("clip.mp4", "mine/clip.mp4")]
    for folder in (".", "mine"):
        assert "overwrite" in edgedet("detect", model, "clip.mp4", "--save", folder).stderr
    assert [(tmp_path / name).read_bytes() for name in ("clip.mp4", "mine/clip.mp4")] == before
    assert [edgedet("detect", model, "clip.mp4", "--save", "shots").exit_code for _ in range(2)] == [0, 0]


def test_records_are_replaced_only_on_request_and_by_a_run_that_starts(model, tmp_path):
    write_video(tmp_path / "clip.mp4", 1)
    (records := tmp_path / "a.csv").write_text("yesterday")
    assert "--force" in edgedet("detect", model, "clip.mp4", "-o", records).stderr
    assert edgedet("detect", model, "9999", "-o", records, "--force").exit_code == 1
    assert records.read_text() == "yesterday"
    edgedet("detect", model, "clip.mp4", "-o", records, "--force")
    assert records.read_text().startswith("source,")


def test_text_stays_text_in_csv(tmp_path):
    records = RecordFile(tmp_path / "a.csv", masks=True, replace=False)
    found = {"box": [0, 1, 2, 3], "score": 0.5, "class_id": 0, "label": '=1+1,"ä"\n', "mask": [[0, 1.5]]}
    records.write({"source": "-\udcff.jpg", "detections": [found]})
    records.close()
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["source"], row["label"], row["mask"]) == ("'-\\udcff.jpg", '\'=1+1,"ä"\n', "[[0,1.5]]")


def test_tiling_and_soft_nms_reach_the_detector(model):
    Image.fromarray(np.hstack([draw_scene(seed).image for seed in range(4)])).save("wide.png")
    seen = []
    for arguments, options in [
        ([], {}),
        (["--tile"], {"tile": True}),
        (["--tile-size", "360x640", "--tile-overlap", "0.4"], {"tile": (360, 640), "tile_overlap": 0.4}),
        (
            ["--tile", "--soft-nms", "--max-detections", "3"],
            {"tile": True, "soft_nms": True, "max_detections": 3},
        ),
    ]:
        found = json.loads(edgedet("detect", model, "wide.png", "--json", *arguments).stdout)["detections"]
        assert found == Detector(model)("wide.png", **options).to_dict()["detections"] and found not in seen
        seen.append(found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.mp4"], "does not exist"),
        (["clip.mp4", "-o", "a.txt"], ".jsonl or .csv"),
        (["clip.mp4", "-o", "a.csv", "--classes", "dragon"], "no class"),
        (["clip.mp4", "-o", "a.csv", "--masks", "rle"], "no masks"),
        (["clip.mp4", "--masks", "rle"], "--json or --output"),
        (["clip.mp4", "--tile-overlap", "20"], "overlap"),
        (["clip.mp4", "--input-option", "size"], "KEY=VALUE"),
        (["9999", "clip.mp4"], "never ends"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(model, tmp_path, arguments, message):
    clip = write_video(tmp_path / "clip.mp4", 1)
    result = edgedet("detect", model, *arguments, "--save", "shots")
    assert result.exit_code and message in result.stderr and list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_run_leaves_valid_files(model, tmp_path, stop, status):
    write_video(tmp_path / "clip.mp4", 400)
    process = started(model, "clip.mp4", "--json", "--save", "shots", "-o", "a.jsonl", lines=10)
    process.send_signal(stop)
    _, errors = process.communicate(timeout=30)
    assert process.returncode == status and "Traceback" not in errors
    numbers = [line["frame"] for line in json_lines((tmp_path / "a.jsonl").read_text())]
    (saved,) = (tmp_path / "shots").iterdir()
    assert 10 <= len(numbers) < 400 and len(read_video(saved)) == len(numbers) == numbers[-1] + 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_cameras_files_are_valid_and_hold_no_password(model, tmp_path, tmp_path_factory, stop):
    with RtspCamera(draw_scene(1).image, tmp_path_factory.mktemp("server"), program("mediamtx")) as camera:
        assert PASSWORD not in edgedet("detect", camera.url, model).output
        process = started(model, camera.url, "--save", "shots", "-o", "a.csv", lines=45)
        process.send_signal(stop)
        printed = "".join(process.communicate(timeout=30))
    (saved,) = (tmp_path / "shots").iterdir()
    records = (tmp_path / "a.csv").read_text()
    assert PASSWORD not in printed + records + saved.name + saved.read_bytes().decode("latin-1")
    assert stop == signal.SIGKILL or "dropped: " in printed
    rows = list(csv.DictReader(records.splitlines()))
    assert {row["source"] for row in rows} == {f"rtsp://{camera.host}"} and records.endswith("\n")
    with av.open(str(saved)) as container:
        shown = [(frame.time, number_of(frame.to_ndarray(format="rgb24"))) for frame in container.decode()]
    assert len(shown) >= (45 if stop == signal.SIGINT else 5)
    assert shown[-1][0] == pytest.approx((shown[-1][1] - shown[0][1]) / 30, abs=0.5)


@pytest.mark.parametrize("kind", ["prototypes", "regions"])
def test_masks_reach_the_files_through_tiles_and_copies_of_the_model(tmp_path, kind):
    model, clip = ROOT / f"tests/fixtures/v1-{kind}/net.onnx", write_video(tmp_path / "phone.mp4", 2, turn=90)
    detector = Detector(model)
    expected = [detector(frame.image, tile=256, max_detections=8) for frame in detector.stream(clip)]
    options = [model, clip, "--tile-size", 256, "--max-detections", 8, "--threads", 2, "--masks"]
    edgedet("detect", *options, "rle", "-o", tmp_path / "a.jsonl", "--save", tmp_path / "shots")
    edgedet("detect", *options, "polygons", "-o", tmp_path / "a.csv")
    rows = [row for line in json_lines((tmp_path / "a.jsonl").read_text()) for row in line["detections"]]
    pixels = np.array([coco_mask.decode(row["mask"]) for row in rows])
    assert pixels.shape == (16, 640, 360) and pixels[:, 256:].any()
    assert np.array_equal(pixels, np.concatenate([found.masks for found in expected]))
    assert [
        json.loads(row["mask"]) for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    ] == [outlines for found in expected for outlines in found.masks.to_polygons()]
