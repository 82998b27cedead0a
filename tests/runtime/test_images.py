import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from edgedet import EdgedetError
from edgedet.runtime.images import find_images, image_size, load_image
from edgedet.runtime.manifest import Preprocess
from edgedet.runtime.preprocess import prepare

PICTURE = np.random.default_rng(0).integers(256, size=(33, 51, 3), dtype=np.uint8)


def test_every_kind_of_input_gives_one_tensor(tmp_path):
    path, settings = tmp_path / "a.png", Preprocess(96, 160)
    Image.fromarray(PICTURE).save(path)
    expected, _ = prepare(PICTURE, settings)
    with_alpha = np.dstack([PICTURE, PICTURE[..., 0]])
    for image in (path, str(path), path.read_bytes(), Image.open(path), with_alpha):
        assert np.array_equal(prepare(image, settings)[0], expected)
    for image in (cv2.imread(str(path)), cv2.cvtColor(with_alpha, cv2.COLOR_RGBA2BGRA), path):
        assert np.array_equal(prepare(image, settings, "bgr")[0], expected)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_honoured_as_opencv_does(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PICTURE).save(
        path, exif=exif, **({"quality": 95, "subsampling": 0} if suffix == ".jpg" else {})
    )
    upright = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert image_size(path) == upright.shape[:2]
    assert np.abs(load_image(path).astype(int) - upright).max() <= 2


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "1"])
def test_other_modes_become_rgb(mode):
    image = Image.fromarray(PICTURE).convert(mode)
    assert np.array_equal(load_image(image), np.asarray(image.convert("RGB")))


def test_grey_arrays():
    for grey in (PICTURE[..., 0], PICTURE[..., :1]):
        assert np.array_equal(load_image(grey), PICTURE[..., [0, 0, 0]])


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_sixteen_bits_keep_256_levels(dtype, tmp_path):
    ramp = (np.arange(256) * 257).astype(dtype)[None]
    Image.fromarray(ramp).save(tmp_path / "ramp.tif")
    for image in (ramp, tmp_path / "ramp.tif"):
        assert load_image(image)[0, :, 0].tolist() == list(range(256))


def large_photo(height, width, orientation=1, format="JPEG", mode="RGB"):
    """Smooth, with one sharp patch near a far corner."""
    ramp = np.random.default_rng(1).integers(100, size=(3, 4, 3), dtype=np.uint8)
    picture = Image.fromarray(ramp).resize((width, height), Image.Resampling.BILINEAR)
    picture.paste((255, 255, 255), (width * 6 // 10, height * 7 // 10, width * 9 // 10, height * 19 // 20))
    data, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    picture.convert(mode).save(data, format, exif=exif.tobytes(), quality=95)
    return data.getvalue()


def centre_of_patch(pixels):
    weights = (pixels[..., 1].astype(float) - 110).clip(0)
    return np.array([np.average(axis, weights=weights) for axis in np.indices(weights.shape)])


@pytest.mark.parametrize("fit", ["letterbox", "stretch"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_large_jpeg_is_reduced_and_nothing_shifts(orientation, fit):
    # One more than a multiple of 8: the reduced picture has the most padding.
    data, settings = large_photo(801, 1001, orientation), Preprocess(80, 96, fit, pad_value=0)
    upright = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    (pixels,), placement = prepare(data, settings)
    (from_array,), whole = prepare(upright, settings)
    assert placement == whole
    assert not np.array_equal(pixels, from_array)
    window = pixels[placement.top :, placement.left :][: placement.height, : placement.width]
    expected = cv2.resize(upright, window.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(window.astype(int) - expected).mean() < 1.5
    assert np.abs(centre_of_patch(window) - centre_of_patch(expected)).max() < 0.1


@pytest.mark.parametrize("mode", ["L", "CMYK"])
def test_large_jpegs_of_other_modes(mode):
    data, settings = large_photo(600, 800, mode=mode), Preprocess(96, 96)
    assert np.abs(prepare(data, settings)[0].astype(int) - prepare(load_image(data), settings)[0]).mean() < 2


@pytest.mark.parametrize(("width", "format"), [(100, "JPEG"), (383, "JPEG"), (1000, "PNG")])
def test_other_images_are_decoded_whole(width, format):
    data, settings = large_photo(width * 3 // 4, width, format=format), Preprocess(96, 96)
    assert np.array_equal(prepare(data, settings)[0], prepare(load_image(data), settings)[0])


def test_a_pil_image_is_left_as_it_was():
    image = Image.open(io.BytesIO(large_photo(800, 1000)))
    prepare(image, Preprocess(96, 96))
    assert image.size == (1000, 800)


def test_heic_is_turned_once_whatever_its_name(tmp_path):
    pillow_heif.register_heif_opener()
    path = tmp_path / "renamed.jpg"
    path.write_bytes(large_photo(96, 128, orientation=6, format="HEIF"))
    expected = load_image(large_photo(96, 128, orientation=6))
    assert image_size(path) == (128, 96)
    assert np.abs(load_image(path).astype(int) - expected).mean() < 3
    with pytest.raises(EdgedetError, match="cannot be read"):
        load_image(path.read_bytes()[:-200])


def test_a_malformed_exif_tag_does_not_stop_a_photo_from_turning():
    data, exif = io.BytesIO(), Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "abc"
    # The text now stands under XResolution, which must be a number.
    tags = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert tags != exif.tobytes()
    Image.fromarray(PICTURE).save(data, "JPEG", exif=tags)
    assert load_image(data.getvalue()).shape == (51, 33, 3)


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT")
    )


def cut_jpeg():
    data = io.BytesIO()
    Image.fromarray(PICTURE).save(data, "JPEG")
    return data.getvalue()[:900]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("image", "message"),
    [
        (PICTURE / 255, "Convert it to uint8"),
        (PICTURE.transpose(2, 0, 1), "is no image"),
        (PICTURE[:0], "is no image"),
        (None, "NoneType"),
        (b"not an image", "cannot be read"),
        (cut_jpeg(), "cannot be read"),
        ("absent.jpg", "absent.jpg"),
        (png_header(12_000, 12_000), "120 megapixels"),
        (png_header(90_000, 90_000), "120 megapixels"),
    ],
    ids=range(9),
)
def test_bad_images_are_explained(image, message):
    with pytest.raises(EdgedetError, match=message):
        load_image(image)


def test_finding_images(tmp_path):
    folder = tmp_path / "shots [1]"
    for name in ("b.JPG", "a.png", "deep/c.jpg", "._b.JPG", "notes.txt", ".cache/d.jpg", "old.jpg/e.png"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    assert [path.name for path in find_images(folder)] == ["a.png", "b.JPG", "c.jpg", "e.png"]
    assert [path.name for path in find_images(tmp_path / "*" / "*.png")] == ["a.png"]
    with pytest.raises(EdgedetError, match="matches no image"):
        find_images(tmp_path / "*.bmp")
