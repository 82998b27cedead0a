"""The `edgedet` command. Each subcommand only parses, calls and prints, and imports the library when it runs."""

from __future__ import annotations

import signal
import sys
from importlib import import_module
from typing import Any

import click

from edgedet import __version__
from edgedet.errors import EdgedetError

COMMANDS = ("export", "detect", "validate", "bench", "plan", "inspect", "devices", "doctor", "serve", "demo")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` leaves.
        except (EdgedetError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Export object detectors to fast, verified INT8 files, and run them with NumPy."""
    # As an exception, so that `docker stop` or a time limit leaves no half-written files behind.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
