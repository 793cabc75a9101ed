"""Spans of days on the calendar: months, seasons, holidays, and those counted from today."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.easter import easter
from dateutil.relativedelta import MO, SU, TH, relativedelta


class Days(NamedTuple):
    first: date
    last: date


# What comes round each year. It raises ValueError for a year that lacks it.
Yearly = Callable[[int], Days]

_DAY = timedelta(days=1)
# Meteorological, and of the northern hemisphere. Winter belongs to the year in which it starts.
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "winter": 12}


def around(day: date, before: int = 0, after: int = 0) -> Days:
    return Days(day - before * _DAY, day + after * _DAY)


def months(first: int, count: int = 1) -> Yearly:
    def in_year(year: int) -> Days:
        start = date(year, first, 1)
        return Days(start, start + relativedelta(months=count) - _DAY)

    return in_year


whole_year = months(1, 12)


def season(name: str) -> Yearly:
    return months(_SEASONS[name], 3)


def days_of(month: int, first: int, last: int | None = None) -> Yearly:
    return lambda year: Days(date(year, month, first), date(year, month, last or first))


def each_year(month: int, day: int) -> Yearly:
    """Return a yearly day. For 29 February, the 28th and 1 March both count in other years."""

    def in_year(year: int) -> Days:
        try:
            return around(date(year, month, day))
        except ValueError:
            return around(date(year, 3, 1), before=1)

    return in_year


def third_of(period: Yearly, third: int) -> Yearly:
    """Return a period's early (0), middle (1) or late (2) part."""

    def in_year(year: int) -> Days:
        first, last = period(year)
        step = round(((last - first).days + 1) / 3) * _DAY
        return Days(first + third * step, last if third == 2 else first + (third + 1) * step - _DAY)

    return in_year


def calendar_unit(today: date, unit: str, back: int) -> Days:
    """Return the day, weekend, week (from Monday), month or year `back` before today's."""
    if unit == "day":
        return around(today - back * _DAY)
    if unit == "week":
        return around(today + relativedelta(weeks=-back, weekday=MO(-1)), after=6)
    if unit == "weekend":
        return around(calendar_unit(today, "week", back).last, before=1)
    then = today - relativedelta(**{f"{unit}s": back})
    return (months(then.month) if unit == "month" else whole_year)(then.year)


def ago(today: date, unit: str, count: int) -> Days:
    """People do not count weeks from Monday when they say `three weeks ago`."""
    if unit == "week":
        return around(today - 7 * count * _DAY, 3, 3)
    return calendar_unit(today, unit, count)


def a_few_ago(today: date, unit: str) -> Days:
    """From two to five, or for days six."""
    return Days(ago(today, unit, 6 if unit == "day" else 5).first, ago(today, unit, 2).last)


def this_time(today: date, years: int) -> Days:
    """Return the two weeks on each side of today's date, so many years ago."""
    return around(today - relativedelta(years=years), 14, 14)


def past(today: date, unit: str, count: int) -> Days:
    return Days(today - relativedelta(**{f"{unit}s": count}), today)


def latest_weekday(today: date, weekday: int) -> Days:
    return around(today - ((today.weekday() - weekday - 1) % 7 + 1) * _DAY)


def _nth_weekday(month: int, weekday: object) -> Yearly:
    return lambda year: around(date(year, month, 1) + relativedelta(weekday=weekday))


def _lunar(month: int, day: int, before: int = 0, after: int = 0) -> Yearly:
    def in_year(year: int) -> Days:
        from borax.calendars.lunardate import LunarDate

        if not 1901 <= year <= 2099:
            raise ValueError("the Chinese calendar is known from 1901 to 2099")
        return around(LunarDate(year, month, day).to_solar_date(), before, after)

    return in_year


def _qingming(year: int) -> Days:
    return days_of(4, 4, 6)(year)  # it falls on one of these, and the holiday spans them


HOLIDAYS: dict[str, Yearly] = {
    "new year's eve": days_of(12, 31),
    "new year's day": days_of(1, 1),
    "new year": lambda year: around(date(year, 1, 1), before=1),
    "valentine's day": days_of(2, 14),
    "easter": lambda year: around(easter(year), 2, 1),
    "easter sunday": lambda year: around(easter(year)),
    "may day": days_of(5, 1, 5),
    "mother's day": _nth_weekday(5, SU(2)),
    "children's day": days_of(6, 1),
    "father's day": _nth_weekday(6, SU(3)),
    "independence day": days_of(7, 4),
    "national day": days_of(10, 1, 7),
    "halloween": days_of(10, 31),
    "thanksgiving": _nth_weekday(11, TH(4)),
    "christmas eve": days_of(12, 24),
    "christmas day": days_of(12, 25),
    "christmas": days_of(12, 24, 26),
    "boxing day": days_of(12, 26),
    "lunar new year's eve": _lunar(1, 1, before=1, after=-1),
    "spring festival": _lunar(1, 1, before=1, after=6),
    "lantern festival": _lunar(1, 15),
    "qingming": _qingming,
    "dragon boat festival": _lunar(5, 5),
    "qixi": _lunar(7, 7),
    "mid-autumn festival": _lunar(8, 15),
}
