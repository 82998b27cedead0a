"""Turn whatever holds a picture into an upright uint8 array of shape (height, width, 3)."""

from __future__ import annotations

import glob
import io
import os
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator, NamedTuple, Sequence, Union

import numpy as np

from edgedet.errors import InputError
from edgedet.extras import require

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike = Union[np.ndarray, str, "os.PathLike[str]", bytes, "Image"]

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
    | ({".heic", ".heif"} if find_spec("pillow_heif") else set())
)
MAX_PIXELS = 120_000_000
REDUCE_FROM = 4
"""A JPEG at least this many times as wide and as high as needed is decoded at reduced size."""
_EXIF_ORIENTATION = 0x0112
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")


class ImageTooLargeError(InputError):
    """Raised from the header, before any pixel is decoded."""


class ImageHeader(NamedTuple):
    height: int
    width: int
    """Both are of the upright image."""
    is_jpeg: bool


def load_image(image: ImageLike) -> np.ndarray:
    """Files and PIL images come back as RGB; an array keeps its channel order."""
    if isinstance(image, np.ndarray):
        return _three_channels(image)
    if isinstance(image, (str, os.PathLike, bytes)):
        with _opened(image) as opened:
            return _pixels(opened)
    if hasattr(image, "getexif"):
        return _pixels(image)
    raise InputError(
        f"Cannot use a {type(image).__name__} as an image. Pass an array, path, bytes or PIL image."
    )


def load_reduced(
    image: ImageLike, needed: Callable[[int, int], tuple[int, int]]
) -> tuple[np.ndarray, tuple[int, int]]:
    """As `load_image`, with the original's (height, width). A large JPEG comes back at `needed(height, width)`."""
    if not isinstance(image, (str, os.PathLike, bytes)):
        frame = load_image(image)
        return frame, (frame.shape[0], frame.shape[1])
    with _opened(image) as opened:
        header = _header(opened)
        height, width = needed(header.height, header.width)
        if not header.is_jpeg or header.height < REDUCE_FROM * height or header.width < REDUCE_FROM * width:
            frame = _pixels(opened)
            return frame, (frame.shape[0], frame.shape[1])
        stored = (height, width) if _is_turned(opened) else (width, height)
        return _pixels(_decoded_at(opened, stored)), (header.height, header.width)


def image_size(path: Path) -> tuple[int, int]:
    """The upright (height, width) of an image file, without decoding it."""
    return read_header(path)[:2]


def read_header(
    source: Path | bytes, formats: Sequence[str] | None = None, max_pixels: int = MAX_PIXELS
) -> ImageHeader:
    """With `formats`, Pillow's names, no other format's parser sees the data."""
    with _opened(source, formats, max_pixels) as image:
        return _header(image)


def find_images(source: str | os.PathLike[str]) -> list[Path]:
    """The sorted image files that a file name, a folder (with its subfolders) or a glob stands for."""
    path = Path(source).expanduser()
    if path.is_file():
        return [path]
    # glob skips hidden files and folders, such as the "._photo.jpg" companions that macOS leaves.
    pattern = Path(glob.escape(str(path))) / "**" / "*" if path.is_dir() else path
    matches = map(Path, glob.iglob(str(pattern), recursive=True))  # noqa: PTH207
    found = sorted(
        match for match in matches if match.suffix.lower() in IMAGE_SUFFIXES and not match.is_dir()
    )
    if not found:
        cause = "holds no images" if path.is_dir() else "does not exist and matches no image"
        raise InputError(
            f"'{source}' {cause}. Name images of these kinds: {' '.join(sorted(IMAGE_SUFFIXES))}"
        )
    return found


@contextmanager
def _opened(
    source: str | os.PathLike[str] | bytes, formats: Sequence[str] | None = None, max_pixels: int = MAX_PIXELS
) -> Iterator[Image]:
    from PIL import Image

    name = "The image data" if isinstance(source, bytes) else f"'{source}'"
    too_large = f"{name} has over {max_pixels / 1e6:g} megapixels. Scale it down or cut it up."
    try:
        with io.BufferedReader(
            io.BytesIO(source) if isinstance(source, bytes) else io.FileIO(source)
        ) as stream:
            if stream.peek(12)[4:12] in _HEIC_BRANDS:
                require("pillow_heif", "heic").register_heif_opener()
            if formats:
                Image.init()
                formats = [format for format in formats if format in Image.OPEN]
            with Image.open(stream, formats=None if formats is None else tuple(formats)) as image:
                if image.width * image.height > max_pixels:
                    raise ImageTooLargeError(too_large)
                yield image
    except Image.DecompressionBombError:
        raise ImageTooLargeError(too_large) from None
    # Once imported, Ultralytics answers an unknown file by trying to import a HEIF plugin.
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError, ImportError) as error:
        unknown = isinstance(error, (Image.UnidentifiedImageError, ImportError))
        cause = "its format is unknown" if unknown else str(error).strip()
        raise InputError(
            f"{name} cannot be read as an image ({cause}). Pass a whole JPEG, PNG or other still image."
        ) from error


def _header(image: Image) -> ImageHeader:
    height, width = image.size if _is_turned(image) else image.size[::-1]
    # MPO is what many phones write: a JPEG with further pictures after it.
    return ImageHeader(height, width, image.format in ("JPEG", "MPO"))


def _is_turned(image: Image) -> bool:
    # Pillow turns a TIFF by itself.
    return image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8)


def _decoded_at(jpeg: Image, size: tuple[int, int]) -> Image:
    """The decoder itself gives a quarter or an eighth of each side, which skips most of its work."""
    from PIL.Image import Resampling

    draft = jpeg.draft(None, size)
    # Its last row and column may be part padding. The box leaves that out, so that nothing shifts.
    return jpeg.resize(size, Resampling.HAMMING, box=draft[1] if draft else None)


def _orientation(image: Image) -> int:
    from PIL.Image import Image

    # The base method reads the header alone; PNG's own would decode the whole picture first.
    return Image.getexif(image).get(_EXIF_ORIENTATION, 1)


def _pixels(image: Image) -> np.ndarray:
    from PIL.Image import Transpose

    # Not ImageOps.exif_transpose: it writes the other tags anew, and fails on a camera's malformed one.
    if _orientation(image) != 1:
        image.load()  # By which a TIFF turns itself, and drops the tag.
        if turn := _TURNS.get(_orientation(image)):
            image = image.transpose(Transpose[turn])
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values at 255.
        return _three_channels(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode == "F":
        return _three_channels(np.asarray(image))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _three_channels(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "u" and array.itemsize == 2:
        array = (array >> 8).astype(np.uint8)
    if array.dtype != np.uint8:
        raise InputError(f"The range of a {array.dtype} image is unknown. Convert it to uint8, 0 to 255.")
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or array.size == 0:
        raise InputError(
            f"An array of shape {array.shape} is no image. Pass (height, width) or (height, width, 1, 3 or 4)."
        )
    return array.repeat(3, axis=2) if array.shape[2] == 1 else array[..., :3]
