from __future__ import annotations

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Sequence

import click

from edgedet.cli.export_options import FORMAT, PRECISION, calib_option, device_option, model_options, sides
from edgedet.cli.output import json_option, print_json, print_table, printable, progress_bar

if TYPE_CHECKING:
    from edgedet.export import ExportedFile


@click.command("export")
@device_option(required=False)
@click.option(
    "--format",
    "formats",
    type=FORMAT,
    multiple=True,
    help="Repeat for several.  [default: the device's, or all three]",
)
@click.option("--precision", type=PRECISION, help="[default: the device's, or int8 with --calib, else fp32]")
@calib_option(required=False)
@click.option("--max-drop", default=1.0, metavar="POINTS", help="The mAP50-95 that a file may lose, of 100.")
@click.option("--size", callback=sides, metavar="640|HxW", help="Input size.  [default: as trained]")
@click.option(
    "--keep-float", metavar="PATTERN", multiple=True, help="Layers to leave in float, such as '/model.0/*'."
)
@click.option(
    "--min-int8-share",
    type=float,
    help="The share of multiply-accumulates that must stay in INT8: 0.8, or 0.6 for SAM.",
)
@click.option(
    "--min-mask-iou", default=0.9, help="The mean overlap that masks must keep with the model's own."
)
@model_options
@click.option("--by-id", is_flag=True, help="Pair the classes of --val by position instead of by name.")
@click.option("-o", "--output", default=".", metavar="DIR", help="Folder for the files.")
@json_option
def command(formats: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Write a trained model as verified ONNX, TFLite and OpenVINO files."""
    from edgedet.export import ExportError, export

    try:
        files = export(formats=formats or None, progress=progress_bar, **options)
    except ExportError as error:
        print_files(error.files, as_json)
        raise
    print_files(files, as_json)
    if not as_json:
        click.echo("\n" + printable(_next_step(min(files, key=lambda file: file.latency_ms))))


def _next_step(file: ExportedFile) -> str:
    if file.next_step:
        return f"Next, on the device: {file.next_step}"
    if file.prompted:
        return f"Next, in Python: edgedet.Segmenter({str(file.path)!r}).embed('photo.jpg').segment(points=[x, y])"
    return f"Next: edgedet detect {shlex.quote(str(file.path))} photo.jpg --save shots"


def print_files(files: Sequence[ExportedFile], as_json: bool = False) -> None:
    if as_json:
        print_json({"files": [asdict(file) for file in files]})
        return
    print_table(["Format", "File", "Size", "Agreement", "Accuracy", "Latency on this host"], map(_row, files))
    for note in dict.fromkeys(note for file in files if file.path for note in _notes(file)):
        click.echo(printable(note))


def _row(file: ExportedFile) -> list[str]:
    check = file.verification
    speedup = (
        f" ({file.float_latency_ms / file.latency_ms:.1f}x fp32)"
        if file.precision == "int8" and not file.device
        else ""
    )
    return [
        file.format,
        file.path.name if file.path else "FAILED",
        f"{file.size_bytes / 1e6:.1f} MB",
        "-" if check.agreement is None else f"{check.agreement:.1%}",
        check.summary,
        f"{file.latency_ms:.1f} ms{speedup}",
    ]


def _notes(file: ExportedFile) -> list[str]:
    check, notes = file.verification, list(file.notes)
    if check.method == "tensors" and file.precision == "int8":
        notes.append(
            "Warning: no object was found on held-out images, so accuracy is unmeasured. If the calibration images "
            "show none either, the file may be far worse than the model. Pass more images, with objects, as --calib."
        )
    elif check.method == "tensors":
        notes.append("Accuracy is unmeasured. To measure it, pass images with objects in them as --val.")
    if not check.certain:
        notes.append(
            f"{file.format}: within the budget, but {check.images} images are too few to be sure. Add more."
        )
    if file.float_layers:
        notes.append(
            f"{file.format}: {file.int8_share:.1%} in INT8; left in float: {', '.join(file.float_layers)}"
        )
    elif file.precision == "int8":
        notes.append(f"{file.int8_share:.1%} of the multiply-accumulates run in INT8.")
    if file.device:
        notes.append(f"Verified and timed on this host's CPU, not on {file.device}. Measure it there too.")
    elif file.precision == "int8" and file.latency_ms >= file.float_latency_ms:
        notes.append(
            f"{file.format}: INT8 is not faster than fp32 on this machine. Compare them on your device."
        )
    return notes
