"""The two examples, each on a local Ray of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from edgedet import Detector
from edgedet.demo import SIGNS_MODEL
from tests.conftest import ROOT, missing
from tests.serve.services import BEARER, KEY, client, encoded, post, scene, wait_until

pytestmark = pytest.mark.slow


@contextmanager
def example(name, *arguments):
    if not find_spec("ray"):
        missing("ray[serve,data]")
    # Not tmp_path, which is too long for the paths of Ray's sockets.
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks the clouds' metadata services where it runs, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ADDRESS": "local",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps the cluster on loopback.
            "EDGEDET_API_KEY": KEY,
        }
        words = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
        with subprocess.Popen(words, env={**os.environ, **settings}) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGINT)


def test_the_app_runs_under_ray_serve():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, detector = f"http://127.0.0.1:{port}", Detector(SIGNS_MODEL, 1)
    photos = [encoded(scene(seed)) for seed in range(16)]
    with example("ray_serve.py", SIGNS_MODEL, "--port", port) as process, ThreadPoolExecutor(8) as callers:

        def is_up():
            assert process.poll() is None
            try:
                return client.get(f"{url}/health").status_code == 200
            except httpx.TransportError:
                return False

        wait_until(is_up, seconds=300, pause=1)
        for photo, answer in zip(photos, callers.map(lambda photo: post(url, photo, BEARER), photos)):
            assert answer.json()["detections"] == detector(photo).to_dict()["detections"]
        assert client.post(f"{url}/v1/detect", files={"file": photos[0]}, headers=BEARER).json()["detections"]
        assert post(url, photos[0]).status_code == 401
        assert post(url, b"no image", BEARER).status_code == 400


def test_ray_data_labels_a_folder(tmp_path):
    folder, output = tmp_path / "photos", tmp_path / "labels.jsonl"
    (folder / "day").mkdir(parents=True)
    photos = [folder / f"{'day/' * (seed % 2)}_DSC{seed}.JPG" for seed in range(30)]
    for seed, path in enumerate(photos):
        scene(seed).save(path)
    (folder / "damaged.jpg").write_bytes(b"no image")
    with example("ray_label_folder.py", SIGNS_MODEL, folder, output) as process:
        assert process.wait(400) == 0
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert len(rows) == 31
    by_source, detector = {Path(row.pop("source")): row for row in rows}, Detector(SIGNS_MODEL, 1)
    assert "cannot be read" in by_source.pop(folder / "damaged.jpg")["error"]
    assert by_source == {path: detector(path).to_dict() for path in photos}
