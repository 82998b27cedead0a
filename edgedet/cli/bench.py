from __future__ import annotations

from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedet.cli.gates import conclude, max_latency_option
from edgedet.cli.output import json_option, print_json, print_table, printable, progress_bar
from edgedet.cli.placement import placement_options
from edgedet.cli.tiling import tile_options

if TYPE_CHECKING:
    from edgedet.validate import Benchmark


def _thread_counts(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | str | None:
    if text is None or text == "sweep":
        return text
    return [click.INT(part, param, ctx) for part in text.split(",")]


@click.command("bench")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--data", metavar="PATH", help="Images to run on.  [default: a 1280x720 frame of noise]")
@click.option(
    "--threads",
    callback=_thread_counts,
    metavar="N[,N...]|sweep",
    help="Engine threads; 'sweep' tries 1, 2, 4 and so on.  [default: all cores]",
)
@click.option("--runs", default=100, help="Calls to measure.")
@click.option("--warmup", default=5, help="Calls to make before measuring.")
@click.option(
    "--duration", type=float, metavar="SECONDS", help="Run each file this long instead, to see it throttle."
)
@tile_options
@max_latency_option
@placement_options
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Measure the speed and memory of exported files here or on a device. Exits with 3 if the gate fails."""
    from edgedet.validate import Benchmark, DeviceError, benchmark

    def show(measured: Benchmark) -> None:
        if as_json:
            print_json(measured.to_dict())
        else:
            _print(measured, sustained=options["duration"] is not None)
        conclude(measured)

    try:
        show(benchmark(**options, progress=progress_bar))
    except DeviceError as error:
        if isinstance(error.partial, Benchmark):
            show(error.partial)
        raise


def _print(measured: Benchmark, sustained: bool) -> None:
    click.echo(printable(str(measured.machine)))
    for result in measured.results:
        timing, info = result.timing, result.timing.info
        memory = f", peak memory {timing.peak_memory_mb:.0f} MB" if timing.peak_memory_mb else ""
        click.echo(
            "\n" + printable(f"{info.file}: {info.precision}, {info.runs_on}, threads: {timing.threads}")
        )
        print_table(
            ["ms", "p50", "p90", "p99", "mean"],
            [
                [stage, *("-" if ms is None else f"{ms:.2f}" for ms in astuple(p))]
                for stage, p in timing.latency_ms.items()
            ],
        )
        click.echo(f"{timing.fps:.1f} frames a second over {timing.runs} calls{memory}")
        click.echo(
            f"load {timing.load_ms:.0f} ms, first call {timing.first_call_ms:.0f} ms, warm-up {timing.warmup_ms:.0f} ms"
        )
        if str(timing.conditions):
            click.echo(printable(str(timing.conditions)))
        if sustained and timing.timeline_ms:
            click.echo(f"median ms from start to end: {' '.join(f'{ms:.1f}' for ms in timing.timeline_ms)}")
