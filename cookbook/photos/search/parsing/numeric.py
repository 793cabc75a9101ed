"""Dates written in digits, which both languages share."""

import re
from contextlib import suppress
from datetime import date

from cookbook.photos.search.parsing.mentions import Meaning, Reading, Rules, on
from cookbook.photos.search.parsing.periods import around, months

RULES = Rules(whole_words=True, needs=r"\d")
YEARS = Rules(whole_words=True, needs=r"\d")  # tried last, after every longer phrase

YEAR = r"(?:19|20)\d\d"
_NUMBERING = (
    r"number(?:ed)?|no\.?|nr\.?|[#$€£]|bib|room|flight|route|model|line|page|bus|plate|"
    r"jersey|shirt|runner|racer|contestant|with|wearing|says?|saying|reads?|reading|marked|"
    r"label+ed|showing|digits|an?|编号|号码|写着|第"
)
_COUNTED = (
    r"%|people|men|women|children|feet|ft|foot|m|km|kg|lbs?|cc|mm|hp|watts?|piece|met(?:er|re)|"
    r"mile|on (?:it|his|her|the back)|[号个米人块元名只张]"
)
_PLURAL = r"(?!(?:photo|picture|pic|image|holiday|christma|i|wa)s\b)[a-z]+s"


@RULES.add(rf"({YEAR})([-/.])(\d\d?)\2(\d\d?)(?:[t ]\d\d?:\d\d(?::\d\d)?)?")
def _year_month_day(match: re.Match[str], reading: Reading) -> Meaning:
    return on(around(date(int(match[1]), int(match[3]), int(match[4]))))


@RULES.add(rf"{YEAR}\d{{4}}")
def _eight_digits(match: re.Match[str], reading: Reading) -> Meaning | None:
    with suppress(ValueError):
        if not reading.sentence.follows(match.start(), _NUMBERING):
            return on(around(date.fromisoformat(match[0])))
    return None


@RULES.add(rf"(\d\d?)([-/.])(\d\d?)\2({YEAR}|(?<=/)\d\d)")
def _day_and_month_in_either_order(match: re.Match[str], reading: Reading) -> Meaning:
    one, other, year = int(match[1]), int(match[3]), int(match[4])
    if year < 100:
        year += 2000 if 2000 + year <= reading.today.year else 1900
    days = set()
    for month, day in ((one, other), (other, one)):
        with suppress(ValueError):
            days.add(date(year, month, day))
    if not days:
        raise ValueError("neither order of day and month exists")
    if len(days) > 1:
        reading.notes.append(
            f"{match[0]} is ambiguous, so both {min(days)} and {max(days)} count. "
            "Write one of those to choose."
        )
    return on(*map(around, sorted(days)))


@RULES.add(rf"({YEAR})[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/({YEAR})")
def _year_and_month(match: re.Match[str], reading: Reading) -> Meaning:
    return on(months(int(match[2] or match[3]))(int(match[1] or match[4])))


@YEARS.add(rf"(?<!\d[.,:]){YEAR}")
def _bare_year(match: re.Match[str], reading: Reading) -> Meaning | None:
    sentence, year = reading.sentence, int(match[0])
    if (
        year > max(reading.today.year + 10, 2030)
        or sentence.follows(match.start(), _NUMBERING)
        or sentence.precedes(match.end(), rf"{_COUNTED}|[.,:]\d{{1,3}}(?!\d)")
        or (year % 100 == 0 and sentence.precedes(match.end(), _PLURAL))
    ):
        return None
    return Meaning(year=year)
