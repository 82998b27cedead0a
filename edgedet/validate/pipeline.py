"""dataset -> detections of each file -> accuracy or agreement -> latency -> gates"""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Mapping

from edgedet.data import Annotations, ClassMatch, Dataset, load_dataset, match_classes
from edgedet.data.classes import ClassMap, match_models
from edgedet.devices import Conditions
from edgedet.errors import InputError
from edgedet.extras import require
from edgedet.progress import Progress, silent
from edgedet.runtime import Detections
from edgedet.runtime.tiles import OVERLAP, Tile
from edgedet.validate.accuracy import measure_accuracy
from edgedet.validate.answers import DeviceError
from edgedet.validate.bench import Benchmark, spread, throttling, time_files
from edgedet.validate.compare import compared
from edgedet.validate.files import Files, PathLike, distinct_paths, require_files, short_names
from edgedet.validate.gates import Gates
from edgedet.validate.machine import Machine
from edgedet.validate.mask_accuracy import MaskMatcher, MaskMatches, measure_masks
from edgedet.validate.predict import Calls, Predictor, predict
from edgedet.validate.results import FileResult, Validation
from edgedet.validate.target import open_target
from edgedet.validate.timing import Schedule

_TIMED_RUNS = 50


def validate(
    files: Files,
    data: PathLike | Dataset,
    *,
    reference: PathLike | None = None,
    split: str | None = None,
    class_map: ClassMap | None = None,
    by_id: bool = False,
    conf: float | None = None,
    iou: float | None = None,
    tile: Tile = None,
    tile_overlap: float = OVERLAP,
    threads: int | None = None,
    latency: bool = False,
    min_map: float | None = None,
    max_drop: float | None = None,
    max_latency: float | None = None,
    accelerator: str | None = None,
    on: str | None = None,
    python: str | None = None,
    benchmark_model: PathLike | None = None,
    progress: Progress = silent,
) -> Validation:
    """Score exported files on a dataset. A failed gate raises nothing: read `.passed`.

    Args:
        reference: The file to measure drops against. Without labels, agreement with it is measured instead.
        class_map: With `by_id`, how classes pair up when names do not; see `edgedet.data.match_classes`.
        conf: The threshold for precision, recall, the confusion matrix and agreement. mAP does not depend on it.
        iou: NMS's threshold. Like `conf`, it is each file's own by default.
        tile: With `tile_overlap`, also look at tiles of each image, as a detector's call does.
        latency: Also time each file, as `benchmark` does. `max_latency` implies it.
        min_map: A gate on the boxes' mAP50-95: a fraction of 1, or points of 100 when above 1.
        max_drop: A gate on the drop, of boxes and of masks, in points of 100.
        max_latency: A gate on the median whole call, in milliseconds.
        on: With `accelerator`, `python` and `benchmark_model`, where all the files run; see `benchmark`. If the
            device is lost, the DeviceError's `partial` holds a Validation of the images done so far.
    """
    gates = Gates(min_map, max_drop, max_latency)
    given = distinct_paths(files)
    names = short_names(distinct_paths([*given, reference] if reference else given))
    reference_path = next((path for path in names if reference and _same_file(path, reference)), None)
    dataset = data if isinstance(data, Dataset) else load_dataset(data, split=split)
    _require_a_measure(dataset, gates, reference is not None)
    require_files(names)
    calls = Calls(conf, iou, tile, tile_overlap, masks=dataset.open_outlines is not None)

    with open_target(on, accelerator, python, benchmark_model) as target:
        opened, workers = target.predictors(list(names), threads, calls)
        if reference_path and not dataset.labelled:
            labels = dict(zip(names, (predictor.labels for predictor in opened)))
            matches = {path: match_models(labels[reference_path], labels[path]) for path in names}
        else:
            matches = _match_to_dataset(dataset, dict(zip(names, opened)), class_map, by_id)
        classes = matches[given[0]] if dataset.labelled else None
        measured = {
            path: FileResult(names[path], p.info, p.conf, p.iou, []) for path, p in zip(names, opened)
        }
        run = _Run(
            given,
            reference_path,
            dataset,
            classes,
            _scored_annotations(dataset, classes),
            measured,
            target.machine,
            calls,
            MaskMatcher(dataset, classes) if classes and calls.masks else None,
        )
        try:
            # Closed before the target is, so that no call is still under way.
            with closing(predict(opened, (sample.path for sample in dataset.samples), workers)) as by_image:
                for by_file in progress(by_image, "Detecting", len(dataset.samples)):
                    run.add([matches[path].detections(found) for path, found in zip(names, by_file)])
            opened.clear()  # Their memory is free for timing and scoring.
            run.conditions = target.finish_predicting()
            if latency or max_latency is not None:
                images = spread([sample.path for sample in dataset.samples])
                schedule = Schedule(_TIMED_RUNS, tile=tile, tile_overlap=tile_overlap)
                run.timed = time_files(target, names, [threads], images, schedule, Gates(), progress)
        except DeviceError as error:
            run.timed = error.partial if isinstance(error.partial, Benchmark) else None
            error.partial = run.scored_so_far()
            raise
    return run.scored(gates)


@dataclass
class _Run:
    """What has been measured, and what scoring it takes."""

    given: list[Path]
    reference: Path | None
    dataset: Dataset
    classes: ClassMatch | None
    annotations: list[Annotations]
    measured: dict[Path, FileResult]
    machine: Machine
    calls: Calls
    mask_matcher: MaskMatcher | None
    mask_matches: dict[Path, list[MaskMatches]] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=Conditions)
    timed: Benchmark | None = None

    @property
    def done(self) -> int:
        return len(self.measured[self.given[0]].detections)

    def add(self, by_file: list[Detections]) -> None:
        """The next image's detections. Their masks are matched now, and let go."""
        if self.mask_matcher:
            matched = self.mask_matcher.match(self.dataset.samples[self.done], by_file)
            for path, matches in zip(self.measured, matched):
                if matches:
                    self.mask_matches.setdefault(path, []).append(matches)
        for result, found in zip(self.measured.values(), by_file):
            result.detections.append(replace(found, masks=None))

    def scored(self, gates: Gates) -> Validation:
        measured, dataset = dict(self.measured), self.dataset
        if self.classes:
            for path, result in self.measured.items():
                accuracy = measure_accuracy(
                    self.annotations, result.detections, self.classes.names, result.conf
                )
                matches = self.mask_matches.get(path)
                masks = measure_masks(matches, self.classes.names) if matches else None
                measured[path] = replace(result, accuracy=accuracy, masks=masks)
        notes = (*_notes(dataset, self.classes), *throttling("the images", self.conditions))
        if self.mask_matcher and self.mask_matcher.without_mask:
            notes += (
                f"Objects with a box but no mask are left out of mask mAP: {self.mask_matcher.without_mask}.",
            )
        if self.timed:
            for path, timed in zip(self.measured, self.timed.results):
                measured[path] = replace(measured[path], timing=timed.timing)
            notes += self.timed.notes
        baseline = measured[self.reference] if self.reference else None
        results = tuple(
            _judged(compared(measured[path], baseline, dataset.samples), gates) for path in self.given
        )
        return Validation(
            results,
            baseline,
            dataset,
            self.classes,
            self.annotations,
            self.machine,
            notes,
            self.conditions,
            calls=self.calls,
        )

    def scored_so_far(self) -> Validation | None:
        """Without gates. None if the images done hold nothing to score."""
        done, samples = self.done, self.dataset.samples
        annotations = self.annotations[:done]
        if not done or (self.classes and all(objects.optional.all() for objects in annotations)):
            return None
        try:
            part = replace(
                self, dataset=replace(self.dataset, samples=samples[:done]), annotations=annotations
            )
            validation = part.scored(Gates())
        except InputError:
            return None
        note = f"The run was cut short. These figures cover {done} of {len(samples)} images, and no gate was judged."
        return replace(validation, complete=False, notes=(note, *validation.notes))


def _same_file(path: Path, other: PathLike) -> bool:
    return len(distinct_paths([path, other])) == 1


def _require_a_measure(dataset: Dataset, gates: Gates, has_reference: bool) -> None:
    if dataset.labelled:
        require("hotcoco", "validate")
    elif not has_reference:
        raise InputError(
            " ".join([f"Found no labelled objects for '{dataset.source}'.", *dataset.notes])
            + " Pass a labelled dataset, or add --reference FILE to measure agreement with that file."
        )
    gates.require(labelled=dataset.labelled, reference=has_reference)


def _match_to_dataset(
    dataset: Dataset, predictors: Mapping[Path, Predictor], class_map: ClassMap | None, by_id: bool
) -> dict[Path, ClassMatch]:
    """Classes are matched before any image is run, and alike for all files: else their mAPs would not compare."""
    matches = {
        path: match_classes(dataset, p.labels, class_map, by_id=by_id) for path, p in predictors.items()
    }
    (first_path, first), *others = matches.items()
    for path, match in others:
        if match.from_dataset.tolist() != first.from_dataset.tolist():
            raise InputError(
                f"'{first_path}' and '{path}' cover different classes of this dataset, so their figures would not "
                "compare. Validate them one at a time, or leave those classes out with --map NAME=."
            )
    return {path: replace(match, names=first.names) for path, match in matches.items()}


def _scored_annotations(dataset: Dataset, classes: ClassMatch | None) -> list[Annotations]:
    if classes is None:
        return [sample.annotations for sample in dataset.samples]
    annotations = [classes.annotations(sample.annotations) for sample in dataset.samples]
    if all(objects.optional.all() for objects in annotations):
        raise InputError(
            f"Every object of '{dataset.source}' is a crowd or difficult, and mAP counts neither. Add others."
        )
    return annotations


def _notes(dataset: Dataset, classes: ClassMatch | None) -> tuple[str, ...]:
    notes = list(dataset.notes)
    if classes and dataset.split == "train":
        notes.append(
            "These are training images. A model that was trained or calibrated on them scores too well."
        )
    if classes and not dataset.named:
        notes.append("The dataset names no classes, so its class numbers are taken to be the model's.")
    if classes and classes.left_out:
        notes.append(f"Classes of the dataset that are left out: {', '.join(classes.left_out)}.")
    return tuple(notes)


def _judged(result: FileResult, gates: Gates) -> FileResult:
    checks = gates.check(
        mean_ap=result.accuracy.map if result.accuracy else None,
        drop=result.drop.points if result.drop else None,
        mask_drop=result.mask_drop.points if result.mask_drop else None,
        latency=result.timing.median_ms if result.timing else None,
    )
    return replace(result, checks=checks)
