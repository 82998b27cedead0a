"""Against stand-ins for adb and benchmark_model. No phone is reached."""

import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from edgedet.cli import main
from edgedet.devices import all_profiles
from edgedet.errors import InputError
from edgedet.validate import DeviceError, benchmark, validate, write_report
from edgedet.validate.remote import android_output
from tests.remote.conftest import first_images, write_program

ADB = """#!/bin/sh
[ "$1 $2" = "-s phone1" ] && [ ! -e "$PHONE/unplugged" ] || { echo "adb: device '$2' not found" >&2; exit 1; }
moved() { printf %s "$1" | sed "s|/data/local/tmp|$PHONE/tmp|g"; }
getprop() { case $1 in *model) echo Pixel 8;; *abi) echo arm64-v8a;; *) echo 15;; esac; }
dumpsys() { cat "$PHONE/thermal"; }
case $3 in
shell) eval "$(moved "$4")";;
push | pull) cp "$(moved "$4")" "$(moved "$5")";;
esac
"""
THERMAL = """Thermal Status: {}
Cached temperatures:
\tTemperature{{mValue=99.0, mType=0, mName=BIG, mStatus=3}}
Current temperatures from HAL:
\tTemperature{{mValue=47.7, mType=0, mName=CPU, mStatus=0}}
\tTemperature{{mValue=88.0, mType=8, mName=soc, mStatus=0}}
"""
APPLIED = "INFO: Explicitly applied GPU delegate, and the model graph will be {} executed by the delegate."
NOT_APPLIED = (
    "INFO: Though GPU delegate is explicitly applied, the model graph will not be executed by the delegate."
)


@pytest.fixture
def phone(tmp_path, monkeypatch):
    source = Path(__file__).with_name("benchmark_model.py")
    write_program(tmp_path / "bin/adb", ADB)
    (tmp_path / "benchmark_model").write_text(f'#!/bin/sh\nexec {sys.executable} {source} "$@"\n')
    (tmp_path / "thermal").write_text(THERMAL.format(0))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("PHONE", str(tmp_path))
    return {"on": "adb://phone1", "benchmark_model": tmp_path / "benchmark_model"}


@pytest.fixture
def tflite(signs_files):
    return signs_files["tflite", "int8"]


def test_accuracy_equals_the_local_run(phone, tflite, signs_dataset, tmp_path):
    images = first_images(signs_dataset, 3)
    here, there = validate(tflite, images), validate(tflite, images, latency=True, **phone)
    assert there.results[0].accuracy.to_dict() == here.results[0].accuracy.to_dict()
    assert there.results[0].accuracy.map > 0.3
    assert (there.conditions.peak_temperature_c, there.conditions.throttled) == (47.7, False)
    assert there.results[0].timing.median_ms == 8.5
    assert "inference alone" in write_report(there, tmp_path / "report.html").read_text()
    assert not list((tmp_path / "tmp").iterdir())


def test_latency_partial_delegation_and_throttling_are_reported(phone, tflite, tmp_path, monkeypatch):
    monkeypatch.setenv("GPU_LOG", APPLIED.format("partially"))
    (tmp_path / "thermal").write_text(THERMAL.format(2))
    options = ["--on", phone["on"], "--benchmark-model", phone["benchmark_model"], "--accelerator", "gpu"]
    done = CliRunner().invoke(
        main, list(map(str, ["bench", tflite, "--runs", 7, *options])), catch_exceptions=False
    )
    for text in (
        "Pixel 8",
        "(gpu+cpu)",
        "8.50",
        "8.68",
        "over 7 calls",
        "load 1500 ms",
        "64 MB",
        "THROTTLED",
    ):
        assert text in done.stdout
    assert "throttled while running" in done.stderr


@pytest.mark.parametrize("log", [NOT_APPLIED, "ERROR: GPU acceleration is unsupported on this platform."])
def test_a_gpu_that_runs_nothing_is_an_error(phone, tflite, tmp_path, monkeypatch, log):
    monkeypatch.setenv("GPU_LOG", log)
    with pytest.raises(InputError, match="accelerator 'gpu'"):
        benchmark(tflite, accelerator="gpu", **phone)
    assert not list((tmp_path / "tmp").iterdir())


def test_nnapi_runs_only_on_request(phone, tflite, tmp_path):
    program = phone["benchmark_model"]
    program.write_text(program.read_text().replace("exec", 'echo "$@" > "$PHONE/flags"\nexec', 1))
    benchmark(tflite, **phone)
    flags = (tmp_path / "flags").read_text()
    assert "--use_xnnpack=true" in flags and "nnapi" not in flags
    assert "nnapi" not in {engine.accelerator for profile in all_profiles() for engine in profile.engines}


def test_whole_delegation_and_a_log_without_timings():
    assert android_output.delegation(APPLIED.format("completely"), "gpu") == "gpu"
    with pytest.raises(DeviceError, match="Benchmarking failed"):
        android_output.statistics("ERROR: Benchmarking failed.")


def test_an_unplugged_phone_keeps_the_results_so_far(phone, tflite, signs_dataset, tmp_path):
    def unplug_after_two(items, description, total=None):
        for number, item in enumerate(items):
            if number == 1:
                (tmp_path / "unplugged").touch()
            yield item

    with pytest.raises(DeviceError, match=r"not found.*adb devices") as raised:
        validate(tflite, signs_dataset, progress=unplug_after_two, **phone)
    assert len(raised.value.partial.results[0].detections) in (2, 3)


def test_what_a_phone_needs_is_named(phone, tflite, signs_files):
    with pytest.raises(InputError, match="--benchmark-model"):
        benchmark(tflite, on=phone["on"])
    with pytest.raises(InputError, match=r"only \.tflite"):
        benchmark(signs_files["onnx", "int8"], **phone)
