"""`edgedet serve` under load on loopback. The callers run on the same cores as the server."""

from __future__ import annotations

import asyncio
import io
import json
import statistics
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import AsyncIterator, Awaitable, Callable, Iterator, Sequence, Sized
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from benchmarks.files import ASSETS, Files
from benchmarks.tables import at_least, at_most, table
from edgedet import Detector
from edgedet.runtime.engines import available_cores
from edgedet.runtime.images import find_images

Ask = Callable[..., Awaitable["tuple[int, bytes]"]]

_ROUNDS = 3
_CALLERS = 4 * available_cores()
_OVERLOAD, _OVERLOAD_SECONDS = 10, 5
_PHONE_SIZE = (4032, 3024)


def tables(files: Files) -> Iterator[str]:
    photos = [path.read_bytes() for path in find_images(ASSETS / "data" / "coco500")[:120]]
    ours = files.ours("yolov8n", "onnx")
    detector, rows = Detector(ours), []
    with _server("edgedet", "serve", ours, "--port", 0, "--json") as port:
        with _server("benchmarks.plain_service", files.peer("yolov8n", "onnx")) as plain_port:
            contenders = [
                lambda images: list(detector.map(images)),
                partial(_send_all, port, _CALLERS),
                # The peer's threads get in one another's way, so its figure is the best of three.
                *(partial(_send_some, plain_port, callers) for callers in (1, 2, _CALLERS)),
            ]
            for name, images in {"COCO photos": photos, "12 megapixels": _enlarged(photos[:12]) * 4}.items():
                inside, served, *plain_rates = _race(contenders, images)
                plain = max(plain_rates)
                ratios = at_least(served / inside, 0.85, "{:.0%}"), at_least(served / plain, 2)
                rows.append([name, *(f"{rate:.1f}" for rate in (served, inside, plain)), *ratios])
        headers = ["JPEGs", "Service", "Detector.map", "FastAPI and Ultralytics", "Share of map", "Speed-up"]
        yield table("The service, images a second with yolov8n as ONNX INT8", headers, rows)
        expected = [found.to_dict()["detections"] for found in detector.map(photos)]
        figures = asyncio.run(_overload(port, photos, expected, capacity=float(rows[0][1])))
    yield table(
        f"The service at {_OVERLOAD} times its capacity, for {_OVERLOAD_SECONDS} s",
        [*figures],
        [[*figures.values()]],
    )


def _race(contenders: Sequence[Callable[[list[bytes]], Sized]], images: list[bytes]) -> list[float]:
    """Each one's median images a second, taken in turns after a warm-up."""
    rates: list[list[float]] = [[] for _ in contenders]
    for contender in contenders:
        contender(images[:8])
    for _ in range(_ROUNDS):
        for contender, taken in zip(contenders, rates):
            started = perf_counter()
            answers = contender(images)
            taken.append(len(answers) / (perf_counter() - started))
    return [statistics.median(taken) for taken in rates]


def _send_some(port: int, connections: int, images: list[bytes]) -> list[bytes]:
    """A quarter is enough for a slow server."""
    return _send_all(port, connections, images[: max(len(images) // 4, connections)])


def _send_all(port: int, connections: int, images: list[bytes]) -> list[bytes]:
    """Through a few connections, each of which sends its next image when it has an answer."""
    waiting, answers = iter(images), []

    async def caller() -> None:
        async with _connection(port) as ask:
            for image in waiting:
                status, answer = await ask("POST /v1/detect", image)
                if status != 200:
                    raise RuntimeError(f"The server answered {status}: {answer!r}")
                answers.append(answer)

    async def callers() -> None:
        await asyncio.gather(*(caller() for _ in range(connections)))

    asyncio.run(callers())
    return answers


async def _overload(
    port: int, photos: list[bytes], expected: list[object], capacity: float
) -> dict[str, str]:
    """Requests arrive on a schedule, each on a new connection, whether or not the earlier ones are answered."""
    statuses: Counter[int] = Counter()
    wrong, health_ms, rate = [], [], _OVERLOAD * capacity

    async def call(photo: bytes, detections: object) -> None:
        async with _connection(port) as ask:
            status, answer = await ask("POST /v1/detect", photo)
        statuses[status] += 1
        wrong.append(status == 200 and json.loads(answer)["detections"] != detections)

    async def check_health() -> None:
        while True:
            asked = perf_counter()
            async with _connection(port) as ask:
                status, _ = await ask("GET /health")
            health_ms.append(1000 * (perf_counter() - asked) if status == 200 else np.inf)
            await asyncio.sleep(0.05)

    watcher, calls, started = asyncio.ensure_future(check_health()), [], perf_counter()
    for number, request in enumerate(islice(cycle(zip(photos, expected)), round(rate * _OVERLOAD_SECONDS))):
        await asyncio.sleep(started + number / rate - perf_counter())
        calls.append(asyncio.ensure_future(call(*request)))
    offered = len(calls) / (perf_counter() - started)
    await asyncio.gather(*calls)
    if not watcher.cancel():
        watcher.result()
    return {
        "Offered a second": f"{offered:.0f}",
        "Answered a second": f"{statuses[200] / (perf_counter() - started):.1f}",
        "Shed with 503": f"{statuses[503]} of {len(calls)}",
        "Other statuses": at_most(len(calls) - statuses[200] - statuses[503], 0, "{}"),
        "Wrong results": at_most(sum(wrong), 0, "{}"),
        "Health ms, median": f"{statistics.median(health_ms):.0f}",
        "Health ms, slowest": f"{max(health_ms):.0f}",
    }


@asynccontextmanager
async def _connection(port: int) -> AsyncIterator[Ask]:
    """Bare HTTP: a client library would take a share of the cores that are being measured."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(request: str, body: bytes = b"") -> tuple[int, bytes]:
        head = f"{request} HTTP/1.1\r\nHost: localhost\r\nContent-Type: image/jpeg\r\nContent-Length: {len(body)}"
        writer.write(f"{head}\r\n\r\n".encode())
        writer.write(body)
        words = (await reader.readuntil(b"\r\n\r\n")).lower().split()
        return int(words[1]), await reader.readexactly(int(words[words.index(b"content-length:") + 1]))

    try:
        yield ask
    finally:
        writer.close()


@contextmanager
def _server(*module_and_arguments: object) -> Iterator[int]:
    command = [sys.executable, "-m", *map(str, module_and_arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[1]) as process:
        try:
            yield urlsplit(json.loads(process.stdout.readline())["url"]).port
        finally:
            process.terminate()


def _enlarged(photos: list[bytes]) -> list[bytes]:
    """With a sensor's grain, without which the files would be far smaller and quicker to decode than a phone's."""
    grain = np.random.default_rng(0).integers(-6, 7, (*_PHONE_SIZE[::-1], 1), np.int16)
    files = [io.BytesIO() for _ in photos]
    for photo, file in zip(photos, files):
        large = np.asarray(Image.open(io.BytesIO(photo)).convert("RGB").resize(_PHONE_SIZE))
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    return [file.getvalue() for file in files]
