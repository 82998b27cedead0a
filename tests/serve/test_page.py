"""The page, in Chromium."""

import onnx
import pillow_heif
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from PIL import Image
from playwright.sync_api import expect

from edgedet import Detector
from edgedet.demo import SIGNS_MODEL
from edgedet.serve import create_app
from tests.serve.services import KEY, encoded, metric, post, scene, served

expect.set_options(timeout=30_000)
PHOTO = encoded(scene())
DROP = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "street.jpg"));
    document.getElementById("drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture
def page(browser):
    opened, errors = browser.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    opened.close()
    assert errors == []


def choose(page, data, name="photo.jpg"):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": data})


def test_a_dropped_photo_is_drawn_upright_with_its_boxes(page, url):
    exif, requests = Image.Exif(), []
    exif[0x0112] = 6
    photo = encoded(scene().transpose(Image.Transpose.ROTATE_90), exif=exif)
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    expect(page.locator("#model")).to_contain_text("signs.onnx")
    page.evaluate(DROP, list(photo))
    found = post(url, photo).json()["detections"]
    expect(page.locator("#rows td:first-child")).to_have_text([one["label"] for one in found])

    def change_at(x, y):
        drawn = page.evaluate("at => [...picture.getContext('2d').getImageData(...at, 1, 1).data]", [x, y])
        return max(abs(new - old) for new, old in zip(drawn, scene().getpixel((x, y))))

    left, _, right, bottom = found[0]["box"]
    assert change_at(int((left + right) / 2), int(bottom)) > 40
    assert change_at(3, scene().height - 3) < 25
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.fill("#conf", "1")
    expect(page.locator("#status")).to_contain_text("0 found in street.jpg")
    assert all(request.startswith(url) for request in requests)


def test_heic_and_a_file_that_is_no_image(page, url):
    pillow_heif.register_heif_opener()
    page.goto(url)
    choose(page, encoded(scene(), "HEIF"), "photo.heic")
    expect(page.locator("#rows tr").first).to_be_visible()
    choose(page, b"words")
    expect(page.locator("#status")).to_contain_text("cannot be read as an image")
    expect(page.locator("#result")).to_be_hidden()


def test_a_mounted_page_asks_for_the_key_and_names_stay_text(page, tmp_path):
    label, markup = Detector(SIGNS_MODEL)(PHOTO).labels[0], "<img src=x onerror=alert(1)>"
    model = onnx.load(SIGNS_MODEL)
    for entry in model.metadata_props:
        entry.value = entry.value.replace(repr(label), repr(markup))
    onnx.save(model, tmp_path / f"{markup}.onnx")
    backend = FastAPI()
    backend.mount("/vision", create_app(tmp_path / f"{markup}.onnx", api_key=KEY))
    with served(backend) as url:
        page.goto(f"{url}/vision")
        choose(page, PHOTO, f"{markup}.jpg")
        expect(page.locator("#status")).to_contain_text("Enter this service's API key")
        page.fill("#key", KEY)
        page.press("#key", "Tab")
        expect(page.locator("#rows td").first).to_have_text(markup)
        assert page.locator("img").count() == 0


def test_a_page_of_another_origin_cannot_make_it_work(page):
    site = FastAPI()
    site.get("/")(lambda: HTMLResponse("<p>Another site"))
    with served() as url, served(site) as other:
        page.goto(other)
        send = "([url, bytes]) => fetch(url, {method: 'POST', mode: 'no-cors', body: new Uint8Array(bytes)})"
        page.evaluate(send, [f"{url}/v1/detect", list(PHOTO)])
        assert metric(url, "edgedet_requests_total", status="403") == 1
        assert metric(url, "edgedet_requests_total", status="200") == 0
