"""The routes. request -> access -> intake -> model -> JSON"""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Dict

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from edgedet import __version__
from edgedet.errors import EdgedetError, InputError, MissingExtraError
from edgedet.runtime import Detector
from edgedet.runtime.images import ImageTooLargeError
from edgedet.serve.access import require_key, require_local, resolve_key
from edgedet.serve.intake import Intake
from edgedet.serve.limits import Limits
from edgedet.serve.metrics import Measured, Metrics
from edgedet.serve.model import ServedModel
from edgedet.serve.schema import DETECT_REQUEST, PROBLEMS, Found, ModelInfo, Options

_DETECT = "/v1/detect"
_STATUSES = {ImageTooLargeError: 413, InputError: 400, MissingExtraError: 415}
_CALLER_LEFT = 499
_PAGE_FILES = {"/": ("page.html", "text/html"), "/page.js": ("page.js", "text/javascript")}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'none'"
)


def create_app(
    file: str | os.PathLike[str] | Detector,
    *,
    api_key: str | None = None,
    allow_anonymous: bool = False,
    threads: int | None = None,
    accelerator: str | None = None,
    limits: Limits | None = None,
) -> FastAPI:
    """An ASGI app for an exported file or a `Detector`. It needs no lifespan events, so it can be mounted.

    Args:
        api_key: By default, $EDGEDET_API_KEY. With none, only direct calls from this machine are answered.
        allow_anonymous: With no key, answer everyone: for an app behind access control of your own.
        threads: The cores to use; all by default.
    """
    key, limits = resolve_key(api_key), limits or Limits()
    if isinstance(file, Detector) and (threads or accelerator):
        raise InputError("An open detector has its own threads and accelerator. Pass them to Detector.")
    model = ServedModel(
        file if isinstance(file, Detector) else Detector(file, threads, accelerator=accelerator), limits
    )
    # FastAPI's own pages load their scripts from another site.
    app = FastAPI(title="edgedet", version=__version__, docs_url=None, redoc_url=None)
    app.state.model = model.info
    intake = Intake(limits, model.info.workers)
    metrics = Metrics(intake)
    app.add_middleware(Measured, metrics=metrics, path=_DETECT)

    async def check_access(request: Request) -> None:
        if key:
            require_key(request, key)
        elif not allow_anonymous:
            require_local(request)

    described_key = [Depends(HTTPBearer(auto_error=False))] if key else []
    guarded = [Depends(check_access), *described_key]
    app.include_router(_model_routes(model, intake, metrics), dependencies=guarded)
    app.include_router(_open_routes())
    _explain_errors(app)
    return app


def _model_routes(model: ServedModel, intake: Intake, metrics: Metrics) -> APIRouter:
    routes = APIRouter()

    @routes.post(_DETECT, response_model=Found, responses=PROBLEMS, openapi_extra=DETECT_REQUEST)
    async def detect(request: Request) -> Response:
        """Find objects in the image that is the body, or the one file of a multipart form."""
        options = Options.read(request.query_params)
        work = partial(model.answer, content_type=request.headers.get("content-type", ""), options=options)
        return Response(await intake.process(request, work), media_type="application/json")

    @routes.get("/v1/model")
    async def model_info() -> ModelInfo:
        """The model's labels and default thresholds, and the service's limits."""
        return model.info

    @routes.get("/metrics", response_class=Response)
    async def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return routes


def _open_routes() -> APIRouter:
    """They tell nothing of the model."""
    routes = APIRouter()

    @routes.get("/health")
    async def health() -> Dict[str, str]:  # noqa: UP006 FastAPI evaluates it, on Python 3.8 too.
        """Answers at once, however full the queue is."""
        return {"status": "ok"}

    def add_file(path: str, name: str, media_type: str) -> None:
        content = Path(__file__).with_name(name).read_bytes()

        @routes.get(path, include_in_schema=False)
        async def page() -> Response:
            return Response(content, headers={"Content-Security-Policy": _PAGE_POLICY}, media_type=media_type)

    for path, (name, media_type) in _PAGE_FILES.items():
        add_file(path, name, media_type)
    return routes


def _explain_errors(app: FastAPI) -> None:
    @app.exception_handler(EdgedetError)
    async def refused(request: Request, error: EdgedetError) -> Response:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        return JSONResponse({"detail": str(error)}, status)

    @app.exception_handler(ClientDisconnect)
    async def caller_left(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=_CALLER_LEFT)
