"""Prometheus metrics. Each app has a registry of its own, so that a process may hold several."""

from __future__ import annotations

from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgedet.serve.intake import Intake


class Metrics:
    def __init__(self, intake: Intake) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("edgedet_requests", "Requests to detect.", ["status"], registry=registry)
        self.seconds = Histogram(
            "edgedet_request_seconds", "From a successful request's headers to its answer.", registry=registry
        )
        images = Gauge("edgedet_images", "Images that wait or are being detected in.", registry=registry)
        images.set_function(lambda: intake.images)
        held = Gauge("edgedet_held_bytes", "Bytes of request bodies in memory.", registry=registry)
        held.set_function(lambda: intake.held_bytes)


class Measured:
    """Middleware that counts the requests to one path."""

    def __init__(self, app: ASGIApp, metrics: Metrics, path: str) -> None:
        self._app, self._metrics, self._path = app, metrics, path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].endswith(self._path):
            await self._app(scope, receive, send)
            return
        started, status = monotonic(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            self._metrics.requests.labels(status).inc()
            if status == 200:
                self._metrics.seconds.observe(monotonic() - started)
