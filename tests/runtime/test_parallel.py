import gc
import itertools
import pickle
import shutil
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest

from edgedet import Detector, EdgedetError
from edgedet.demo.scenes import draw_scene
from edgedet.runtime.parallel import ordered_map, share_cores
from tests.conftest import ROOT

FORMATS = ["onnx", "tflite", "openvino"]


def copied(path, folder):
    folder.mkdir()
    for file in (path, path.with_suffix(".bin")):
        if file.exists():
            shutil.copy(file, folder)
    return folder / path.name


def unpickled_elsewhere(detector, frame):
    code = "import pickle, sys; d, f = pickle.load(sys.stdin.buffer); pickle.dump(d(f), sys.stdout.buffer)"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps((detector, frame)), capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return pickle.loads(done.stdout)


@pytest.mark.parametrize("format", FORMATS)
def test_a_pickle_runs_where_the_file_is_absent(signs_files, format, tmp_path):
    detector, frame = Detector(copied(signs_files[format, "int8"], tmp_path / "model")), draw_scene(1).image
    (expected,) = detector.map([frame])
    shutil.rmtree(tmp_path / "model")
    assert len(expected) and unpickled_elsewhere(detector, frame).to_dict() == expected.to_dict()


@pytest.mark.parametrize("name", ["net.onnx", "net.tflite", "net.xml"])
def test_a_pickle_holds_every_stage_of_a_folder(name, tmp_path):
    detector = Detector(shutil.copytree(ROOT / "tests/fixtures/v1-regions" / name, tmp_path / name))
    shutil.rmtree(tmp_path / name)
    twin, frame = pickle.loads(pickle.dumps(detector)), draw_scene(1).image
    assert len(twin(frame)) and twin(frame).to_dict("rle") == detector(frame).to_dict("rle")


def test_a_pickle_of_another_tools_file_brings_its_labels(assets, tmp_path):
    for file in (assets / "models" / "exported").glob("ssd_mobilenet.*"):
        shutil.copy(file, tmp_path)
    detector = Detector(tmp_path / "ssd_mobilenet.tflite")
    for file in tmp_path.iterdir():
        file.unlink()
    assert "person" in pickle.loads(pickle.dumps(detector)).labels


def test_copies_keep_the_model_when_its_file_is_replaced(signs_files, tmp_path):
    detector = Detector(path := copied(signs_files["onnx", "int8"], tmp_path / "model"), threads=2)
    shutil.copy(signs_files["onnx", "fp32"], path)
    twin, frame = pickle.loads(pickle.dumps(detector)), draw_scene(1).image
    assert (twin.manifest.precision, twin.engine.threads, twin.path) == ("int8", 2, path)
    assert next(detector.map([frame])).to_dict() == detector(frame).to_dict()


@pytest.mark.parametrize("format", FORMATS)
def test_map_gives_each_image_its_own_result_even_from_a_reused_array(signs_files, format):
    detector, frames = (
        Detector(signs_files[format, "int8"], 4),
        [draw_scene(seed).image for seed in range(12)],
    )

    def camera():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield buffer

    expected = [detector(frame, 0.1).to_dict() for frame in frames]
    assert [found.to_dict() for found in detector.map(camera(), 0.1)] == expected
    assert (detector.pool.workers, detector.pool.first.engine.threads) == (4, 1)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_detector_that_has_mapped_is_freed_at_once(signs_files, threads):
    detector = Detector(signs_files["tflite", "int8"], threads)
    list(detector.map([draw_scene(0).image]))
    alive = weakref.ref(detector)
    gc.disable()
    del detector
    gc.enable()
    assert alive() is None


def test_map_refuses_a_single_image(signs_files):
    for image in ("photo.jpg", draw_scene(0).image):
        with pytest.raises(EdgedetError, match="several images"):
            Detector(signs_files["onnx", "int8"]).map(image)


def test_workers_run_at_once_and_results_keep_their_order():
    together = threading.Barrier(3, timeout=10)

    def work(item):
        together.wait()
        time.sleep(0.01 * (-item % 3))
        return item

    assert list(ordered_map(work, range(9), 3)) == list(range(9))


def test_an_error_comes_after_the_results_before_it():
    for results in (
        ordered_map(lambda n: 6 // n, [3, 2, 0, 1], 2),
        ordered_map(int, (6 // n for n in [3, 2, 0]), 2),
    ):
        assert [next(results), next(results)] == [2, 3]
        with pytest.raises(ZeroDivisionError):
            next(results)


def test_little_is_read_ahead_and_closing_ends_the_threads():
    before, source = set(threading.enumerate()), itertools.count()
    results = ordered_map(int, source, 2)
    next(results)
    time.sleep(0.1)
    results.close()
    assert next(source) <= 6 and set(threading.enumerate()) <= before


def test_a_result_does_not_wait_for_the_next_item():
    answered = threading.Event()

    def source():
        yield 1
        yield answered.wait(10)

    assert [(result, answered.set())[0] for result in ordered_map(int, source(), 2)] == [1, 1]


def test_cores_are_shared_out_nearly_whole():
    for cores in range(1, 129):
        workers, threads = share_cores(cores)
        assert workers <= 8 and 0.8 * cores <= workers * threads <= cores
    assert share_cores(4) == (4, 1) and share_cores(4, model_bytes=160 * 2**20) == (1, 4)
