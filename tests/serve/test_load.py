"""Overload, slow senders and shutdown. Nothing here depends on the machine's speed."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from edgedet import Detector
from edgedet.demo import SIGNS_MODEL
from edgedet.serve import Limits, server
from edgedet.serve.model import ServedModel
from tests.serve.services import (
    begin_upload,
    client,
    command,
    connect,
    encoded,
    metric,
    post,
    scene,
    served,
    status_on,
    wait_until,
)

PHOTO = encoded(scene())


@pytest.fixture
def engines(monkeypatch):
    """Holds every image at its engine until it is set. `calls` lists the images that got that far."""
    gate, answer = threading.Event(), ServedModel.answer
    gate.calls = []

    def held(self, body, **request):
        gate.calls.append(body)
        assert gate.wait(60)
        return answer(self, body, **request)

    monkeypatch.setattr(ServedModel, "answer", held)
    return gate


def test_ten_times_the_capacity_is_shed_while_health_answers_and_no_result_is_mixed_up(engines):
    photos, detector = [encoded(scene(seed)) for seed in range(60)], Detector(SIGNS_MODEL, 1)
    with served(threads=2, limits=Limits(queue=4)) as url, ThreadPoolExecutor(len(photos)) as callers:
        calls = [callers.submit(post, url, photo, conf=0.01) for photo in photos]
        wait_until(lambda: sum(call.done() for call in calls) == 54)
        assert client.get(f"{url}/health").json() == {"status": "ok"}
        assert metric(url, "edgedet_images") == 6
        engines.set()
        answers = [call.result() for call in calls]
        assert post(url, PHOTO).status_code == 200
    assert sorted(answer.status_code for answer in answers) == [200] * 6 + [503] * 54
    for photo, answer in zip(photos, answers):
        if answer.status_code == 200:
            assert answer.json()["detections"] == detector(photo, 0.01).to_dict()["detections"]
        else:
            assert int(answer.headers["Retry-After"]) >= 1


@pytest.mark.parametrize("format", ["onnx", "tflite", "openvino"])
def test_callers_at_once_each_get_their_own_result(signs_files, format):
    file = signs_files[format, "int8"]
    requests = [(encoded(scene(seed)), conf) for seed in range(12) for conf in (0.01, 0.5)]
    detector = Detector(file, 1)
    with served(file=file, threads=2) as url, ThreadPoolExecutor(12) as callers:
        answers = list(callers.map(lambda request: post(url, request[0], conf=request[1]).json(), requests))
    for request, answer in zip(requests, answers):
        assert answer["detections"] == detector(*request).to_dict()["detections"]


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_passes_the_limit():
    with served(limits=Limits(max_mb=1)) as url:
        assert status_on(begin_upload(url, 10**6 + 1)) == 413
        assert post(url, bytes(3 * 10**6)).status_code == 413
        assert post(url, (bytes(10**5) for _ in range(30))).status_code == 413
        assert post(url, PHOTO.ljust(10**6, b"\0")).status_code == 200
        assert metric(url, "edgedet_held_bytes") == 0


def test_waiting_bodies_are_bounded_in_bytes(engines):
    padded = PHOTO.ljust(10**6, b"\0")
    with served(threads=1, limits=Limits(max_mb=1, buffer_mb=2.5)) as url:
        waiting = [begin_upload(url, len(padded), padded) for _ in range(2)]
        wait_until(lambda: metric(url, "edgedet_held_bytes") == 2e6)
        assert post(url, padded).status_code == post(url, iter([padded])).status_code == 503
        engines.set()
        assert list(map(status_on, waiting)) == [200, 200]
        assert post(url, padded).status_code == 200


def test_slow_uploads_hold_no_place_in_the_queue():
    with served(threads=1, limits=Limits(queue=1)) as url:
        slow = [begin_upload(url, 40 * 10**6, b"x") for _ in range(20)]
        wait_until(lambda: metric(url, "edgedet_held_bytes") == 20)
        assert post(url, PHOTO).status_code == 200
        for connection in slow:
            connection.close()
        wait_until(lambda: metric(url, "edgedet_held_bytes") == 0)


def test_slow_bodies_and_slow_headers_are_cut_off(monkeypatch):
    monkeypatch.setattr(server, "HEADER_SECONDS", 1)
    with served(limits=Limits(upload_seconds=1.5)) as url, connect(url) as stuck:
        stuck.sendall(b"POST /v1/detect HTTP/1.1\r\nHo")
        assert status_on(begin_upload(url, 1000, b"x")) == 408
        with suppress(ConnectionResetError):
            assert stuck.recv(1) == b""


def test_a_caller_who_left_costs_no_detection(engines):
    with served(threads=1) as url:
        staying = [begin_upload(url, len(PHOTO), PHOTO) for _ in range(2)]
        wait_until(lambda: metric(url, "edgedet_images") == 2)
        with begin_upload(url, len(PHOTO), PHOTO):
            wait_until(lambda: metric(url, "edgedet_images") == 3)
        client.get(f"{url}/health")
        engines.set()
        assert list(map(status_on, staying)) == [200, 200]
        wait_until(lambda: metric(url, "edgedet_requests_total", status="499") == 1)
    assert len(engines.calls) == 2


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_listening_and_drains(stop):
    def refuses():
        try:
            connect(url).close()
        except ConnectionError:
            return True
        return False

    with command() as (process, url):
        under_way = [begin_upload(url, len(PHOTO), PHOTO[:100]) for _ in range(8)]
        wait_until(lambda: metric(url, "edgedet_held_bytes") == 800)
        process.send_signal(stop)
        wait_until(refuses)
        for connection in under_way:
            connection.sendall(PHOTO[100:])
        assert list(map(status_on, under_way)) == [200] * 8
        assert (process.wait(60), process.stderr.read()) == (0, "")
