"""Mask mAP, against pycocotools."""

import json
import shutil
import weakref
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from pycocotools import mask as coco_masks

from edgedet import Detections, Detector, EdgedetError
from edgedet.data import load_dataset, match_classes
from edgedet.data.outlines import draw_outlines
from edgedet.runtime.masks import Masks
from edgedet.validate import benchmark, validate, write_report
from edgedet.validate.mask_accuracy import MaskMatcher, measure_masks
from edgedet.validate.predict import SCORE_FLOOR, LocalPredictor
from tests.data import layouts
from tests.validate.cases import NAMES
from tests.validate.mask_scenes import labelled_by, pycocotools_figures, record, write_coco

HEIGHT, WIDTH = SIZE = (150, 230)


def blob(random):
    angles = np.sort(random.uniform(0, 2 * np.pi, 12))
    radii = random.choice([10, 40, 110]) * random.uniform(0.6, 1, 12)
    centre = random.uniform(0.25, 0.75, 2) * [WIDTH, HEIGHT]
    points = centre + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return points.clip(0, [WIDTH, HEIGHT]).ravel().tolist()


def drawn(polygons):
    return coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, *SIZE))).astype(bool)


def counted(pixels):
    runs = [len(list(run)) for _, run in groupby([False, *pixels.T.ravel().tolist()])]
    return {"size": list(SIZE), "counts": [runs[0] - 1, *runs[1:]]}


def scene(random, image, kinds):
    """Labels, and detections near them: with tied scores, empty masks, and at times over 100 of a class."""
    records, guesses = [], []
    for kind in random.choice(kinds, random.integers(0, 7)):
        polygons, class_id = [blob(random) for _ in range(1 + (kind == "parts"))], random.integers(3)
        pixels = drawn(polygons)
        form = {"compressed": None, "crowd": counted(pixels) if kind == "crowd" else None}.get(kind, polygons)
        records.append(record(image, class_id, pixels, form, crowd=kind == "crowd"))
        for shift in random.integers(-4, 5, (random.integers(4), 2)):
            guesses.append((np.roll(pixels, shift, (0, 1)), class_id, random.integers(3, 11) / 10))
    for _ in range(random.choice([0, 5, 5, 160])):
        guesses.append((drawn([blob(random)]) & (random.random() < 0.9), random.choice([0, 0, 0, 3]), 0.4))
    pixels, class_ids, scores = zip(*guesses) if guesses else ((), (), ())
    masks = Masks.from_images(pixels, SIZE)
    return records, Detections(masks.windows, np.float32(scores), np.array(class_ids, int), NAMES, masks)


def scenes(folder, seed, kinds):
    random = np.random.default_rng(seed)
    records, found = zip(*(scene(random, image, kinds) for image in range(9)))
    pictures = [np.zeros((*SIZE, 3), np.uint8)] * len(found)
    return write_coco(folder, pictures, NAMES, [item for image in records for item in image]), records, found


def score(path, by_image, class_map=None):
    dataset = load_dataset(path)
    classes = match_classes(dataset, NAMES, class_map)
    matcher = MaskMatcher(dataset, classes)
    matches = [
        matcher.match(s, [classes.detections(found)])[0] for s, found in zip(dataset.samples, by_image)
    ]
    return measure_masks(matches, classes.names)


@pytest.mark.parametrize("seed", range(5))
def test_coco_polygons_run_lengths_and_crowds(seed, tmp_path):
    labels, _, found = scenes(tmp_path, seed, ["polygon", "parts", "compressed", "crowd"])
    ours = score(labels, found)
    assert 0.01 < ours.map < 0.9
    assert ours.figures == pytest.approx(pycocotools_figures(labels, found), abs=1e-9)
    rest = score(labels, found, {"a": ""})
    assert rest.classes == {name: ap for name, ap in ours.classes.items() if name != "a"}


@pytest.mark.parametrize("seed", range(2))
def test_yolo_polygons(seed, tmp_path):
    labels, records, found = scenes(tmp_path, seed, ["polygon"])
    for image, items in enumerate(records):
        rows = [
            " ".join(
                map(str, [item["category_id"], *np.divide(item["segmentation"][0], [WIDTH, HEIGHT] * 12)])
            )
            for item in items
        ]
        layouts.write(tmp_path / f"{image}.txt", "\n".join(rows + rows[:1]))
    description = layouts.write(tmp_path / "data.yaml", f"val: .\nnames: {list(NAMES)}\n")
    assert score(description, found).figures == pytest.approx(pycocotools_figures(labels, found), abs=1e-9)


def test_an_object_with_only_a_box_counts_neither_way(tmp_path):
    layouts.yolo(
        tmp_path, "0 0.1 0.1 0.3 0.1 0.3 0.4 0.1 0.4\n0 0.725 0.7 0.45 0.4\n", "val: images/val\nnames: [a]"
    )
    pixels = np.zeros((2, layouts.HEIGHT, layouts.WIDTH), bool)
    pixels[0, 55:70, 120:150] = pixels[1, 10:40, 20:60] = True
    masks = Masks.from_images(pixels, pixels.shape[1:])
    both = Detections(masks.windows, np.float32([0.9, 0.5]), np.zeros(2, int), NAMES, masks)
    assert [score(tmp_path, [found]).map for found in (both, both[1], both[0])] == [1, 1, 0]


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([[20, 10, 60, 10, 60]], "x and y in turn"),
        ([[20, 10, 60, 10, 60, None]], "x and y in turn"),
        ([[20, 10, 6e9, 10, 60, 40]], "far outside"),
        ([[0.1, 0.1, 0.3, 0.1, 0.3, 0.4]], "fractions"),
        ("text", "could not convert"),
        ({"size": [200, 100], "counts": [20000]}, "200x100 image"),
        ({"size": [100, 200], "counts": [5, 5]}, "200x100 image"),
        ({"size": [100, 200], "counts": "é"}, "invalid RLE"),
        ({"size": [100, 200]}, "'counts' is missing"),
    ],
    ids=range(9),
)
def test_a_bad_mask_names_its_record_and_does_not_trouble_boxes(segmentation, message, tmp_path):
    content = layouts.coco_content()
    content["annotations"][1]["segmentation"] = segmentation
    dataset = load_dataset(layouts.coco(tmp_path, content))
    with pytest.raises(EdgedetError, match=rf"annotations\[1\].*{message}"):
        dataset.open_outlines()


def test_other_spellings_of_a_mask(tmp_path):
    content = layouts.coco_content()
    content["annotations"][0]["segmentation"] = [20, 10, 60, 10, 60, 40, 20, 40]
    content["annotations"][1]["segmentation"] = {"size": ["100", 200.0], "counts": [19_000.0, "1000"]}
    dataset = load_dataset(layouts.coco(tmp_path, content))
    outlines = dataset.open_outlines()(dataset.samples[0])
    assert draw_outlines(outlines, (100, 200)).areas.tolist() == [1200, 1000]


@pytest.fixture(scope="module")
def labelled(mask_folder, tmp_path_factory):
    return labelled_by(mask_folder, tmp_path_factory.mktemp("masks"))


def test_the_command_shows_pycocotools_figures(run, mask_folder, labelled):
    labels, pictures = labelled
    detector = Detector(mask_folder, 1)
    expected = pycocotools_figures(labels, [detector(picture, SCORE_FLOOR) for picture in pictures])
    (result,) = json.loads(run("validate", mask_folder, "--data", labels, "--json").stdout)["results"]
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert result["mask_map"] > 0.05
    assert result["file"] == str(mask_folder)
    assert result["size_mb"] == sum(stage.stat().st_size for stage in mask_folder.iterdir()) / 1e6
    table = run("validate", mask_folder, "--data", labels).stdout
    assert "Mask mAP50-95" in table and f"{100 * result['mask_map']:.2f}" in table


def test_spoilt_masks_fail_the_gate_that_their_boxes_pass(
    mask_folder, labelled, browser, tmp_path, monkeypatch
):
    spoilt, detect = tmp_path / "spoilt", LocalPredictor.__call__
    shutil.copytree(mask_folder, spoilt)

    def spoil(predictor, frame):
        found = detect(predictor, frame)
        empty = replace(found.masks, bits=tuple(bits * 0 for bits in found.masks.bits))
        return replace(found, masks=empty) if predictor.info.file == str(spoilt) else found

    monkeypatch.setattr(LocalPredictor, "__call__", spoil)
    validation = validate(spoilt, labelled[0], reference=mask_folder, max_drop=1)
    (result,), whole = validation.results, validation.reference.masks
    assert {check.gate: check.passed for check in result.checks} == {"max_drop": True, "max_mask_drop": False}
    assert result.to_dict()["mask_drop"]["points"] == pytest.approx(100 * whole.map)
    page = browser.new_page()
    page.goto(write_report(validation, tmp_path / "report.html").as_uri())
    assert "the masks' drop" in page.locator("#verdict").inner_text()
    assert f"{100 * whole.map:.2f}" in page.locator("#files tbody tr").first.inner_text()
    assert (
        f"{100 * whole.figures['mask_map75']:.1f}" in page.locator("tr:has-text('mask_map75')").text_content()
    )
    assert "Mask AP" in page.locator("#classes").inner_text()


def test_only_a_few_images_masks_are_held(mask_folder, labelled, monkeypatch):
    alive, counts, detect = weakref.WeakValueDictionary(), [], LocalPredictor.__call__

    def watch(predictor, frame):
        found = detect(predictor, frame)
        alive[len(counts)] = found.masks.bits[0]
        counts.append(len(alive))
        return found

    monkeypatch.setattr(LocalPredictor, "__call__", watch)
    dataset = load_dataset(labelled[0])
    validation = validate(mask_folder, replace(dataset, samples=dataset.samples * 5), threads=1)
    assert validation.results[0].masks
    assert (len(counts), len(alive)) == (20, 0) and max(counts) <= 5


def test_masks_are_read_only_if_both_sides_have_them(fp32, signs_dataset, mask_folder, labelled):
    signs = load_dataset(signs_dataset)
    assert signs.open_outlines is None
    assert "mask_map" not in validate(fp32, replace(signs, open_outlines=pytest.fail)).results[0].to_dict()
    assert (
        validate(mask_folder, replace(load_dataset(labelled[0]), open_outlines=None)).results[0].masks is None
    )


def test_bench_takes_a_folder(mask_folder, labelled):
    (result,) = benchmark(mask_folder, data=labelled[0], runs=2, warmup=0).results
    assert (result.name, result.timing.info.file, result.timing.runs) == (
        mask_folder.name,
        str(mask_folder),
        2,
    )
