from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedet.cli.class_map import class_map_option
from edgedet.cli.gates import conclude, max_latency_option
from edgedet.cli.output import json_option, print_json, print_table, printable, progress_bar
from edgedet.cli.placement import placement_options
from edgedet.cli.tiling import tile_options
from edgedet.extras import require
from edgedet.files import staging_folder

if TYPE_CHECKING:
    from edgedet.validate import Validation

_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_SHOWN = 3


@click.command("validate")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--data", required=True, metavar="PATH", help="A dataset, or with --reference any folder of images."
)
@click.option("--split", help="The part of the dataset to use.  [default: val, else test, else train]")
@click.option("--reference", metavar="FILE", help="Measure each file's drop, or agreement, against this one.")
@class_map_option
@click.option("--by-id", is_flag=True, help="Pair classes by position instead of by name.")
@click.option(
    "--conf", type=float, help="Threshold for precision and recall, not for mAP.  [default: the file's]"
)
@click.option("--iou", type=float, help="NMS overlap threshold.  [default: the file's]")
@tile_options
@click.option("--threads", type=int, help="Cores to use.  [default: all]")
@click.option("--latency", is_flag=True, help="Also time each file. --report and --max-latency imply it.")
@click.option("--min-map", type=float, metavar="MAP", help="Gate: the lowest mAP50-95, as 0.35 or as 35.")
@click.option(
    "--max-drop", type=float, metavar="POINTS", help="Gate: the most mAP50-95 points of 100 to lose."
)
@max_latency_option
@click.option("--report", type=_OUTPUT, help="Write a self-contained HTML page.")
@click.option("--predictions", type=_OUTPUT, help="Write the boxes as COCO results JSON.")
@placement_options
@json_option
def command(
    report: Path | None, predictions: Path | None, latency: bool, as_json: bool, **options: Any
) -> None:
    """Measure the accuracy of exported files on your data. Exits with 3 if a gate fails."""
    from edgedet.validate import DeviceError, Validation, validate

    # What would stop the writing stops the command now, not after the run.
    if report:
        require("jinja2", "validate")
    for output in filter(None, (report, predictions)):
        with staging_folder(output.expanduser().parent):
            pass
    try:
        validation = validate(**options, latency=latency or report is not None, progress=progress_bar)
    except DeviceError as error:
        if isinstance(error.partial, Validation):
            # Under other names, so that a whole run's files are not replaced by a part.
            _deliver(error.partial, as_json, _partial(report), _partial(predictions))
        raise
    _deliver(validation, as_json, report, predictions)


def _partial(path: Path | None) -> Path | None:
    return path and path.with_name(f"{path.stem}.partial{path.suffix}")


def _deliver(validation: Validation, as_json: bool, report: Path | None, predictions: Path | None) -> None:
    from edgedet.validate import save_predictions, write_report

    if as_json:
        print_json(validation.to_dict())
    else:
        print_validation(validation)
    written = save_predictions(validation, predictions) if predictions else []
    for path in [*written, write_report(validation, report)] if report else written:
        click.echo(printable(f"Wrote {path}"), err=True)
    conclude(validation)


def print_validation(validation: Validation) -> None:
    from edgedet.validate.summary import points, summary_table

    click.echo(printable(f"{validation.dataset.source}: {validation.describe_data()}"))
    if validation.machine.address:
        click.echo(printable(f"{validation.machine}; {validation.conditions}".rstrip("; ")))
    headers, rows = summary_table(validation)
    print_table(headers, rows)
    for result in validation.results:
        lines = []
        if result.accuracy:
            best = result.accuracy.best_f1
            lines.append(
                f"precision and recall are at conf {result.conf:g}; "
                f"F1 peaks at {points(best.f1)} with conf {best.conf:.2f}"
            )
        if result.worst_classes:
            losses = (
                f"{c.name} {c.points:.1f} (objects: {c.objects})" for c in result.worst_classes[:_SHOWN]
            )
            lines.append(f"classes that lost most points: {', '.join(losses)}")
        if result.worst_images:
            lines.append(
                f"worst images: {', '.join(worst.image.name for worst in result.worst_images[:_SHOWN])}"
            )
        if lines:
            click.echo("\n" + "\n  ".join(map(printable, [result.name, *lines])))
