"""python -m benchmarks [SECTION...]: measure, and print the tables of docs/benchmarks.md."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.files import Files
from edgedet.validate.machine import Machine

SECTIONS = (
    "export",
    "speed",
    "startup",
    "stages",
    "video",
    "live",
    "memory",
    "tiles",
    "validation",
    "service",
    "accuracy",
    "recipe",
    "families",
    "transformers",
    "masks",
    "segment_anything",
)
_PACKAGES = ("ultralytics", "onnxruntime", "ai-edge-litert", "openvino", "numpy", "torch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument(
        "--peer-python", default=sys.executable, help="has benchmarks/requirements.txt installed"
    )
    parser.add_argument(
        "--work", type=Path, default=Path(__file__).parent / "work", help="keeps exported files"
    )
    arguments = parser.parse_args()
    # Ultralytics and the engines stay offline; CI is what silences OpenVINO and NNCF.
    os.environ.update(
        YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", ORT_DISABLE_TELEMETRY="1", CI="true"
    )
    files = Files(arguments.work.resolve(), arguments.peer_python)
    print(f"{Machine.this()}; {', '.join(f'{name} {version(name)}' for name in _PACKAGES)}.\n")
    for section in arguments.sections or SECTIONS:
        for table in import_module(f"benchmarks.{section}").tables(files):
            print(table, flush=True)


if __name__ == "__main__":
    main()
