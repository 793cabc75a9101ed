"""When, where and of whom a photo was taken, from its own tags, its sidecars and its name."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, IptcImagePlugin

from cookbook.inputs.capture import Capture, FoundFile, LabelKind, Source
from cookbook.inputs.clock import Taken, local_time, time_in_name, time_in_tag, time_of_change
from cookbook.inputs.sidecars import with_sidecars
from cookbook.inputs.xmp import with_xmp

_TAG, _GPS = ExifTags.Base, ExifTags.GPS
_WINDOWS_LABELS: dict[int, LabelKind] = {
    _TAG.XPTitle: "title",
    _TAG.XPSubject: "caption",
    _TAG.XPComment: "caption",
    _TAG.XPKeywords: "keyword",
}
_IPTC_LABELS: dict[LabelKind, tuple[int, ...]] = {
    "title": (5, 105),
    "keyword": (25,),
    "caption": (120,),
    "place": (90, 92, 95, 101),
}
_IPTC_DATE, _IPTC_TIME, _IPTC_CHARSET, _IPTC_UTF_8 = (2, 55), (2, 60), (1, 90), b"\x1b%G"
_CAMERAS_OWN_CAPTION = re.compile(r"digital ?camera|\bdsc\b|^default$|^dcim\b", re.I)
_SCREENSHOT = re.compile(
    r"screen[ _-]?(?:shot|capture)|bildschirmfoto|capture d.[ée]|captura de pantalla|截屏|截图",
    re.I,
)


def completed(capture: Capture, file: FoundFile, *, warns: bool = True) -> Capture:
    """Add what lies outside a file's content: its sidecars, its name and its mtime."""
    path, capture = Path(file.path), with_sidecars(capture, file, warns=warns)
    capture = capture.with_date(time_in_name(path.name, capture.lat, capture.lon), Source.NAME)
    if not capture.taken_at and (changed := time_of_change(file.stamp.mtime_ns)):
        capture = capture.with_date(Taken(changed), Source.MTIME)
    named_so = _SCREENSHOT.search(path.name) or path.parent.name.lower() == "screenshots"
    if named_so and capture.kind == "photo":
        capture = replace(capture, kind="screenshot")
    return capture.with_labels("name", path.stem)


def read_orientation(image: Image.Image) -> int:
    orientation = _tags(_exif_of(image)).get(_TAG.Orientation)
    return orientation if isinstance(orientation, int) else 1


def read_capture(image: Image.Image) -> Capture:
    """Read the picture's own EXIF, XMP, IPTC and PNG text."""
    capture = with_exif(Capture(), _exif_of(image))
    if image.format == "PNG":
        capture = capture.with_date(time_in_tag(image.info.get("Creation Time")), Source.PNG)
        capture = capture.with_labels("title", str(image.info.get("Title", "")))
        capture = capture.with_labels("caption", str(image.info.get("Description", "")))
    capture = _with_packet(capture, image.info.get("xmp"))
    try:
        fields = IptcImagePlugin.getiptcinfo(image)  # type: ignore[arg-type]
    except Exception:  # as for EXIF
        fields = None
    return _with_iptc(capture, fields) if fields else capture


def with_exif(capture: Capture, exif: Image.Exif) -> Capture:
    tags, gps = _tags(exif) | _tags(exif, ExifTags.IFD.Exif), _tags(exif, ExifTags.IFD.GPSInfo)
    if not tags:
        return capture
    capture = (
        capture.with_date(time_in_tag(tags.get(_TAG.DateTimeOriginal)), Source.EXIF)
        .with_date(time_in_tag(tags.get(_TAG.DateTimeDigitized)), Source.EXIF_DIGITIZED)
        .with_date(time_in_tag(tags.get(_TAG.DateTime)), Source.MODIFIED)
        .with_position(
            _degrees(gps.get(_GPS.GPSLatitude), gps.get(_GPS.GPSLatitudeRef)),
            _degrees(gps.get(_GPS.GPSLongitude), gps.get(_GPS.GPSLongitudeRef)),
        )
        .with_rating(tags.get(_TAG.Rating))
    )
    if capture.trust > Source.GPS and (seconds := _gps_seconds(gps)):
        capture = capture.with_date(local_time(seconds, capture.lat, capture.lon), Source.GPS)
    if not _CAMERAS_OWN_CAPTION.search(caption := _text(tags.get(_TAG.ImageDescription))):
        capture = capture.with_labels("caption", caption)
    for tag, kind in _WINDOWS_LABELS.items():
        if isinstance(raw := tags.get(tag), bytes):
            text = raw.decode("utf-16-le", errors="replace")
            capture = capture.with_labels(kind, *(text.split(";") if kind == "keyword" else [text]))
    if _text(tags.get(_TAG.UserComment)).endswith("Screenshot"):
        capture = replace(capture, kind="screenshot")
    capture = with_camera(capture, _text(tags.get(_TAG.Make)), _text(tags.get(_TAG.Model)))
    return _with_packet(capture, tags.get(_TAG.XMLPacket))


def with_camera(capture: Capture, make: str, model: str) -> Capture:
    brand = make.partition(" ")[0]  # of "NIKON CORPORATION", whose models repeat it
    name = model if brand.lower() in model.lower() else f"{brand} {model}"
    return replace(capture, camera=" ".join(name.split())[:100] or capture.camera)


def _with_packet(capture: Capture, packet: object) -> Capture:
    if isinstance(packet, bytes):
        packet = packet.decode(errors="replace")
    with suppress(ValueError):  # a broken packet must not cost the photo
        return with_xmp(capture, packet) if isinstance(packet, str) else capture
    return capture


def _with_iptc(capture: Capture, fields: dict[Any, Any]) -> Capture:
    encoding = "utf-8" if fields.get(_IPTC_CHARSET) == _IPTC_UTF_8 else "cp1252"

    def values(key: tuple[int, int]) -> list[str]:
        found = fields.get(key)
        each = found if isinstance(found, list) else [found]
        return [raw.decode(encoding, errors="replace") for raw in each if isinstance(raw, bytes)]

    day, time = ("".join(values(key)[:1]) for key in (_IPTC_DATE, _IPTC_TIME))
    written = f"{day[:4]}:{day[4:6]}:{day[6:8]} {time[:2]}:{time[2:4]}:{time[4:6]}"
    capture = capture.with_date(time_in_tag(written), Source.IPTC)
    for kind, numbers in _IPTC_LABELS.items():
        capture = capture.with_labels(kind, *(text for n in numbers for text in values((2, n))))
    return capture


def _exif_of(image: Image.Image) -> Image.Exif:
    try:
        # Not the PNG reader's own method, which decodes the picture to look behind it.
        return Image.Image.getexif(image)
    except Exception:
        return Image.Exif()


def _tags(exif: Image.Exif, directory: ExifTags.IFD | None = None) -> dict[int, Any]:
    try:
        return dict(exif if directory is None else exif.get_ifd(directory))
    except Exception:  # broken EXIF raises almost anything, and must not cost the photo
        return {}


def _text(value: object) -> str:
    """Pillow reads EXIF's text as Latin-1, and programs write UTF-8."""
    raw = value.encode("latin-1", errors="replace") if isinstance(value, str) else value
    return raw.decode(errors="replace").strip("\0 ") if isinstance(raw, bytes) else ""


def _degrees(parts: Any, hemisphere: object) -> float | None:
    try:
        degrees, minutes, seconds = map(float, parts)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    value = degrees + minutes / 60 + seconds / 3600
    return -value if str(hemisphere).upper().startswith(("S", "W")) else value


def _gps_seconds(gps: dict[int, Any]) -> float | None:
    if not (day := time_in_tag(gps.get(_GPS.GPSDateStamp))) or day.last:
        return None
    try:
        hour, minute, second = map(float, gps.get(_GPS.GPSTimeStamp, (12, 0, 0)))
        since = timedelta(hours=hour, minutes=minute, seconds=second)
        return (datetime.fromisoformat(day.first).replace(tzinfo=UTC) + since).timestamp()
    except (TypeError, ValueError, ZeroDivisionError, OverflowError):
        return None
