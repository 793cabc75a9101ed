"""Local times as cameras and programs write them: in a tag, or in a file's name."""

import re
from datetime import date, datetime

# What follows the seconds is a fraction or a zone. The clock on the wall is wanted, so both go.
_TAG = re.compile(r"\s*(\d{4})\D(\d\d)\D(\d\d)(?:\D+(\d\d)\D(\d\d)(?::(\d\d))?|\s*$|[\s:\0]+$)")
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


def time_in_tag(text: object) -> str | None:
    """Parse an EXIF or XMP date to ISO 8601 without a zone. None if blank or impossible."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    match = _TAG.match(text) if isinstance(text, str) else None
    return _iso(*(int(part or 0) for part in match.groups())) if match else None


def time_in_name(name: str) -> str | None:
    """Parse a name such as `IMG_20240607_181500` or `Screenshot 2024-06-07 at 6.15.00 PM`."""
    for match in _NAME.finditer(_HASH.sub("#", name)):
        day = (int(match["year"]), int(match["month"]), int(match["day"]))
        hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        if found := _iso(*day, hour, minute, second) or _iso(*day, 0, 0, 0):
            return found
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


def _iso(year: int, month: int, day: int, hour: int, minute: int, second: int) -> str | None:
    try:
        time = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None
    return None if time in _EPOCHS or year < _FIRST_YEAR else time.isoformat()
