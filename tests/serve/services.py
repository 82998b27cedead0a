"""Real servers on loopback, and plain clients for them."""

import asyncio
import io
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import uvicorn
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene
from edgedet.serve import create_app, server

KEY = "a-key-for-the-tests"
BEARER = {"Authorization": f"Bearer {KEY}"}
client = httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


def scene(seed=0):
    return Image.fromarray(draw_scene(seed).image)


def encoded(picture, format="JPEG", **options):
    data = io.BytesIO()
    picture.save(data, format, **options)
    return data.getvalue()


def post(url, image, headers=None, **options):
    return client.post(f"{url}/v1/detect", content=image, params=options, headers=headers)


@contextmanager
def served(app=None, file=SIGNS_MODEL, **options):
    """On a thread of this process."""
    with server.listen("127.0.0.1", 0, has_key=False) as listener:
        running = uvicorn.Server(server.configure(app or create_app(file, **options)))
        thread = threading.Thread(target=lambda: asyncio.run(running.serve([listener])), daemon=True)
        url = server.url_of(listener)
        thread.start()
        try:
            wait_until(lambda: running.started)
            yield url
        finally:
            running.should_exit = True
            thread.join(30)


@contextmanager
def command(*arguments, file=SIGNS_MODEL):
    """`edgedet serve` and its URL."""
    words = [sys.executable, "-m", "edgedet", "serve", file, "--port", 0, "--json", *arguments]
    with subprocess.Popen(
        map(str, words), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()


def connect(url):
    return socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), timeout=60)


def begin_upload(url, length, first=b""):
    connection = connect(url)
    head = f"POST /v1/detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + first)
    return connection


def status_on(connection):
    with connection, connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


def metric(url, name, **labels):
    families = text_string_to_metric_families(client.get(f"{url}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))


def wait_until(condition, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)
