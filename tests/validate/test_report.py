"""The report, as Chromium shows it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from edgedet.data import Sample, load_dataset
from edgedet.validate import validate, write_report
from edgedet.validate.accuracy import measure_accuracy
from edgedet.validate.report import confusion_grid
from tests.validate.cases import NAMES, random_detections, random_labels

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;"
SECTIONS = ["verdict", "files", "curves", "classes", "confusion", "images", "method"]


@pytest.fixture
def show(browser, tmp_path):
    """Open a validation's report. It may fetch nothing and log nothing."""
    page, events = browser.new_page(), []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    address = (tmp_path / "report.html").as_uri()

    def open_report(validation, width=1200):
        write_report(validation, tmp_path / "report.html")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(address)
        return page

    yield open_report
    page.close()
    assert events == [address]


@pytest.fixture(scope="module")
def failed(signs_files, signs_dataset, tmp_path_factory):
    """A run with a failed gate, markup in a file's and a class's name, and a candidate that misses objects."""
    dataset = load_dataset(signs_dataset)
    hostile = replace(dataset, names=(HOSTILE, *dataset.names[1:]))
    file = shutil.copy(signs_files["onnx", "int8"], tmp_path_factory.mktemp("named") / f"{HOSTILE}.onnx")
    class_map = {HOSTILE: dataset.names[0]}
    reference = signs_files["onnx", "fp32"]
    return validate(
        file, hostile, reference=reference, class_map=class_map, min_map=0.999, latency=True, iou=1, conf=0.05
    )


@pytest.mark.parametrize("width", [1200, 360])
def test_the_verdict_comes_first_and_the_page_fits(width, show, failed):
    page = show(failed, width)
    assert page.locator("main > *").evaluate_all("parts => parts.map(part => part.id)") == SECTIONS
    assert page.locator("h1").inner_text().startswith("Fail")
    assert page.locator("h1").bounding_box()["y"] < 200
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_shows_what_was_measured(show, failed):
    page, (result,) = show(failed), failed.results
    assert f"{100 * result.accuracy.map:.2f}" in page.locator("#files tbody tr").nth(1).inner_text()
    assert page.locator("#files .dot").count() == 2
    assert page.locator("#curves polyline").count() == 4
    assert page.locator("#classes tbody tr").count() == len(result.accuracy.classes)
    cells = page.locator("#confusion tbody td").all_inner_texts()
    assert sum(int(cell or 0) for cell in cells) == sum(result.accuracy.confusion.values())
    index, pictures = result.worst_images[0].index, page.locator("#images .picture")
    for number, file in enumerate([failed.reference, result]):
        assert (
            pictures.nth(number).locator(".found").count()
            == (file.detections[index].scores >= file.conf).sum()
        )
        assert pictures.nth(number).locator(".object").count() == len(failed.annotations[index])
    assert page.locator("#images image").first.evaluate("image => image.decode().then(() => true)")


def test_names_stay_text(show, failed):
    page = show(failed)
    assert page.locator("img, script").count() == 0
    assert HOSTILE in page.locator("h1").inner_text()
    assert HOSTILE in page.locator("#classes tbody th").all_inner_texts()


def test_without_labels_the_page_speaks_of_agreement(show, int8, fp32, signs_dataset):
    dataset = load_dataset(signs_dataset)
    frames = replace(dataset, samples=tuple(Sample(sample.path) for sample in dataset.samples[:10]))
    text = show(validate(int8, frames, reference=fp32)).locator("main").inner_text()
    assert "agrees" in text
    assert "mAP" not in text


def test_the_command_writes_the_page_even_when_a_gate_fails(run, int8, signs_dataset, tmp_path):
    report = tmp_path / "new/report.html"
    assert (
        run("validate", int8, "--data", signs_dataset, "--min-map", 0.999, "--report", report).exit_code == 3
    )
    assert "Accuracy against latency" in report.read_text(encoding="utf-8")


def test_rare_classes_share_a_row_and_no_count_is_lost(monkeypatch):
    random = np.random.default_rng(0)
    labels = random_labels(random, 10)
    accuracy = measure_accuracy(labels, random_detections(random, labels), NAMES, 0.25)
    monkeypatch.setattr(confusion_grid, "_MAX_CLASSES", 2)
    grid = confusion_grid.confusion_grid(accuracy)
    assert grid.names[2:] == ["2 others"]
    assert grid.counts.sum() == sum(accuracy.confusion.values())
    assert grid.counts[0, -1] == accuracy.confusion[grid.names[0], None]
