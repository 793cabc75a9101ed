"""What is known of a photo and its file, as plain values. Whatever is absent is None."""

import json
import os
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Literal, NamedTuple, Self

from cookbook.inputs.clock import Taken

Kind = Literal["photo", "screenshot", "raw", "video"]
LabelKind = Literal["folder", "name", "keyword", "title", "caption", "place"]
INT64 = 2**63 - 1
_WIDEST_OFFSET = timedelta(hours=26)
_LONGEST_LABEL, _MOST_LABELS = 2000, 200

# A path, its stamp and its sidecars' stamp. A bare tuple, as a rescan makes one for every file.
Listed = tuple[bytes, int, int, int, str]


class Source(IntEnum):
    """Where a date may come from, the most trusted first."""

    SIDECAR = 0
    TAKEOUT = 1
    EXIF = 2
    XMP = 3
    IPTC = 4
    VIDEO = 5
    SIDECAR_DIGITIZED = 6
    NAME = 7
    EXIF_DIGITIZED = 8
    XMP_DIGITIZED = 9
    VIDEO_UTC = 10
    GPS = 11
    PNG = 12
    MODIFIED = 13
    MTIME = 14


# As `taken_at_source` gives them.
SOURCE_NAMES = (
    *("xmp-sidecar", "takeout", "exif", "xmp", "iptc", "video", "xmp-sidecar", "filename"),
    *("exif", "xmp", "video", "gps", "png", "exif-modified", "mtime"),
)
_IN_UTC = (Source.TAKEOUT, Source.VIDEO_UTC, Source.GPS)


class Label(NamedTuple):
    """Something that a photo's owner wrote."""

    kind: LabelKind
    text: str


@dataclass(frozen=True)
class Capture:
    taken_at: str | None = None  # ISO 8601, local time
    taken_at_source: str | None = None
    lat: float | None = None
    lon: float | None = None
    people: tuple[str, ...] = ()
    taken_until: str | None = None  # where only the year or the month is known: its end
    rating: int | None = None  # stars
    favourite: bool = False
    camera: str | None = None
    kind: Kind = "photo"
    labels: tuple[Label, ...] = ()
    trust: int = field(default=len(Source), compare=False)

    def with_date(self, taken: Taken | None, source: Source) -> Self:
        """Take the date, unless a more trusted source gave one."""
        if not taken or source >= self.trust:
            return self
        if self._knows_the_hour_better(taken, source):
            return replace(self, trust=source)
        return replace(
            self,
            taken_at=taken.first,
            taken_until=taken.last,
            taken_at_source=SOURCE_NAMES[source],
            trust=source,
        )

    def _knows_the_hour_better(self, taken: Taken, source: Source) -> bool:
        """A time in UTC, or a name with only a day, confirms a camera's clock that agrees."""
        if not self.taken_at or self.taken_until:
            return False
        if source == Source.NAME:
            return taken.first == f"{self.taken_at[:10]}T00:00:00"
        apart = datetime.fromisoformat(taken.first) - datetime.fromisoformat(self.taken_at)
        return source in _IN_UTC and abs(apart) <= _WIDEST_OFFSET

    def with_position(self, lat: float | None, lon: float | None, *, wins: bool = False) -> Self:
        """Take the position if it `wins` or there is none. Cameras without a fix write zeros."""
        if (self.lat is not None and not wins) or lat is None or lon is None or lat == lon == 0:
            return self
        return replace(self, lat=lat, lon=lon) if abs(lat) <= 90 and abs(lon) <= 180 else self

    def with_people(self, names: tuple[str, ...]) -> Self:
        return replace(self, people=tuple(sorted({*self.people, *names}))) if names else self

    def with_labels(self, kind: LabelKind, *texts: str) -> Self:
        tidy = (" ".join(text.replace("\0", " ").split())[:_LONGEST_LABEL] for text in texts)
        if not (new := [Label(kind, text) for text in tidy if text]):
            return self
        return replace(self, labels=tuple(dict.fromkeys((*self.labels, *new)))[-_MOST_LABELS:])

    def with_rating(self, stars: object) -> Self:
        """Take 1 to 5 stars. Photo managers write 0 for none, and -1 for a rejected photo."""
        if not isinstance(stars, int | float) or not -1 <= stars <= 5:
            return self
        return replace(self, rating=round(stars) if stars >= 1 else None)


class Stamp(NamedTuple):
    """Changes when a file does. The change time catches editors that put mtime back."""

    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        # SQLite's integers end in 1677 and 2262, and Windows writes 1601 for an unknown time.
        times = (min(max(ns, -INT64), INT64) for ns in (status.st_mtime_ns, status.st_ctime_ns))
        return cls(status.st_size, *times)


class FoundFile(NamedTuple):
    path: str
    stamp: Stamp
    sidecars: str = ""  # JSON of each one's name and stamp, so it changes when they do

    @classmethod
    def of(cls, file: Listed) -> Self:
        return cls(os.fsdecode(file[0]), Stamp(*file[1:4]), file[4])

    @property
    def sidecar_names(self) -> list[str]:
        """The weakest first."""
        return list(json.loads(self.sidecars or "{}"))
