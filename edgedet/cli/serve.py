from __future__ import annotations

import signal
import sys
from pathlib import Path
from typing import Any

import click

from edgedet.cli.output import json_option, print_json, printable
from edgedet.cli.placement import accelerator_option


@click.command("serve")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs an API key.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="0 takes a free one.")
@click.option(
    "--key-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Holds the API key.  [default: the variable EDGEDET_API_KEY]",
)
@click.option("--threads", type=int, help="Cores to use.  [default: all]")
@accelerator_option
@click.option("--max-mb", type=float, help="The largest body.  [default: 50]")
@click.option("--max-megapixels", type=float, help="The largest image.  [default: 65]")
@click.option("--queue", type=int, help="Images that may wait for an engine.  [default: 64]")
@click.option("--buffer-mb", type=float, help="Memory for all bodies together.  [default: 256]")
@click.option("--upload-seconds", type=float, help="Time for a body to arrive.  [default: 60]")
@json_option
def command(
    file: Path,
    host: str,
    port: int,
    key_file: Path | None,
    threads: int | None,
    accelerator: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Detect over HTTP: POST an image to /v1/detect."""
    from edgedet.serve import Limits, create_app, server
    from edgedet.serve.access import resolve_key

    # No option takes the key itself: every user of a machine can read its command lines.
    key = resolve_key(key_file.read_text(encoding="utf-8-sig", errors="replace") if key_file else None)
    chosen = Limits(**{name: value for name, value in limits.items() if value is not None})
    with server.listen(host, port, has_key=key is not None) as listener:
        app = create_app(file, api_key=key, threads=threads, accelerator=accelerator, limits=chosen)
        # They arrive here once the server has drained, which is a clean end.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, frame: sys.exit(0))
        url, model = server.url_of(listener), app.state.model
        if as_json:
            print_json({"url": url, "needs_key": key is not None, "model": model.model_dump()})
        else:
            access = "callers with the API key" if key else "this machine only"
            click.echo(printable(f"Serving {model.name} at {url} to {access}. Ctrl-C stops it."))
        server.run(app, listener)
