"""A camera's RAW file, by the preview inside it. The sensor's data is never developed."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

from PIL import ExifTags, Image

from cookbook.core.errors import needs_extra
from cookbook.inputs.capture import Capture
from cookbook.inputs.metadata import read_capture, with_exif
from cookbook.inputs.photos import (
    Decoded,
    PhotoError,
    Sizing,
    as_photo_error,
    decode_image,
    open_image,
)

with needs_extra("raw", "Reading a RAW file"):
    import rawpy

_ORIENTATIONS = {3: 3, 5: 8, 6: 6}  # LibRaw's flips, as EXIF numbers them
_TIFF_HEADS = {b"II": b"II*\0", b"MM": b"MM\0*"}  # Olympus and Panasonic change the last two bytes
_TAGS_WITHIN = 2**20


def decode_raw(stream: BinaryIO, preprocessing: Sizing) -> Decoded:
    with as_photo_error():
        preview, size, turn = _preview(stream)
        capture = _own_capture(stream) or read_capture(preview)
        if turn:
            preview.getexif()[ExifTags.Base.Orientation] = turn
        image = decode_image(preview, preprocessing).image
    return Decoded(image, size[::-1] if turn in (6, 8) else size, replace(capture, kind="raw"))


def peek_raw(stream: BinaryIO) -> Capture:
    with as_photo_error():
        return replace(_own_capture(stream) or read_capture(_preview(stream)[0]), kind="raw")


def _preview(stream: BinaryIO) -> tuple[Image.Image, tuple[int, int], int | None]:
    stream.seek(0)
    try:
        with rawpy.imread(stream) as raw:
            found, sizes = raw.extract_thumb(), raw.sizes
    except rawpy.LibRawError as error:
        raise PhotoError("not a RAW file with a preview that can be read") from error
    data = found.data
    image = open_image(io.BytesIO(data)) if isinstance(data, bytes) else Image.fromarray(data)
    return image, (sizes.width, sizes.height), _ORIENTATIONS.get(sizes.flip)


def _own_capture(stream: BinaryIO) -> Capture | None:
    """Read the file's own tags, of which its preview has few. Most RAW formats are a TIFF."""
    stream.seek(0)
    head = stream.read(_TAGS_WITHIN)
    with suppress(Exception):  # another container, whose preview then speaks for it
        if head[:2] not in _TIFF_HEADS:
            return read_capture(open_image(stream))
        stream.seek(0)
        exif, is_plain = Image.Exif(), head[:4] in _TIFF_HEADS.values()
        exif.load_from_fp(stream if is_plain else io.BytesIO(_TIFF_HEADS[head[:2]] + head[4:]))
        return capture if (capture := with_exif(Capture(), exif)).taken_at else None
    return None
