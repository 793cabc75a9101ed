"""What a photo says about itself. Whatever is absent or unusable is None."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

_EXIF_TIME = re.compile(r"\s*(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")


@dataclass(frozen=True)
class Metadata:
    width: int  # as displayed
    height: int
    taken_at: str | None = None  # ISO 8601, local time
    taken_at_source: str | None = None
    lat: float | None = None
    lon: float | None = None


def read_orientation(image: Image.Image) -> int:
    orientation = _tags(image).get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def read_capture(image: Image.Image) -> dict[str, Any]:
    """The fields of `Metadata` that come from EXIF."""
    original = _tags(image, ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    taken_at = _local_time(original)
    lat, lon = _position(_tags(image, ExifTags.IFD.GPSInfo))
    source = "exif" if taken_at else None
    return {"taken_at": taken_at, "taken_at_source": source, "lat": lat, "lon": lon}


def _tags(image: Image.Image, directory: ExifTags.IFD | None = None) -> dict[int, Any]:
    try:
        exif = image.getexif()
        return dict(exif if directory is None else exif.get_ifd(directory))
    except Exception:  # broken EXIF raises almost anything, and must not cost the photo
        return {}


def _local_time(text: object) -> str | None:
    match = _EXIF_TIME.match(text) if isinstance(text, str) else None
    if not match:
        return None
    year, month, day, hour, minute, second = map(int, match.groups())
    try:
        return datetime(year, month, day, hour, minute, second).isoformat()
    except ValueError:
        return None


def _position(gps: dict[int, Any]) -> tuple[float | None, float | None]:
    tag = ExifTags.GPS
    lat = _degrees(gps.get(tag.GPSLatitude), gps.get(tag.GPSLatitudeRef), limit=90)
    lon = _degrees(gps.get(tag.GPSLongitude), gps.get(tag.GPSLongitudeRef), limit=180)
    if lat is None or lon is None or lat == lon == 0:  # cameras without a fix write zeros
        return None, None
    return lat, lon


def _degrees(parts: Any, hemisphere: object, limit: int) -> float | None:
    try:
        degrees, minutes, seconds = map(float, parts)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    value = degrees + minutes / 60 + seconds / 3600
    if not math.isfinite(value) or abs(value) > limit:
        return None
    return -value if str(hemisphere).upper().startswith(("S", "W")) else value
