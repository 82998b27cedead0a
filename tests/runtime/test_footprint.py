"""What a process loads, holds and reaches for. Each check needs a process of its own."""

import subprocess
import sys

import pytest

from edgedet.demo import SIGNS_MODEL

FORMATS = ["onnx", "tflite", "openvino"]


def run(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("format", FORMATS)
def test_detection_loads_no_framework_and_memory_stays_flat(signs_files, format):
    code = """
import sys, numpy as np, edgedet
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096
detector, random = edgedet.Detector(sys.argv[1], threads=1), np.random.default_rng(0)
def frames(count):
    for _ in range(count):
        detector(np.zeros((*random.integers(20, 400, 2), 3), np.uint8))
frames(100)
before = resident()
frames(600)
assert resident() - before < 10e6
print(*sorted({"torch", "onnx", "cv2", "PIL", "click", "rich", "openvino_telemetry"} & sys.modules.keys()))
"""
    assert run(code, signs_files[format, "int8"]) == ""


@pytest.mark.parametrize("format", FORMATS)
def test_opening_and_dropping_detectors_frees_their_memory(signs_files, format):
    code = """
import sys, numpy as np, edgedet
def resident_after(cycles):
    for _ in range(cycles):
        edgedet.Detector(sys.argv[1], threads=1)(np.zeros((9, 9, 3), np.uint8))
    return int(open("/proc/self/statm").read().split()[1]) * 4096
before = resident_after(10)
print(resident_after(40) - before)
"""
    assert int(run(code, signs_files[format, "fp32"])) < 10e6


def test_help_loads_no_numpy():
    code = """
import sys
from edgedet.cli import main
main(["--help"], standalone_mode=False)
print("numpy" in sys.modules)
"""
    assert run(code).endswith("False")


def test_a_missing_engine_names_its_extra(signs_files):
    code = """
import sys, edgedet
sys.modules["onnxruntime"] = None
try:
    edgedet.Detector(sys.argv[1])
except edgedet.EdgedetError as error:
    print(error)
"""
    assert "'onnx' extra" in run(code, signs_files["onnx", "int8"])


@pytest.mark.parametrize(
    ("module", "importer", "extra"),
    [
        ("onnxruntime", "edgedet.Detector(sys.argv[2])", "onnx"),
        ("ultralytics", "import edgedet.export.sources.ultralytics_checkpoint", "ultralytics"),
    ],
)
def test_a_missing_package_is_never_installed(signs_files, module, importer, extra):
    code = f"""
import sys, edgedet
def refuse(event, arguments):
    if event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn") and "install" in str(arguments[:2]):
        print(arguments[:2], flush=True)
        raise OSError(event)
sys.addaudithook(refuse)
sys.modules[sys.argv[1]] = None
try:
    {importer}
except edgedet.EdgedetError as error:
    print(str(error).rpartition(": ")[2])
"""
    assert run(code, module, signs_files["onnx", "int8"]) == f"pip install 'edgedet[{extra}]'"


def test_a_vendors_build_of_an_engine_is_accepted_under_its_own_name(signs_files):
    code = """
import sys
from importlib import metadata
find = metadata.Distribution.from_name
def from_name(name):
    if name == "onnxruntime":
        raise metadata.PackageNotFoundError(name)
    return find("onnxruntime" if name == "onnxruntime-gpu" else name)
metadata.Distribution.from_name = staticmethod(from_name)
import edgedet
print(edgedet.Detector(sys.argv[1]).engine.name)
"""
    assert run(code, signs_files["onnx", "int8"]) == "ONNX Runtime"


def test_export_and_detect_use_no_network_no_torch_and_no_home_folder(tmp_path, signs_calib):
    code = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork"):
        print(event, flush=True)
        raise OSError(event)
sys.addaudithook(refuse)
sys.modules["torch"] = None
import numpy as np, edgedet
from edgedet.export import export
for file in export(sys.argv[1], calib=sys.argv[2], max_drop=5, output=sys.argv[3]):
    edgedet.Detector(file.path)(np.zeros((9, 9, 3), np.uint8))
"""
    # A bare environment: telemetry turns itself off under CI, and keeps its identifiers in the home folder.
    home = tmp_path / "home"
    home.mkdir()
    assert run(code, SIGNS_MODEL, signs_calib, tmp_path / "out", env={"HOME": str(home)}) == ""
    assert list(home.rglob("*")) == []
