"""Take requests in while there is room for them, and refuse the rest at once."""

from __future__ import annotations

import asyncio
import io
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from time import monotonic
from typing import Callable

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from edgedet.serve.limits import Limits

_STALL_SECONDS = 15
_SMOOTHING = 0.1


class Intake:
    """The counts change only on the event loop.

    A body counts by the bytes that have arrived, and joins the queue only when it is whole. So a slow sender holds
    neither a place nor room that it does not use.
    """

    def __init__(self, limits: Limits, workers: int) -> None:
        self.images = self.held_bytes = 0
        self._limits, self._workers = limits, workers
        self._executor = ThreadPoolExecutor(workers, "edgedet")
        self._seconds_an_image = 0.0

    @cached_property
    def _turns(self) -> asyncio.Semaphore:
        """Made on the server's loop: before Python 3.10, it belongs to the loop of the moment."""
        # Twice the workers, so that none idles while the loop hands over its next image.
        return asyncio.Semaphore(2 * self._workers)

    async def process(self, request: Request, work: Callable[[bytes], bytes]) -> bytes:
        """Receive the body, and give it to `work` on a worker's thread."""
        self._require_a_place()
        body = await self._receive(request)
        try:
            self._require_a_place()
            self.images += 1
            try:
                return await self._take_turn(request, work, body)
            finally:
                self.images -= 1
        finally:
            self.held_bytes -= len(body)

    async def _receive(self, request: Request) -> bytes:
        """The bytes that it returns stay counted."""
        stated = request.headers.get("content-length", "")
        if stated.isdecimal():
            self._require_room(0, int(stated))
        # One buffer, since a list of tiny chunks would take many times their size. It is handed on uncopied.
        body, stream = io.BytesIO(), request.stream()
        deadline = monotonic() + self._limits.upload_seconds
        try:
            while chunk := await asyncio.wait_for(
                stream.__anext__(), min(deadline - monotonic(), _STALL_SECONDS)
            ):
                self._require_room(body.tell(), len(chunk))
                body.write(chunk)
                self.held_bytes += len(chunk)
            return body.getvalue()
        except BaseException as error:
            self.held_bytes -= body.tell()
            if isinstance(error, asyncio.TimeoutError):
                message = (
                    f"The upload stalled, or took over {self._limits.upload_seconds:g} seconds. "
                    "Try again, or send a smaller image."
                )
                raise HTTPException(408, message, {"Connection": "close"}) from None
            raise

    async def _take_turn(self, request: Request, work: Callable[[bytes], bytes], body: bytes) -> bytes:
        async with self._turns:
            # After an overload, a queue of callers who have given up would hold back those who still wait.
            if await request.is_disconnected():
                raise ClientDisconnect
            return await asyncio.get_running_loop().run_in_executor(self._executor, self._timed, work, body)

    def _timed(self, work: Callable[[bytes], bytes], body: bytes) -> bytes:
        started = monotonic()
        answer = work(body)
        self._seconds_an_image += _SMOOTHING * (monotonic() - started - self._seconds_an_image)
        return answer

    def _require_a_place(self) -> None:
        if self.images >= self._workers + self._limits.queue:
            raise self._busy()

    def _require_room(self, held: int, more: int) -> None:
        if held + more > self._limits.max_bytes:
            raise HTTPException(413, f"The body is over {self._limits.max_mb:g} MB. Send a smaller image.")
        if self.held_bytes + more > self._limits.buffer_bytes:
            raise self._busy()

    def _busy(self) -> HTTPException:
        seconds = max(1, math.ceil(self._seconds_an_image * self.images / self._workers))
        return HTTPException(
            503, f"The queue is full. Try again in {seconds} s.", {"Retry-After": str(seconds)}
        )
