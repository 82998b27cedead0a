"""Exports that are killed or run out of room, and what the commands do on the network."""

import re
import resource
import subprocess
import sys

import pytest

from edgedet import Detector
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene
from edgedet.export import export
from tests.conftest import program

EDGEDET = [sys.executable, "-m", "edgedet"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def earlier(tmp_path):
    export(SIGNS_MODEL, output=tmp_path)
    return contents(tmp_path)


@pytest.mark.parametrize("step", ["Running the source model", "Verifying signs-fp32.xml"])
def test_a_killed_export_leaves_whole_files(step, earlier, signs_dataset, tmp_path):
    command = [*EDGEDET, "export", SIGNS_MODEL, "--val", signs_dataset, "--force", "-o", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(step in line for line in process.stderr)
        process.kill()
    assert contents(tmp_path).keys() == earlier.keys() and list(tmp_path.glob(".*"))
    for suffix in (".onnx", ".tflite", ".xml"):
        assert len(Detector(tmp_path / f"signs-fp32{suffix}")(draw_scene(3).image))
    export(SIGNS_MODEL, formats="onnx", force=True, output=tmp_path)


@pytest.mark.parametrize("format", ["onnx", "tflite", "openvino"])
def test_a_full_disk_is_one_message_and_changes_nothing(format, earlier, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    command = [*EDGEDET, "export", SIGNS_MODEL, "--format", format, "-o", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=fill_disk)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert re.search(r"Cannot write to .*room", done.stderr), done.stderr
    assert contents(tmp_path) == earlier and not list(tmp_path.glob(".*"))


def test_no_command_opens_a_network_connection(assets, signs_calib, tmp_path):
    """Seen at the system calls, since an engine's own code could go around Python's sockets."""
    (tmp_path / "home").mkdir()

    def internet_calls(*command):
        trace = [
            program("strace"),
            "-f",
            "--seccomp-bpf",
            "-e",
            "trace=connect,sendto,sendmsg,sendmmsg",
            "-o",
            "calls",
        ]
        # A bare environment: telemetry turns itself off under CI.
        subprocess.run([*trace, *command], cwd=tmp_path, env={"HOME": str(tmp_path / "home")}, check=True)
        return [line for line in (tmp_path / "calls").read_text().splitlines() if "AF_INET" in line]

    assert internet_calls(
        sys.executable,
        "-c",
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())",
    )
    files = [f"signs-int8{suffix}" for suffix in (".onnx", ".tflite", ".xml")]
    for arguments in [
        ["export", assets / "models" / "yolov8n.pt", "--size", "64"],
        ["export", SIGNS_MODEL, "--calib", signs_calib, "--max-drop", "5"],
        ["detect", files[2], signs_calib.parent, "--save", "shots"],
        ["validate", *files, "--data", signs_calib, "--report", "report.html"],
    ]:
        assert internet_calls(*EDGEDET, *arguments) == []
