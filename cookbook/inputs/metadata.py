"""When, where and of whom a photo was taken. Whatever is absent or unusable is None."""

import os
import stat
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import ExifTags, Image

from cookbook.core.progress import warn
from cookbook.core.text import read_text
from cookbook.inputs.clock import time_in_name, time_in_tag, time_of_change
from cookbook.inputs.xmp import Xmp, parse_xmp

# Where a date may come from, the most trusted first.
DATE_SOURCES = ("exif", "xmp-sidecar", "xmp", "filename", "exif-modified", "mtime")
_LIMIT_MB = 16


@dataclass(frozen=True)
class Capture:
    taken_at: str | None = None  # ISO 8601, local time
    taken_at_source: str | None = None
    lat: float | None = None
    lon: float | None = None
    people: tuple[str, ...] = ()

    def with_date(self, taken_at: str | None, source: str) -> Self:
        """Take the date, unless a more trusted source gave one."""
        held = DATE_SOURCES.index(self.taken_at_source) if self.taken_at_source else None
        if taken_at and (held is None or DATE_SOURCES.index(source) < held):
            return replace(self, taken_at=taken_at, taken_at_source=source)
        return self

    def with_position(self, lat: float | None, lon: float | None) -> Self:
        """Take the position, unless there is one. Cameras without a fix write zeros."""
        if self.lat is not None or lat is None or lon is None or lat == lon == 0:
            return self
        return replace(self, lat=lat, lon=lon) if abs(lat) <= 90 and abs(lon) <= 180 else self

    def with_xmp(self, xmp: Xmp, source: str) -> Self:
        capture = self.with_date(xmp.taken_at, source).with_position(xmp.lat, xmp.lon)
        return replace(capture, people=tuple(sorted({*self.people, *xmp.people})))

    def with_file(self, name: str, mtime_ns: int) -> Self:
        named = self.with_date(time_in_name(name), "filename")
        return named.with_date(time_of_change(mtime_ns), "mtime")


def read_orientation(image: Image.Image) -> int:
    orientation = _tags(image).get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def read_capture(image: Image.Image) -> Capture:
    """Read the picture's own EXIF and XMP."""
    tag, gps = ExifTags.Base, _tags(image, ExifTags.IFD.GPSInfo)
    tags = _tags(image) | _tags(image, ExifTags.IFD.Exif)
    capture = (
        Capture()
        .with_date(time_in_tag(tags.get(tag.DateTimeOriginal)), "exif")
        .with_date(time_in_tag(tags.get(tag.DateTimeDigitized)), "exif")
        .with_date(time_in_tag(tags.get(tag.DateTime)), "exif-modified")
        .with_position(
            _degrees(gps.get(ExifTags.GPS.GPSLatitude), gps.get(ExifTags.GPS.GPSLatitudeRef)),
            _degrees(gps.get(ExifTags.GPS.GPSLongitude), gps.get(ExifTags.GPS.GPSLongitudeRef)),
        )
    )
    packet = image.info.get("xmp") or tags.get(tag.XMLPacket)
    if isinstance(packet, bytes):
        packet = packet.decode(errors="replace")
    if isinstance(packet, str):
        with suppress(ValueError):  # a broken packet must not cost the photo
            capture = capture.with_xmp(parse_xmp(packet), "xmp")
    return capture


def _tags(image: Image.Image, directory: ExifTags.IFD | None = None) -> dict[int, Any]:
    try:
        exif = image.getexif()
        return dict(exif if directory is None else exif.get_ifd(directory))
    except Exception:  # broken EXIF raises almost anything, and must not cost the photo
        return {}


def _degrees(parts: Any, hemisphere: object) -> float | None:
    try:
        degrees, minutes, seconds = map(float, parts)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    value = degrees + minutes / 60 + seconds / 3600
    return -value if str(hemisphere).upper().startswith(("S", "W")) else value


class Sidecars(NamedTuple):
    paths: tuple[str, ...] = ()
    stamp: str = ""  # changes when one of them does, appears or goes


def find_sidecars(photo: str, among: Container[str] | None = None) -> Sidecars:
    """Find `a.jpg.xmp`, then `a.xmp`. `among` is the folder's listing, which saves a stat each."""
    folder, name = os.path.split(photo)
    paths, stamps = [], []
    for base in (name, name.rpartition(".")[0]):
        for sidecar in (f"{base}.xmp", f"{base}.XMP"):
            if among is not None and sidecar not in among:
                continue
            with suppress(OSError):
                status = Path(folder, sidecar).stat()
                if stat.S_ISREG(status.st_mode):
                    paths.append(str(Path(folder, sidecar)))
                    stamps.append(f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}")
    return Sidecars(tuple(paths), " ".join(stamps))


def apply_sidecars(capture: Capture, sidecars: Sidecars) -> Capture:
    for path in sidecars.paths:
        try:
            capture = capture.with_xmp(parse_xmp(read_text(Path(path), _LIMIT_MB)), "xmp-sidecar")
        except ValueError as error:
            warn(
                f"Ignored the sidecar {path} ({str(error).rstrip('.')}). Its photo is indexed "
                "without it. Save it again from your photo manager."
            )
    return capture
