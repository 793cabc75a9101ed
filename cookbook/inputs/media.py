"""Photos, RAW files and videos alike. The last two import their extras only when one is met."""

from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO, Literal

from cookbook.core.errors import InputError
from cookbook.inputs.capture import Capture
from cookbook.inputs.photos import (
    Decoded,
    PhotoError,
    Sizing,
    check_file_size,
    decode_photo,
    load_photo,
    peek_capture,
)

Medium = Literal["photo", "raw", "video"]
MAX_VIDEO_GB = 64

PHOTO_SUFFIXES = (
    *(b".jpg", b".jpeg", b".jpe", b".jfif", b".mpo", b".png", b".apng", b".webp", b".gif"),
    *(b".bmp", b".heic", b".heif", b".hif", b".avif", b".tif", b".tiff"),
)
# Each of these media is also the name of the extra that reads it.
EXTRA_SUFFIXES: dict[Medium, tuple[bytes, ...]] = {
    "raw": (
        *(b".dng", b".cr2", b".cr3", b".crw", b".nef", b".nrw", b".arw", b".sr2", b".srf"),
        *(b".raf", b".orf", b".rw2", b".rwl", b".pef", b".srw", b".3fr", b".iiq", b".mrw"),
    ),
    "video": (
        *(b".mp4", b".mov", b".m4v", b".3gp", b".avi", b".mkv", b".webm"),
        *(b".mts", b".m2ts", b".mpg", b".mpeg", b".wmv"),
    ),
}
_PACKAGES = {"raw": "rawpy", "video": "av"}


def readable_suffixes() -> tuple[bytes, ...]:
    installed = (each for medium, each in EXTRA_SUFFIXES.items() if find_spec(_PACKAGES[medium]))
    return (*PHOTO_SUFFIXES, *(suffix for each in installed for suffix in each))


def medium_of(path: str | Path) -> Medium:
    name = bytes(Path(path)).lower()
    return next((m for m, suffixes in EXTRA_SUFFIXES.items() if name.endswith(suffixes)), "photo")


def check_size(size: int, medium: Medium) -> None:
    if medium != "video" or not size:
        check_file_size(size)
    elif size > MAX_VIDEO_GB * 2**30:
        raise PhotoError(f"the video is over the limit of {MAX_VIDEO_GB} GB")


def decode_medium(stream: BinaryIO, medium: Medium, preprocessing: Sizing) -> list[Decoded]:
    """Return a file's picture, or some frames of a video."""
    if medium == "video":
        from cookbook.inputs.keyframes import sample_video

        return sample_video(stream, preprocessing)
    if medium == "raw":
        from cookbook.inputs.raw import decode_raw

        return [decode_raw(stream, preprocessing)]
    return [decode_photo(stream, preprocessing)]


def peek_medium(stream: BinaryIO, medium: Medium, *, quickly: bool = False) -> Capture:
    """Return what a file says of itself. `quickly` misses the tags behind a PNG's pixels."""
    if medium == "video":
        from cookbook.inputs.keyframes import peek_video

        return peek_video(stream)
    if medium == "raw":
        from cookbook.inputs.raw import peek_raw

        return peek_raw(stream)
    return peek_capture(stream, quickly=quickly)


def load_medium(path: Path, preprocessing: Sizing, second: float | None = None) -> Decoded:
    """Decode a file that the user named. Of a video, the sampled frame nearest to `second`."""
    if (medium := medium_of(path)) == "photo" or not path.is_file():
        return load_photo(path, preprocessing)
    try:
        check_size(path.stat().st_size, medium)
        with path.open("rb") as stream:
            frames = decode_medium(stream, medium, preprocessing)
    except (PhotoError, OSError) as error:
        raise InputError(f"Cannot use {path}: {error}.", "Choose another file.") from error
    return min(frames, key=lambda frame: abs((frame.second or 0) - (second or 0)))
