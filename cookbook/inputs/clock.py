"""Local times as cameras and programs write them: in a tag, or in a file's name."""

import re
import time
from datetime import date, datetime, timedelta
from typing import NamedTuple

# What follows the seconds is a fraction or a zone. The clock on the wall is wanted, so both go.
_TAG = re.compile(r"\s*(\d{4})\D(\d\d)\D(\d\d)(?:\D+(\d\d)\D(\d\d)(?::(\d\d))?|\s*$|[\s:\0]+$)")
_PARTIAL = re.compile(r"\s*(\d{4})(?:[-:](\d\d))?[-:\s0\0]*")
_UNIX_MILLISECONDS = re.compile(r"(?<!\d)1[1-9]\d{11}(?!\d)")
_NAME = re.compile(
    r"(?<!\d)(?P<year>(?:19|20)\d\d)(?P<gap>[-_. ]?)(?P<month>\d\d)(?P=gap)(?P<day>\d\d)"
    r"(?:(?:\s+at\s+|[-_. T]*)(?P<hour>\d\d|\d(?=[-_.:h]))[-_.:h]?(?P<minute>\d\d)[-_.:m]?"
    r"(?P<second>\d\d)(?:\d{3})?(?:\s?(?P<half>[ap])m)?)?(?!\d)",
    re.IGNORECASE,
)
_HASH = re.compile(r"(?=\d*[a-f])[0-9a-f]{20,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
# Where an unset clock starts: at zero for QuickTime and for Unix.
_EPOCHS = (datetime(1904, 1, 1), datetime(1970, 1, 1))
_FIRST_YEAR = 1826


class Taken(NamedTuple):
    first: str  # ISO 8601 without a zone
    last: str | None = None  # of a year or a month, where no more is known


def time_in_tag(text: object) -> Taken | None:
    """Parse an EXIF, XMP or PNG date. None if it is blank or impossible."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if not isinstance(text, str):
        return None
    if match := _PARTIAL.fullmatch(text):
        return _year_or_month(int(match[1]), int(match[2] or 0))
    if match := _TAG.match(text):
        return _time(*(int(part or 0) for part in match.groups()))
    from email.utils import parsedate  # PNG recommends the form of mail

    parts = parsedate(text)
    return _time(*parts[:6]) if parts else None


def time_in_name(name: str, lat: float | None = None, lon: float | None = None) -> Taken | None:
    """Parse a name such as `IMG_20240607_181500` or `Screenshot 2024-06-07 at 6.15.00 PM`."""
    name = _HASH.sub("#", name)
    for match in _NAME.finditer(name):
        day = (int(match["year"]), int(match["month"]), int(match["day"]))
        hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        if found := _time(*day, hour, minute, second) or _time(*day, 0, 0, 0):
            return found
    stamp = _UNIX_MILLISECONDS.search(name)
    is_past = stamp and int(stamp[0]) / 1000 < time.time()
    return local_time(int(stamp[0]) / 1000, lat, lon) if stamp and is_past else None


def local_time(seconds: float, lat: float | None, lon: float | None) -> Taken | None:
    """Return a Unix time as the clocks at a position showed it, or without one this machine's."""
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    if not seconds:  # it stands for unknown
        return None
    try:
        zone = None
        if lat is not None and lon is not None:
            from tzfpy import get_tz  # it takes 35 MB

            zone = ZoneInfo(get_tz(lon, lat) or "UTC")
        return _time(*datetime.fromtimestamp(seconds, zone).timetuple()[:6])
    except (OverflowError, OSError, ValueError, ZoneInfoNotFoundError):
        return None


def time_of_change(mtime_ns: int) -> str | None:
    """Format a file's mtime in this machine's zone, the only one that is known."""
    if mtime_ns <= 86_400 * 10**9:  # archives and sync tools write 0 for unknown
        return None
    try:
        return datetime.fromtimestamp(mtime_ns // 10**9).isoformat()
    except (OverflowError, OSError, ValueError):
        return None


def days_old(mtime: float, today: date) -> int:
    """Whole days, so that a search gives the same scores all day."""
    changed = time_of_change(int(mtime) * 10**9)
    return (today - (date.fromisoformat(changed[:10]) if changed else date.min)).days


def _time(year: int, month: int, day: int, hour: int, minute: int, second: int) -> Taken | None:
    try:
        moment = datetime(year, month, day, hour, minute, second)
    except (ValueError, OverflowError):
        return None
    return None if moment in _EPOCHS or year < _FIRST_YEAR else Taken(moment.isoformat())


def _year_or_month(year: int, month: int) -> Taken | None:
    if not _FIRST_YEAR <= year < 9999 or month > 12:
        return None
    after = datetime(year, month + 1, 1) if 0 < month < 12 else datetime(year + 1, 1, 1)
    first, last = datetime(year, month or 1, 1), after - timedelta(seconds=1)
    return Taken(first.isoformat(), last.isoformat())
