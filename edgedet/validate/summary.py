"""The table of files that the command and the report both show."""

from __future__ import annotations

from edgedet.runtime.engines.refusal import CPU
from edgedet.validate.drop import Drop
from edgedet.validate.results import FileResult, Validation


def points(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def describe_drop(drop: Drop) -> str:
    return f"{drop.points:.2f} ({drop.low:.2f} to {drop.high:.2f})"


def summary_table(validation: Validation) -> tuple[list[str], list[list[str]]]:
    """Headers, and a row for each of `all_results`. Columns that nothing was measured for are left out."""
    rows = [_cells(result, validation.is_reference(result)) for result in validation.all_results]
    fullest_first = sorted(rows, key=len, reverse=True)
    headers = list(dict.fromkeys(header for row in fullest_first for header in row))
    return headers, [[row.get(header, "") for header in headers] for row in rows]


def _cells(result: FileResult, is_reference: bool) -> dict[str, str]:
    cells = {"File": result.name + " (reference)" * is_reference}
    if result.accuracy:
        cells["mAP50-95"] = f"{100 * result.accuracy.map:.2f}"
        if result.drop and not is_reference:
            cells["Drop (95% interval)"] = describe_drop(result.drop)
        at_conf = result.accuracy.at_conf
        cells["mAP50"] = points(result.accuracy.coco["map50"])
        cells.update(Precision=points(at_conf.precision), Recall=points(at_conf.recall))
    if result.masks:
        cells["Mask mAP50-95"] = f"{100 * result.masks.map:.2f}"
        if result.mask_drop and not is_reference:
            cells["Mask drop"] = describe_drop(result.mask_drop)
        cells["Mask mAP50"] = points(result.masks.figures["mask_map50"])
    if result.agreement:
        cells["Agreement: found"] = f"{result.agreement.found:.1%} of {result.agreement.reference_count}"
        cells["Agreement: confirmed"] = (
            f"{result.agreement.confirmed:.1%} of {result.agreement.candidate_count}"
        )
    if result.timing:
        cells["Median ms"] = f"{result.timing.median_ms:.1f}"
    if result.info.accelerator != CPU:
        cells["Ran on"] = result.info.accelerator
    cells["MB"] = f"{result.info.size_mb:.1f}"
    return cells
