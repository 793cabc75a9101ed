"""Copies of photos with made-up dates, places and names, written where real ones would be."""

import io
import math
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from xml.sax.saxutils import escape

from PIL import ExifTags, Image

from cookbook.core.errors import InputError
from cookbook.core.files import file_digest
from cookbook.lab.datasets import cached_tree

TODAY = date(2025, 10, 1)
BIRTHDAY = (6, 7)
# Nice, Reading and Turkey are here, and Rose and Mark, to tempt a parser.
CITIES = {
    "Arezzo": (43.463, 11.881),
    "Cape Town": (-33.925, 18.424),
    "Hangzhou": (30.274, 120.155),
    "Istanbul": (41.014, 28.950),
    "Kyoto": (35.012, 135.768),
    "Lisbon": (38.722, -9.139),
    "New York": (40.713, -74.006),
    "Nice": (43.703, 7.266),
    "Qingdao": (36.067, 120.383),
    "Reading": (51.454, -0.978),
    "San Francisco": (37.775, -122.419),
    "Sydney": (-33.869, 151.209),
}
NAMES = ("Alice", "Bruno", "Mark", "Rose", "小明")
# Folders' names, of words that captions often hold.
EVENTS = (
    *("Beach holiday", "Birthday party", "Camping", "Dog show", "Family", "Football match"),
    *("Garden", "Hiking", "Kids", "Lake Garda", "Park", "School play", "Snow", "Wedding"),
)

_YEARS = range(TODAY.year - 8, TODAY.year)
_SCATTER_DEGREES = 0.03
_HALF_LIFE_DAYS = 14
_APP1, _START_OF_SCAN = 0xE1, 0xDA


@dataclass(frozen=True)
class Stamp:
    taken_at: datetime
    city: str
    lat: float
    lon: float
    people: tuple[str, ...]
    age_days: int
    event: str = ""


def make_up_stamps(
    photos: Sequence[Path], seed: int, days: Mapping[str, date] | None = None
) -> dict[Path, Stamp]:
    """Random, and so unrelated to what the photos show. `days` fixes some by file name."""
    chance, stamps = random.Random(seed), {}
    for photo in photos:
        day = date(chance.choice(_YEARS), 1, 1) + timedelta(days=chance.randrange(365))
        city = chance.choice(list(CITIES))
        lat, lon = (at + chance.uniform(-1, 1) * _SCATTER_DEGREES for at in CITIES[city])
        people = tuple(name for name in NAMES if chance.random() < 0.08)
        # Ages that spread freshness evenly from 0 to 1: its hardest test.
        age = round(-_HALF_LIFE_DAYS * math.log2(1 - chance.random()))
        stamps[photo] = Stamp(datetime.combine(day, time(12)), city, lat, lon, people, age)
        if fixed := (days or {}).get(photo.name):
            stamps[photo] = replace(stamps[photo], taken_at=datetime.combine(fixed, time(19)))
    return {photo: replace(stamp, event=chance.choice(EVENTS)) for photo, stamp in stamps.items()}


def stamped_copies(stamps: Mapping[Path, Stamp]) -> list[Path]:
    """Return the stamped photos, each in its event's folder, in the order of `stamps`."""
    names = [f"{stamp.event}/{at:04}.jpg" for at, stamp in enumerate(stamps.values())]

    def write(folder: Path) -> None:
        for name, (photo, stamp) in zip(names, stamps.items(), strict=True):
            (folder / stamp.event).mkdir(exist_ok=True)
            write_stamped(photo, folder / name, stamp)

    key = [names, [[file_digest(photo), repr(stamp)] for photo, stamp in stamps.items()]]
    folder = cached_tree("stamped-photos", key, write).resolve()
    return [folder / name for name in names]


def write_stamped(photo: Path, copy: Path, stamp: Stamp) -> None:
    """Copy a photo with new tags. A JPEG is not re-encoded, so its vector stays the same."""
    try:
        with Image.open(photo) as image:
            exif = _exif(stamp, image.getexif().get(ExifTags.Base.Orientation, 1))
            jpeg = io.BytesIO(photo.read_bytes() if image.format in ("JPEG", "MPO") else b"")
            if not jpeg.getvalue():
                image.convert("RGB").save(jpeg, "JPEG", quality=95)
    except OSError as error:
        raise InputError(f"Cannot stamp {photo}: {error}.", "Leave it out.") from error
    xmp = b"http://ns.adobe.com/xap/1.0/\0" + _xmp(stamp.people).encode()
    tags = b"".join(bytes([0xFF, _APP1]) + (len(s) + 2).to_bytes(2) + s for s in (exif, xmp))
    copy.write_bytes(b"\xff\xd8" + tags + _without_tags(jpeg.getvalue()))
    changed = datetime.combine(TODAY - timedelta(days=stamp.age_days), time(12)).timestamp()
    os.utime(copy, (changed, changed))


def _exif(stamp: Stamp, orientation: int) -> bytes:
    exif, gps = Image.Exif(), ExifTags.GPS
    exif[ExifTags.Base.Orientation] = orientation
    taken_at = stamp.taken_at.strftime("%Y:%m:%d %H:%M:%S")
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: taken_at}
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLatitudeRef: "NS"[stamp.lat < 0],
        gps.GPSLatitude: (int(abs(stamp.lat)), round(abs(stamp.lat) % 1 * 60, 4), 0),
        gps.GPSLongitudeRef: "EW"[stamp.lon < 0],
        gps.GPSLongitude: (int(abs(stamp.lon)), round(abs(stamp.lon) % 1 * 60, 4), 0),
    }
    return exif.tobytes()


def _xmp(people: Sequence[str]) -> str:
    items = "".join(f"<rdf:li>{escape(name)}</rdf:li>" for name in people)
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:iptc="http://iptc.org/std/Iptc4xmpExt/2008-02-29/">'
        f"<iptc:PersonInImage><rdf:Bag>{items}</rdf:Bag></iptc:PersonInImage>"
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    )


def _without_tags(jpeg: bytes) -> bytes:
    """Return what follows a JPEG's start marker, without its EXIF and XMP segments."""
    kept, at = [], 2
    while jpeg[at] == 0xFF and jpeg[at + 1] not in (_START_OF_SCAN, 0xFF):
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if jpeg[at + 1] != _APP1:
            kept.append(jpeg[at:end])
        at = end
    return b"".join(kept) + jpeg[at:]
