"""The date, position and people in an XMP packet."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from cookbook.inputs.clock import time_in_tag

_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_IPTC = "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}"
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_DATES = (
    f"{_EXIF}DateTimeOriginal",
    "{http://ns.adobe.com/photoshop/1.0/}DateCreated",
    f"{_EXIF}DateTimeDigitized",
    "{http://ns.adobe.com/xap/1.0/}CreateDate",
)
# Lightroom, digiKam, Picasa and Apple write the first kind of region, and ACDSee the second.
_REGIONS = (
    "{http://www.metadataworkinggroup.com/schemas/regions/}",
    "{http://ns.acdsee.com/regions/}",
)
_PEOPLE = (
    f"{_IPTC}PersonInImage",
    f"{_IPTC}PersonName",
    "{http://ns.microsoft.com/photo/1.2/t/Region#}PersonDisplayName",
)
_NOBODY = {"unknown", "unnamed", "ignored"}
_LONGEST_NAME = 200
_DEGREES = re.compile(r"(-?\d+(?:\.\d+)?)(?:,(\d+(?:\.\d+)?))?(?:,(\d+(?:\.\d+)?))?\s*([NSEW]?)")


@dataclass(frozen=True)
class Xmp:
    taken_at: str | None = None
    lat: float | None = None
    lon: float | None = None
    people: tuple[str, ...] = ()


def parse_xmp(text: str) -> Xmp:
    """Raises ValueError, with a phrase that says why, for what is not well-formed."""
    if "<!DOCTYPE" in text:  # XMP has none, and its entities could expand without end
        raise ValueError("it has a DOCTYPE")
    try:
        root = ElementTree.fromstring(text[text.find("<") : text.rfind(">") + 1])
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not XML: {error}") from error
    times = (time_in_tag(value) for name in _DATES for value in _values(root, name))
    lat, lon = (_degrees(root, f"{_EXIF}GPS{axis}") for axis in ("Latitude", "Longitude"))
    names = {" ".join(unicodedata.normalize("NFC", name).split()) for name in _people(root)}
    people = [n for n in names if 0 < len(n) <= _LONGEST_NAME and n.lower() not in _NOBODY]
    return Xmp(next(filter(None, times), None), lat, lon, tuple(sorted(people)))


def _people(root: ElementTree.Element) -> Iterator[str]:
    for name in _PEOPLE:
        yield from _values(root, name)
    for space in _REGIONS:
        for regions in root.iter(f"{space}RegionList"):
            for region in regions.findall(f"*/{_RDF}li"):
                if next(_values(region, f"{space}Type"), "Face").lower() in ("face", "pet"):
                    yield from _values(region, f"{space}Name")


def _values(root: ElementTree.Element, name: str) -> Iterator[str]:
    """Read a property, which may be an attribute, an element, or an element with a list."""
    for element in root.iter():
        if name in element.attrib:
            yield element.attrib[name].strip()
        if element.tag == name:
            yield from filter(None, map(str.strip, element.itertext()))


def _degrees(root: ElementTree.Element, name: str) -> float | None:
    match = _DEGREES.fullmatch(next(_values(root, name), ""))
    if not match:
        return None
    value = float(match[1]) + float(match[2] or 0) / 60 + float(match[3] or 0) / 3600
    return -value if match[4] in ("S", "W") else value
