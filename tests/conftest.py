import os
import shutil
from pathlib import Path

import pytest

from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import write_dataset

# Tests import some engines and frameworks directly, as references. Those must stay offline too.
os.environ.update(ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")

ROOT = Path(__file__).parents[1]


def missing(what):
    """Skip on a developer's machine; in CI, nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


@pytest.fixture(scope="session")
def assets():
    folder = Path(os.environ.get("EDGEDET_ASSETS", ROOT.parent / "shared")).resolve()
    if not (folder / "models").is_dir():
        missing("real weights and labelled images: set EDGEDET_ASSETS")
    return folder


@pytest.fixture(scope="session")
def signs_calib(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("calib"), range(1000, 1048))


@pytest.fixture(scope="session")
def signs_dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("val"), range(2000, 2040))


@pytest.fixture(scope="session")
def signs_files(tmp_path_factory, signs_calib):
    """The sign detector's path by (format, precision)."""
    from edgedet.export import export

    folder = tmp_path_factory.mktemp("signs")
    return {
        (file.format, precision): file.path
        for precision in ("fp32", "fp16", "int8")
        for file in export(SIGNS_MODEL, precision=precision, calib=signs_calib, output=folder)
    }


@pytest.fixture(scope="session")
def mask_folder(tmp_path_factory):
    """A tiny untrained Mask R-CNN: an export of several stages, with masks."""
    from edgedet.export import export
    from tests.families.staged_models import mask_rcnn

    (file,) = export(**mask_rcnn(None), formats=["onnx"], output=tmp_path_factory.mktemp("rcnn"))
    return file.path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
