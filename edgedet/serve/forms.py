"""The image in a request's body. A form is parsed in memory, so no upload reaches the disk."""

from __future__ import annotations

from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header

from edgedet.errors import InputError


def image_in(body: bytes, content_type: str) -> bytes:
    kind, options = parse_options_header(content_type)
    image = (
        _only_part(body, options.get(b"boundary", b"")) if kind.lower() == b"multipart/form-data" else body
    )
    if not image:
        raise InputError(
            "The request holds no image. Send one as the body, or as a file in a multipart form."
        )
    return image


def _only_part(body: bytes, boundary: bytes) -> bytes:
    content, is_whole = bytearray(), False

    def begin() -> None:
        if is_whole:
            raise InputError(
                "The form has several parts. Send one image, and put options such as conf in the URL."
            )

    def end() -> None:
        nonlocal is_whole
        is_whole = True

    def add(data: bytes, start: int, stop: int) -> None:
        content.extend(memoryview(data)[start:stop])

    try:
        MultipartParser(boundary, {"on_part_begin": begin, "on_part_data": add, "on_part_end": end}).write(
            body
        )
    except ValueError:
        is_whole = False
    if not is_whole:
        raise InputError("The multipart form is damaged or cut short. Check its boundary, and send it again.")
    return bytes(content)
