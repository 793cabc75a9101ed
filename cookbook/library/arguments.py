"""Reading what callers pass to a `Library`: lists, dates and the names of days."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date
from typing import Any

from cookbook.core.errors import InputError, did_you_mean
from cookbook.core.text import fold

_SAME_AS = {
    "生日": "birthday",
    **dict.fromkeys(("wedding anniversary", "纪念日", "结婚纪念日"), "anniversary"),
}
_LONGEST_NAME = 60


def several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def iso_date(given: date | str) -> date:
    with suppress(ValueError):
        day = date.fromisoformat(given.isoformat()[:10] if isinstance(given, date) else str(given))
        if 1900 <= day.year <= 2200:
            return day
    raise InputError(f"'{given}' is not a date from 1900 to 2200.", "Write it as 2025-06-07.")


def month_day(given: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(?:\d{4}-)?(\d\d?)-(\d\d?)", str(given).strip()):
        with suppress(ValueError):
            day = date(2000, int(match[1]), int(match[2]))  # a leap year
            return day.month, day.day
    raise InputError(f"'{given}' is not a day of the year.", "Write it as MM-DD, such as 06-07.")


def day_name(given: str, saved: Collection[str] | None) -> str:
    """Return a date's name as it is stored. With `saved`, it must be one of those."""
    name = re.sub("^(my |our |我们?的)", "", " ".join(fold(given).split()))
    name = _SAME_AS.get(name, name)
    if not any(map(str.isalpha, name)) or len(name) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A date's name needs 1 to {_LONGEST_NAME} letters, as 'birthday' has.")
    if saved is not None and name not in saved:
        fix = f"{did_you_mean(name, saved)} 'cookbook remember' lists them."
        raise InputError(f"No date is saved as '{name}'.", fix)
    return name
