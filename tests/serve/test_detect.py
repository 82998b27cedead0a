"""What a caller gets, from a real uvicorn."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from edgedet import Detector
from edgedet.demo import SIGNS_MODEL
from edgedet.demo.scenes import draw_scene
from edgedet.runtime.boxes import box_iou
from tests.runtime.test_images import png_header
from tests.serve.services import client, encoded, metric, post, scene, served

PHOTO = encoded(scene())


@pytest.fixture(scope="module")
def detector():
    return Detector(SIGNS_MODEL, 1)


def test_a_body_a_form_and_chunks_give_what_the_library_gives(url, detector):
    expected = {**detector(PHOTO).to_dict(), "width": scene().width, "height": scene().height}
    assert expected["detections"]
    assert post(url, PHOTO).json() == expected
    assert post(url, iter([PHOTO[:999], PHOTO[999:]])).json() == expected
    # As curl's --data-binary labels it.
    assert post(url, PHOTO, {"Content-Type": "application/x-www-form-urlencoded"}).json() == expected
    for field in ("file", "image"):
        assert client.post(f"{url}/v1/detect", files={field: ("é.jpg", PHOTO)}).json() == expected


@pytest.mark.parametrize("format", ["tflite", "openvino"])
def test_the_other_formats(signs_files, format):
    file = signs_files[format, "int8"]
    with served(file=file) as url:
        assert post(url, PHOTO).json()["detections"] == Detector(file, 1)(PHOTO).to_dict()["detections"]


def test_a_folder_of_stages_gives_masks_on_request(mask_folder):
    expected = Detector(mask_folder, 1)(PHOTO)
    with served(file=mask_folder) as url:
        assert client.get(f"{url}/v1/model").json()["masks"]
        assert post(url, PHOTO).json()["detections"] == expected.to_dict()["detections"]
        assert post(url, PHOTO, conf=1, masks="rle").json()["detections"] == []
        found = post(url, PHOTO, masks="rle").json()["detections"]
    assert expected.masks.areas.any()
    assert np.array_equal([coco_masks.decode(one["mask"]) for one in found], expected.masks)


def test_options(url, detector):
    def check(query, **options):
        found = post(url, PHOTO, conf=0, **query).json()["detections"]
        assert found == detector(PHOTO, 0, **options).to_dict()["detections"]
        return str(found)

    choices = [{}, {"iou": 0.99}, {"max_detections": 1}, {"iou": 0.01}, {"iou": 0.01, "agnostic": True}]
    answers = [check(options, **options) for options in choices]
    label = detector.labels[1]
    answers.append(check({"classes": f"0, {label}"}, classes=[0, 1]))
    assert check({"classes": ["0", label]}, classes=[0, 1]) == answers[-1]
    assert len(set(answers)) == len(answers)


@pytest.mark.parametrize(("format", "scale"), [("JPEG", 12), ("MPO", 6), ("HEIF", 1)])
def test_boxes_are_in_pixels_of_the_upright_phone_photo(url, detector, format, scale):
    pillow_heif.register_heif_opener()
    size, exif = (scene().width * scale, scene().height * scale), Image.Exif()
    exif[0x0112] = 6
    sideways = scene().transpose(Image.Transpose.ROTATE_90).resize(size[::-1], Image.Resampling.NEAREST)
    more = {"save_all": True, "append_images": [scene(1)]} if format == "MPO" else {}
    answer = post(url, encoded(sideways, format, exif=exif.tobytes(), quality=90, **more), conf=0.5).json()
    assert (answer["width"], answer["height"]) == size
    expected = detector(draw_scene(0).image, 0.5)
    boxes = np.array([found["box"] for found in answer["detections"]])
    assert len(boxes) == len(expected) > 0
    assert box_iou(boxes / scale, expected.boxes).max(axis=1).min() > 0.9


@pytest.mark.parametrize("format", ["PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM"])
def test_image_formats(url, format):
    assert post(url, encoded(scene(), format)).json()["detections"]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("body", "options", "status", "message"),
    [
        (b"", {}, 400, "no image"),
        (b'{"image": "abc"}', {}, 400, "format is unknown"),
        (PHOTO[:2000], {}, 400, "truncated"),
        (encoded(Image.new("RGB", (8, 8)), "EPS"), {}, 400, "format is unknown"),
        (png_header(9000, 8000), {}, 413, "65 megapixels"),
        (png_header(90_000, 90_000), {}, 413, "65 megapixels"),
        (PHOTO, {"conf": 25}, 400, "conf"),
        (PHOTO, {"conf": "nan"}, 400, "conf"),
        (PHOTO, {"confidence": 0.5}, 400, "The options are conf"),
        (PHOTO, {"max_detections": 10**6}, 400, "max_detections"),
        (PHOTO, {"classes": "unicorn"}, 400, "no class 'unicorn'"),
        (PHOTO, {"masks": "rle"}, 400, "no masks"),
    ],
    ids=range(12),
)
def test_bad_requests_are_explained(url, body, options, status, message):
    answer = post(url, body, **options)
    assert answer.status_code == status
    assert message in answer.json()["detail"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "HEIF"])
def test_damaged_files_never_give_a_server_error(url, format):
    pillow_heif.register_heif_opener()
    random, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Maker"
    whole = np.frombuffer(encoded(scene().resize((48, 32)), format, exif=exif.tobytes()), np.uint8)
    for _ in range(30):
        damaged = whole.copy()
        damaged[random.integers(min(len(whole), 400), size=3)] = random.integers(256, size=3)
        assert post(url, damaged.tobytes()).status_code in (200, 400, 413)


def test_bad_forms(url):
    address = f"{url}/v1/detect"
    assert "in the URL" in client.post(address, files={"file": PHOTO}, data={"conf": "0.9"}).json()["detail"]
    form = client.build_request("POST", address, files={"file": PHOTO})
    for body, kind in [
        (form.read()[:-100], form.headers["Content-Type"]),
        (form.read(), "multipart/form-data"),
    ]:
        answer = post(url, body, {"Content-Type": kind})
        assert (answer.status_code, "form is damaged" in answer.json()["detail"]) == (400, True)


def test_the_model_and_the_interface_are_described(url, detector):
    model = client.get(f"{url}/v1/model").json()
    assert (model["name"], model["labels"], model["masks"]) == ("signs.onnx", list(detector.labels), False)
    assert model["limits"]["max_mb"] == 50
    detect = client.get(f"{url}/openapi.json").json()["paths"]["/v1/detect"]["post"]
    assert {"conf", "iou", "classes"} < {parameter["name"] for parameter in detect["parameters"]}
    assert set(detect["responses"]) == {"200", "400", "408", "413", "503", "4XX"}


def test_metrics_count_requests():
    with served() as url:
        for body in (PHOTO, PHOTO, b"no image"):
            post(url, body)
        assert metric(url, "edgedet_requests_total", status="200") == 2
        assert metric(url, "edgedet_requests_total", status="400") == 1
        assert metric(url, "edgedet_request_seconds_count") == 2
        assert metric(url, "edgedet_images") == metric(url, "edgedet_held_bytes") == 0
