"""What an XMP packet says of its photo: the date, position, people, words and stars."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

from cookbook.inputs.capture import Capture, LabelKind, Source
from cookbook.inputs.clock import time_in_tag

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_DC = "{http://purl.org/dc/elements/1.1/}"
_XMP = "{http://ns.adobe.com/xap/1.0/}"
_HISTORY = "{http://ns.adobe.com/xap/1.0/mm/}"  # it describes other files, which went into this one
_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_IPTC = "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}"
_ORIGINAL = (f"{_EXIF}DateTimeOriginal", f"{_PHOTOSHOP}DateCreated")
_DIGITIZED = (f"{_EXIF}DateTimeDigitized", f"{_XMP}CreateDate")
_LABELS: dict[LabelKind, tuple[str, ...]] = {
    "keyword": (f"{_DC}subject",),
    "title": (f"{_DC}title", f"{_PHOTOSHOP}Headline"),
    "caption": (f"{_DC}description",),
    "place": (
        "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}Location",
        *(f"{_PHOTOSHOP}{name}" for name in ("City", "State", "Country")),
    ),
}
_LOCATION_PARTS = ("Sublocation", "City", "ProvinceState", "CountryName")
# Keywords with their parents, and what joins those.
_TREES = {
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject": "|",
    "{http://www.digikam.org/ns/1.0/}TagsList": "/",
    "{http://ns.microsoft.com/photo/1.0/}LastKeywordXMP": "/",
}
_PEOPLE_ROOTS = {"people", "person", "persons", "who", "personen", "personnes", "personas", "人物"}
# Lightroom, digiKam, Picasa and Apple write the first kind of region, and ACDSee the second.
_REGIONS = (
    "{http://www.metadataworkinggroup.com/schemas/regions/}",
    "{http://ns.acdsee.com/regions/}",
)
_AREAS = ("{http://ns.adobe.com/xmp/sType/Area#}", "{http://ns.acdsee.com/sType/Area#}")
_MICROSOFT = "{http://ns.microsoft.com/photo/1.2/t/Region#}"
_PEOPLE = (
    f"{_IPTC}PersonInImage",
    f"{_IPTC}PersonName",
    f"{_MICROSOFT}PersonDisplayName",
)
_NOBODY = {"unknown", "unnamed", "ignored", "unconfirmed"}
_LONGEST_NAME = 200
_DEGREES = re.compile(r"([-+]?\d+(?:\.\d+)?)(?:,(\d+(?:\.\d+)?))?(?:,(\d+(?:\.\d+)?))?\s*([NSEW]?)")

_Properties = defaultdict[str, list[str]]


class Region(NamedTuple):
    """A named face. Its centre and size are shares of the picture's width and height."""

    name: str
    x: float
    y: float
    width: float
    height: float


def with_xmp(capture: Capture, text: str, *, sidecar: bool = False) -> Capture:
    """Add a packet's facts. It raises ValueError, with a phrase, for what is not well-formed."""
    root = _parsed(text)
    own = _own_properties(root)
    sources = (
        (Source.SIDECAR, Source.SIDECAR_DIGITIZED)
        if sidecar
        else (Source.XMP, Source.XMP_DIGITIZED)
    )
    for names, source in zip((_ORIGINAL, _DIGITIZED), sources, strict=True):
        for value in (value for name in names for value in own[name]):
            capture = capture.with_date(time_in_tag(value), source)
    lat, lon = (_degrees(own, f"{_EXIF}GPS{axis}") for axis in ("Latitude", "Longitude"))
    capture = capture.with_position(lat, lon, wins=sidecar)

    trees = {tuple(path.split(joint)) for name, joint in _TREES.items() for path in own[name]}
    leaves = trees - {path[:depth] for path in trees for depth in range(len(path))}
    filed = [path[-1] for path in leaves if len(path) > 1 and path[0].lower() in _PEOPLE_ROOTS]
    capture = capture.with_people(tidy_names([*_people(root), *filed]))
    capture = capture.with_labels("keyword", *sorted(_without_people(trees)))
    for kind, fields in _LABELS.items():
        capture = capture.with_labels(kind, *(value for name in fields for value in own[name]))
    located = (value for part in _LOCATION_PARTS for value in _values(root, f"{_IPTC}{part}"))
    capture = capture.with_labels("place", *located)
    for stars in own[f"{_XMP}Rating"]:
        capture = capture.with_rating(float(stars) if re.fullmatch(r"-?\d(\.\d*)?", stars) else "")
    is_screenshot = own[f"{_EXIF}UserComment"] == ["Screenshot"]
    return replace(capture, kind="screenshot") if is_screenshot else capture


def regions_in(text: str) -> list[Region]:
    """Return a packet's named faces that have an area. It raises as `with_xmp` does."""
    found = []
    for item in _parsed(text).iter(f"{_RDF}li"):
        names = [*_values(item, f"{_MICROSOFT}PersonDisplayName")]
        for space in _REGIONS:
            if next(_values(item, f"{space}Type"), "Face").lower() == "face":
                names += _values(item, f"{space}Name")
        if (area := _area(item)) and len(tidy := tidy_names(names)) == 1:
            found.append(Region(tidy[0], *area))
    return found


def _area(item: ElementTree.Element) -> tuple[float, ...] | None:
    with suppress(ValueError):
        for rectangle in _values(item, f"{_MICROSOFT}Rectangle"):
            left, top, width, height = map(float, rectangle.split(","))
            return left + width / 2, top + height / 2, width, height
        for space in _AREAS:
            if all(area := [next(_values(item, space + key), "") for key in "xywh"]):
                return tuple(map(float, area))
    return None


def tidy_names(names: Iterable[str]) -> tuple[str, ...]:
    tidy = {
        " ".join(unicodedata.normalize("NFC", name).replace("\0", " ").split()) for name in names
    }
    usable = (name for name in tidy if 0 < len(name) <= _LONGEST_NAME)
    return tuple(n.encode(errors="replace").decode() for n in usable if n.lower() not in _NOBODY)


def _parsed(text: str) -> ElementTree.Element:
    if "<!DOCTYPE" in text:  # XMP has none, and its entities could expand without end
        raise ValueError("it has a DOCTYPE")
    try:
        root = ElementTree.fromstring(text[text.find("<") : text.rfind(">") + 1])
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not XML: {error}") from error
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if not child.tag.startswith(_HISTORY)]
    return root


def _own_properties(root: ElementTree.Element) -> _Properties:
    """Read the photo's own properties, and none that is a field of another."""
    found: _Properties = defaultdict(list)
    for description in next(root.iter(f"{_RDF}RDF"), ()):
        for name, value in description.attrib.items():
            found[name].append(value.strip())
        for element in description:
            found[element.tag] += filter(None, map(str.strip, element.itertext()))
    return found


def _without_people(trees: set[tuple[str, ...]]) -> set[str]:
    return {word for path in trees for word in path if word.lower() not in _PEOPLE_ROOTS}


def _people(root: ElementTree.Element) -> Iterator[str]:
    for name in _PEOPLE:
        yield from _values(root, name)
    for space in _REGIONS:
        for regions in root.iter(f"{space}RegionList"):
            for region in regions.findall(f"*/{_RDF}li"):
                if next(_values(region, f"{space}Type"), "Face").lower() in ("face", "pet"):
                    yield from _values(region, f"{space}Name")


def _values(root: ElementTree.Element, name: str) -> Iterator[str]:
    """Read a field at any depth. It may be an attribute, an element, or an element with a list."""
    for element in root.iter():
        if name in element.attrib:
            yield element.attrib[name].strip()
        if element.tag == name:
            yield from filter(None, map(str.strip, element.itertext()))


def _degrees(own: _Properties, name: str) -> float | None:
    match = _DEGREES.fullmatch(next(iter(own[name]), ""))
    if not match:
        return None
    value = abs(float(match[1])) + float(match[2] or 0) / 60 + float(match[3] or 0) / 3600
    side = match[4] or next(iter(own[f"{name}Ref"]), "")[:1].upper()  # Apple writes it apart
    return -value if side in ("S", "W") or match[1].startswith("-") else value
