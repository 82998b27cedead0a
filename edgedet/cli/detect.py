from __future__ import annotations

import math
import signal
from pathlib import Path
from typing import Any

import click

from edgedet.cli.output import json_option, printable
from edgedet.cli.placement import accelerator_option
from edgedet.cli.tiling import tile_options
from edgedet.errors import InputError


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


def _settings(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter(f"it is not of the form {option.metavar}.")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command("detect")
@click.argument("file")
@click.argument("sources", nargs=-1, required=True)
@click.option("--conf", type=float, help="Lowest score to report.  [default: the file's, usually 0.25]")
@click.option("--iou", type=float, help="NMS overlap threshold.  [default: the file's, usually 0.7]")
@click.option("--classes", callback=_names, help="Report only these labels or ids, separated by commas.")
@click.option("--agnostic", is_flag=True, help="Let a box suppress boxes of other classes too.")
@click.option("--soft-nms", is_flag=True, help="Lower the scores of overlapped boxes, for crowds.")
@click.option("--max-detections", type=int, help="In one frame.  [default: the file's, usually 300]")
@tile_options
@click.option("--threads", type=int, help="Cores to use.  [default: all]")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for annotated pictures and videos.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .jsonl or .csv file of detections.",
)
@click.option("--force", is_flag=True, help="Replace the --output file.")
@click.option("--masks", type=click.Choice(["rle", "polygons"]), help="Add masks to --json and --output.")
@click.option(
    "--live/--every-frame",
    default=None,
    help="Keep only the newest frame, or all.  [default: live for cameras and endless URLs]",
)
@click.option(
    "--reconnect",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="How long to try when a camera is lost.  [default: for ever]",
)
@click.option(
    "--input-option",
    "input_options",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE",
    help="For FFmpeg, such as video_size=1280x720.",
)
@accelerator_option
@json_option
def command(
    file: str,
    sources: tuple[str, ...],
    threads: int | None,
    save: Path | None,
    output: Path | None,
    force: bool,
    masks: str | None,
    live: bool | None,
    reconnect: float | None,
    input_options: dict[str, str],
    accelerator: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find objects in images, folders, globs, videos, a camera (0, /dev/video0) or a URL (rtsp://...)."""
    from edgedet.cli.detect_run import Run
    from edgedet.cli.detect_sources import annotated_paths, find_sources
    from edgedet.runtime import Detector
    from edgedet.runtime.addresses import is_url
    from edgedet.runtime.records import RecordFile

    if is_url(file):
        raise InputError("The model's file comes first, then the sources: edgedet detect FILE SOURCE...")
    if masks and not (as_json or output):
        raise InputError("--masks says how to write masks. Pass --json or --output as well.")
    options["masks"] = bool(masks or save)
    found = find_sources(sources)
    annotated = annotated_paths(found, save) if save else {}
    records = RecordFile(output, masks=bool(masks), replace=force) if output else None
    detector = Detector(file, threads, accelerator=accelerator)
    if accelerator or detector.engine.accelerator != "cpu":
        click.echo(printable(f"Running on {detector.engine.accelerator}"), err=True)
    detector.check(**options)
    if masks and not detector.has_masks:
        raise InputError("This model predicts no masks. Export a segmentation model, or leave --masks out.")

    patience = math.inf if reconnect is None else reconnect
    streaming = {"live": live, "reconnect": patience, "input_options": input_options}
    run = Run(detector, options, streaming, annotated, records, masks, as_json)
    try:
        run.over(list(annotated) or found)
    except KeyboardInterrupt:
        raise click.exceptions.Exit(128 + signal.SIGINT) from None
    finally:
        if records:
            records.close()
        if save and run.results:
            click.echo(printable(f"Annotated copies are in {save}"), err=True)
    if run.failures:
        raise click.exceptions.Exit(1)
