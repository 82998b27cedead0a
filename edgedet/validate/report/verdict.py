"""The few sentences that open the report."""

from __future__ import annotations

from dataclasses import dataclass

from edgedet.validate.results import FileResult, Validation


@dataclass(frozen=True)
class Verdict:
    state: str
    """"pass", "fail", or "ungated" when no limit was set."""
    headline: str
    findings: list[tuple[FileResult, str]]


def verdict(validation: Validation) -> Verdict:
    results = validation.results
    findings = [(result, _finding(validation, result)) for result in results]
    if not validation.complete:
        return Verdict("fail", "Incomplete: the device was lost during the run", findings)
    failed = [result for result in results if not result.passed]
    if failed:
        subject = failed[0].name if len(failed) == 1 else f"{len(failed)} of {len(results)} files"
        return Verdict("fail", f"Fail: {subject} missed a limit", findings)
    if any(result.checks for result in results):
        subject = results[0].name if len(results) == 1 else f"all {len(results)} files"
        return Verdict("pass", f"Pass: {subject} kept every limit", findings)
    candidates = [result for result in results if not validation.is_reference(result)] or results
    best = max(candidates, key=quality)
    measure = (
        f"scores {quality(best):.1f} mAP"
        if best.accuracy
        else f"agrees {quality(best):.1f}% with the reference"
    )
    return Verdict("ungated", f"{best.name} {measure}" + ", the highest" * (len(candidates) > 1), findings)


def quality(result: FileResult) -> float:
    """Out of 100: mAP, or else the lower side of agreement. A reference agrees with itself."""
    if result.accuracy:
        return 100 * result.accuracy.map
    return 100 * min(result.agreement.found, result.agreement.confirmed) if result.agreement else 100


def _finding(validation: Validation, result: FileResult) -> str:
    reference = None if validation.is_reference(result) else validation.reference
    parts = []
    if result.accuracy:
        parts.append(f"scores {quality(result):.2f} mAP")
    if result.drop and reference:
        drop = result.drop
        side = "below" if drop.points >= 0 else "above"
        chance = " (within chance on these images)" * (drop.low <= 0 <= drop.high)
        parts.append(f"{abs(drop.points):.2f} points {side} the reference{chance}")
    if result.masks:
        parts.append(f"has {100 * result.masks.map:.2f} mask mAP")
    if result.agreement:
        parts.append(f"finds {result.agreement.found:.1%} of the reference's detections")
        parts.append(f"has {result.agreement.confirmed:.1%} of its own confirmed")
    if result.timing:
        parts.append(f"in {result.timing.median_ms:.1f} ms a frame")
        if reference and reference.timing:
            parts.append(
                f"{reference.timing.median_ms / result.timing.median_ms:.1f} times the reference's speed"
            )
    return ", ".join(parts) + "."
