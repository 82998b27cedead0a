"""Run edgedet's service on a Ray cluster, with one replica a core.

EDGEDET_API_KEY=... python examples/ray_serve.py model-int8.onnx --replicas 8 --host 0.0.0.0
"""

import os

import click
from fastapi import FastAPI
from ray import serve

from edgedet import Detector
from edgedet.serve import create_app


# A short queue at each replica leaves the waiting to Ray, which knows which replica is free.
@serve.deployment(ray_actor_options={"num_cpus": 1}, max_ongoing_requests=4, max_queued_requests=64)
@serve.ingress()
class Detection:
    def __init__(self, detector: Detector, api_key: str):
        self.service = create_app(detector, api_key=api_key)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self.service


@click.command(help=__doc__)
@click.argument("file")
@click.option("--replicas", default=2)
@click.option("--host", default="127.0.0.1")
@click.option("--port", default=8000)
def main(file: str, replicas: int, host: str, port: int) -> None:
    if "EDGEDET_API_KEY" not in os.environ:
        raise click.UsageError("Set EDGEDET_API_KEY to the key that callers must send.")
    # The pickled detector carries the model, so the other machines need no copy of the file.
    detector = Detector(file, threads=1)
    serve.start(http_options={"host": host, "port": port})
    deployment = Detection.options(num_replicas=replicas)
    serve.run(deployment.bind(detector, os.environ["EDGEDET_API_KEY"]), name="edgedet", blocking=True)


if __name__ == "__main__":
    main()
