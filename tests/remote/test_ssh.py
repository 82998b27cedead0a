import json
import os
import shutil
import signal
import sys
import threading
import time

import numpy as np
import pytest
from click.testing import CliRunner

from edgedet.cli import main
from edgedet.errors import InputError, ModelError
from edgedet.validate import DeviceError, benchmark, validate
from edgedet.validate.remote import wire
from edgedet.validate.remote.connection import Connection, shell_words, ssh_command
from tests.remote.conftest import first_images, wait_until
from tests.validate.mask_scenes import labelled_by

FORMATS = ("onnx", "tflite", "openvino")


@pytest.fixture
def board(sshd):
    return {"on": sshd.address, "python": sys.executable}


def test_validation_equals_the_local_run(board, signs_files, signs_dataset):
    files = [signs_files[format, "int8"] for format in FORMATS]
    here, there = (validate(files, signs_dataset, reference=files[0], **where) for where in ({}, board))
    assert there.machine.address == board["on"]
    assert there.to_dict()["results"] == here.to_dict()["results"]
    for local, remote in zip(here.results, there.results):
        assert remote.accuracy.map > 0.3
        for ours, theirs in zip(local.detections, remote.detections):
            assert np.array_equal(ours.boxes, theirs.boxes)
            assert np.array_equal(ours.scores, theirs.scores)


def test_a_folder_of_stages_gives_the_local_runs_masks_and_tiles(board, mask_folder, tmp_path):
    labels, _ = labelled_by(mask_folder, tmp_path, images=2)
    here, there = (validate(mask_folder, labels, tile=(64, 96), **where) for where in ({}, board))
    assert here.results[0].masks.map > 0
    assert there.to_dict()["results"] == here.to_dict()["results"]
    assert benchmark(mask_folder / "main.onnx", data=labels, runs=1, warmup=0, **board).passed


def test_bench_times_each_file_in_a_fresh_process(board, signs_files, signs_dataset, tmp_path):
    odd = shutil.copy(signs_files["tflite", "int8"], tmp_path / "it's $(a) näme.tflite")
    files = [signs_files["openvino", "int8"], odd]
    heavy, light = benchmark(files, data=signs_dataset, runs=3, threads=1, **board).results
    assert (light.timing.info.file, light.timing.runs, light.timing.threads) == (str(odd), 3, 1)
    assert light.timing.peak_memory_mb < heavy.timing.peak_memory_mb


def test_a_lost_connection_keeps_the_results_so_far(sshd, signs_files, signs_dataset, tmp_path, monkeypatch):
    def cut_after_ten(items, description, total=None):
        for number, item in enumerate(items):
            if number == 10:
                os.kill(sshd.client_pid, signal.SIGKILL)
            yield item

    monkeypatch.setattr("edgedet.cli.validate.progress_bar", cut_after_ten)
    file, report = signs_files["onnx", "int8"], tmp_path / "report.html"
    options = ["--on", sshd.address, "--python", sys.executable, "--min-map", 0, "--report", report, "--json"]
    arguments = ["validate", file, "--data", signs_dataset, *options]
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    kept = json.loads(done.stdout)
    assert (done.exit_code, kept["complete"], kept["passed"]) == (1, False, False)
    assert "Lost the connection" in done.stderr
    assert 10 < kept["data"]["images"] < 20
    local = validate(file, first_images(signs_dataset, kept["data"]["images"]))
    assert kept["results"][0]["map"] == local.results[0].accuracy.map
    assert not report.exists()
    assert "Incomplete" in (tmp_path / "report.partial.html").read_text()


@pytest.mark.parametrize(("victim", "message"), [("ssh", "Lost the connection"), ("worker", "SIGSEGV")])
def test_the_timings_so_far_are_kept(sshd, board, signs_files, victim, message):
    def strike():
        if victim == "ssh":
            os.kill(sshd.client_pid, signal.SIGKILL)
        else:
            os.kill(max(sshd.processes()), signal.SIGSEGV)

    def strike_the_second(items, description, total=None):
        yield items[0]
        threading.Timer(0.6, strike).start()
        yield items[1]

    files = [signs_files["tflite", precision] for precision in ("int8", "fp32")]
    with pytest.raises(DeviceError, match=message) as raised:
        benchmark(files, duration=1.2, threads=1, progress=strike_the_second, **board)
    assert [result.name for result in raised.value.partial.results] == [files[0].name]
    assert not raised.value.partial.passed


def test_a_long_run_ends_with_the_connection(sshd, board, signs_files):
    def cut_soon(items, description, total=None):
        threading.Timer(0.6, os.kill, (sshd.client_pid, signal.SIGKILL)).start()
        return items

    with pytest.raises(DeviceError, match="Lost the connection"):
        benchmark(signs_files["tflite", "int8"], duration=60, threads=1, progress=cut_soon, **board)
    assert wait_until(sshd.is_clean, 5)


@pytest.mark.slow
def test_a_board_outlasts_a_quiet_host_but_not_a_silent_one(sshd):
    quiet, silent = (Connection(sshd.address, sys.executable) for _ in range(2))
    os.kill(sshd.client_pid, signal.SIGSTOP)
    try:
        folders, started = sshd.folder / "tmp", time.monotonic()
        assert wait_until(lambda: len(list(folders.iterdir())) == 1, wire.SILENCE_SECONDS + 10)
        assert time.monotonic() - started > wire.SILENCE_SECONDS - wire.HEARTBEAT_SECONDS
        assert quiet.ask("describe")[0]["numpy"] == np.__version__
        quiet.close()
        assert wait_until(sshd.is_clean)
    finally:
        os.kill(sshd.client_pid, signal.SIGCONT)
        silent.close()


def test_only_the_files_that_belong_to_a_model_are_sent(sshd, board, signs_files, tmp_path):
    def list_the_board(items, description, total=None):
        yield from items
        sent.extend(path.name for path in (sshd.folder / "tmp").glob("*/model0/*"))

    sent, model = [], shutil.copy(signs_files["tflite", "int8"], tmp_path / "model.tflite")
    for name in ("model.txt", "model.pt", "notes.txt"):
        (tmp_path / name).touch()
    benchmark(model, runs=1, progress=list_the_board, **board)
    assert sorted(sent) == ["model.tflite", "model.txt"]


def test_an_unknown_host_key_is_refused(sshd, board, signs_files):
    known = sshd.folder / "known_hosts"
    keys = known.read_text()
    known.write_text("")
    try:
        with pytest.raises(DeviceError, match=r"Cannot connect.*Host key verification failed"):
            benchmark(signs_files["onnx", "int8"], **board)
    finally:
        known.write_text(keys)


def test_errors_on_the_board_name_their_cause(board, signs_files, tmp_path):
    file = signs_files["onnx", "int8"]
    (tmp_path / "empty.onnx").touch()
    with pytest.raises(ModelError, match=r"On ssh://.*empty\.onnx"):
        benchmark(tmp_path / "empty.onnx", **board)
    with pytest.raises(InputError, match="accelerator 'cuda'"):
        benchmark(file, accelerator="cuda", **board)
    with pytest.raises(DeviceError, match=r"Cannot start no-python.*--python"):
        benchmark(file, on=board["on"], python="no-python")
    with pytest.raises(DeviceError, match="No module named 'numpy'"):
        benchmark(file, on=board["on"], python=f"{sys.executable} -S")


@pytest.mark.parametrize(
    "on", ["", "pi@host", "ssh://", "ssh://-oX=y", "ssh://a:b@host", "ssh://host:x", "ssh://host/a"]
)
def test_a_malformed_address_starts_nothing(on, signs_files, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("started a program"))
    with pytest.raises(InputError, match="--on"):
        benchmark(signs_files["onnx", "int8"], on=on)


def test_addresses_and_commands_stay_text(sshd):
    assert ssh_command("ssh://pi@[::1]:22")[-6:] == ["-l", "pi", "-p", "22", "--", "::1"]
    assert ssh_command("ssh://MyPi")[-2:] == ["--", "MyPi"]
    assert shell_words("'~/my env/python' $(x);") == "~/'my env/python' '$(x);'"
