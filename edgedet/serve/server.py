"""Run an app on uvicorn."""

from __future__ import annotations

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from edgedet.errors import InputError
from edgedet.serve.access import KEY_VARIABLE, is_loopback

HEADER_SECONDS = 30.0


def listen(host: str, port: int, *, has_key: bool) -> socket.socket:
    """Before the model loads, so that a wrong address is told at once."""
    if not has_key and not is_loopback(host):
        raise InputError(
            f"Other machines could reach '{host}', so it needs an API key. Set {KEY_VARIABLE}, or pass --key-file."
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error}). Pass another --host or --port."
        ) from error
    # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """On SIGTERM or SIGINT, stop listening, answer the requests under way, and only then pass the signal on."""
    uvicorn.Server(configure(app)).run([listener])


def configure(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app, http=_Connection, ws="none", log_level="warning", access_log=False, server_header=False
    )


class _Connection(H11Protocol):
    """h11 bounds the size of headers, which httptools does not. This bounds the time that they may take."""

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._expect_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _expect_request(self) -> None:
        self._timer = self.loop.call_later(HEADER_SECONDS, self._drop_if_idle)

    def _drop_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()
