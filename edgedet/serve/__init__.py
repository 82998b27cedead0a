"""The HTTP service. docs/service.md describes it."""

from edgedet.extras import require

for _package in ("fastapi", "uvicorn", "python_multipart", "prometheus_client"):
    require(_package, "serve")

from edgedet.serve.app import create_app  # noqa: E402
from edgedet.serve.limits import Limits  # noqa: E402

__all__ = ["Limits", "create_app"]
