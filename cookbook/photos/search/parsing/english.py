"""English phrases about time."""

import re
from dataclasses import replace

from cookbook.photos.search.parsing import periods
from cookbook.photos.search.parsing.mentions import Meaning, Reading, Rules, on, personal_day
from cookbook.photos.search.parsing.numeric import YEAR
from cookbook.photos.search.parsing.periods import HOLIDAYS, Days, Yearly

RULES = Rules(
    whole_words=True,
    needs=r"\d|day|week|month|year|night|this|festival|anniversary|mas|easter|qi"
    r"|halloween|valentine|thanksgiving|spring|summer|autumn|fall|winter"
    r"|(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
)

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = (
    *("zero", "one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve", "thirteen", "fourteen"),
    *("fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
_HOLIDAY_NAMES = {
    **{name: name for name in HOLIDAYS},
    "xmas": "christmas",
    "christmas morning": "christmas day",
    "thanksgiving day": "thanksgiving",
    "new year's": "new year",
    "valentine's": "valentine's day",
    "fourth of july": "independence day",
    "chinese new year": "spring festival",
    "lunar new year": "spring festival",
    "chinese new year's eve": "lunar new year's eve",
}
_HOLIDAY_BY_LETTERS = {re.sub(r"\W", "", said): name for said, name in _HOLIDAY_NAMES.items()}

_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?)"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?"
_DAYS = rf"(?P<day>{_DAY})(?:\s*(?:-|to|through)\s*(?P<last_day>{_DAY}))?"
_COUNT = rf"(?P<count>\d{{1,4}}|an?|a couple of|{'|'.join(_NUMBERS)})"
_UNIT = r"(?P<unit>day|weekend|week|month|year)"
_RELATIVE = r"(?:(?P<relative>last|this past|this) )?"
_THIRDS = ("early|beginning of|start of", "mid|middle of", "late|end of")
_THIRD = rf"(?:(?P<third>{'|'.join(_THIRDS)})[ -])?"
_SEASON = r"(?P<season>spring|summer|autumn|fall|winter)"
_HOLIDAY = "|".join(
    name.replace("'", "'?").replace("-", "[ -]")
    for name in sorted(_HOLIDAY_NAMES, key=len, reverse=True)
)


@RULES.add(rf"{_RELATIVE}(?P<name>{_HOLIDAY})")
def _holiday(match: re.Match[str], reading: Reading) -> Meaning:
    name = _HOLIDAY_BY_LETTERS[re.sub(r"\W", "", match["name"])]
    # A christmas tree may stand at any time, but "christmas day" names nothing else.
    return _yearly(match, reading, HOLIDAYS[name], doubtful=not name.endswith((" day", " eve")))


@RULES.add(
    r"(?:(?P<owner>my|our) )?(?P<relative>last |this )?(?:\d+(?:st|nd|rd|th) )?"
    r"(?:wedding )?(?P<name>birthday|anniversary)"
)
def _own_day(match: re.Match[str], reading: Reading) -> Meaning | None:
    name = match["name"]
    if match["owner"]:
        day = personal_day(name, reading)
    elif reading.sentence.follows(match.start(), r"'s|an?|his|her|their|happy"):
        day = None
    else:
        day = reading.personal.get(name)
    if not day:
        return None
    return _yearly(match, reading, periods.each_year(*day), doubtful=not match["owner"])


@RULES.add(r"'(?P<year>\d\d)(?!'?s)")
def _short_year(match: re.Match[str], reading: Reading) -> Meaning | None:
    year = 2000 + int(match["year"])
    if reading.sentence.follows(match.start(), r"an?|\d"):  # "a '65 mustang"
        return None
    return Meaning(year=year if year <= reading.today.year else year - 100)


@RULES.add(rf"{_MONTH} (?:the )?{_DAYS}")
@RULES.add(rf"{_DAYS} (?:of )?{_MONTH}")
def _day_of_month(match: re.Match[str], reading: Reading) -> Meaning | None:
    month = _month(match)
    first, last = (int(re.sub(r"\D", "", match[day] or "0")) for day in ("day", "last_day"))
    sentence = reading.sentence
    closed = sentence.ends_phrase(match.end()) or sentence.precedes(match.end(), rf"{YEAR}|-")
    if 0 < last < first or (match["month"] in ("may", "march") and not closed):
        return None
    yearly = periods.days_of(month, first, last)
    yearly(2000)  # a leap year: this raises for a day that no year has
    return Meaning(yearly=yearly)


@RULES.add(rf"{_RELATIVE}{_THIRD}{_MONTH}")
def _whole_month(match: re.Match[str], reading: Reading) -> Meaning:
    word = match["month"]
    also_a_word = word not in MONTHS or word in ("march", "april", "may", "june", "august")
    return _yearly(match, reading, periods.months(_month(match)), doubtful=also_a_word)


@RULES.add(rf"{_COUNT} {_SEASON}s ago")
def _seasons_ago(match: re.Match[str], reading: Reading) -> Meaning:
    season, year = periods.season(match["season"].replace("fall", "autumn")), reading.today.year
    while season(year).last >= reading.today:
        year -= 1
    return on(season(year + 1 - _count(match)))


@RULES.add(r"q(?P<quarter>[1-4])")
def _quarter(match: re.Match[str], reading: Reading) -> Meaning:
    return Meaning(yearly=periods.months(3 * int(match["quarter"]) - 2, 3), doubtful=True)


@RULES.add(rf"{_RELATIVE}{_THIRD}{_SEASON}(?:time)?")
def _season(match: re.Match[str], reading: Reading) -> Meaning:
    name = match["season"].replace("fall", "autumn")
    meaning = _yearly(match, reading, periods.season(name), doubtful=True)
    return replace(meaning, counts_by_next_year=name == "winter")


@RULES.add(rf"(?P<third>{'|'.join(_THIRDS)})(?=[ -](?:{YEAR}|last year|this year)\b)")
def _part_of_year(match: re.Match[str], reading: Reading) -> Meaning:
    return Meaning(yearly=_third(match, periods.whole_year))


@RULES.add(rf"{_COUNT} years? ago today")
def _this_day_years_ago(match: re.Match[str], reading: Reading) -> Meaning:
    today = reading.today
    return on(periods.each_year(today.month, today.day)(today.year - _count(match)))


@RULES.add(r"(?P<decade>(?:19|20)\d0|'?\d0)'?s")
def _decade(match: re.Match[str], reading: Reading) -> Meaning:
    year = int(match["decade"].lstrip("'"))
    if year < 100:
        year += 2000 if 2000 + year <= reading.today.year else 1900
    days = Days(periods.whole_year(year).first, periods.whole_year(year + 9).last)
    return Meaning(days=(days,), doubtful=True)  # "a 1950s diner", "a man in his 30s"


@RULES.add(rf"(?:the )?{_UNIT} before (?:yesterday|last(?! (?:week|month|year)))")
def _before_last(match: re.Match[str], reading: Reading) -> Meaning:
    return _calendar_unit(reading, match["unit"], 2)


@RULES.add(r"on this day|this day in history")
def _on_this_day(match: re.Match[str], reading: Reading) -> Meaning:
    return Meaning(yearly=periods.each_year(reading.today.month, reading.today.day))


@RULES.add(rf"(?:around )?this time (?:last year|{_COUNT} years? ago)")
def _this_time(match: re.Match[str], reading: Reading) -> Meaning:
    return on(periods.this_time(reading.today, _count(match) if match["count"] else 1))


@RULES.add(r"(?:a few|several|some) (?P<unit>day|week|month|year)s (?:ago|back)")
def _a_few_ago(match: re.Match[str], reading: Reading) -> Meaning:
    return on(periods.a_few_ago(reading.today, match["unit"]))


@RULES.add(
    r"(?P<today>today|tonight|this (?:morning|afternoon|evening))"
    r"|yesterday(?: (?:morning|afternoon|evening))?|last night"
)
def _today_or_yesterday(match: re.Match[str], reading: Reading) -> Meaning:
    return _calendar_unit(reading, "day", 0 if match["today"] else 1)


@RULES.add(rf"(?:about |around )?{_COUNT} {_UNIT}s? (?:ago|back)")
def _ago(match: re.Match[str], reading: Reading) -> Meaning:
    if match["unit"] == "year":
        return _calendar_unit(reading, "year", _count(match))
    return on(periods.ago(reading.today, match["unit"], _count(match)))


@RULES.add(rf"(?:the )?(?:last|past) {_COUNT} (?P<unit>day|week|month|year)s?")
@RULES.add(r"(?:(?:the |this )?past|the last) (?P<count>)(?P<unit>week|month|year)(?! of)")
def _past(match: re.Match[str], reading: Reading) -> Meaning:
    return on(periods.past(reading.today, match["unit"], _count(match)))


@RULES.add(r"(?P<which>last|this) (?P<unit>weekend|week|month|year)(?! of)")
def _this_or_last(match: re.Match[str], reading: Reading) -> Meaning:
    return _calendar_unit(reading, match["unit"], int(match["which"] == "last"))


@RULES.add(rf"(?P<which>last|on|this) (?P<day>{'|'.join(_WEEKDAYS)})")
def _weekday(match: re.Match[str], reading: Reading) -> Meaning:
    weekday = _WEEKDAYS.index(match["day"])
    if match["which"] != "last" and weekday == reading.today.weekday():
        return on(periods.around(reading.today))
    return on(periods.latest_weekday(reading.today, weekday))


def _calendar_unit(reading: Reading, unit: str, back: int) -> Meaning:
    days = periods.calendar_unit(reading.today, unit, back)
    return Meaning(year=days.first.year) if unit == "year" else on(days)


def _yearly(match: re.Match[str], reading: Reading, period: Yearly, *, doubtful: bool) -> Meaning:
    relative = (match["relative"] or "").strip().replace("this past", "last") or None
    said_to_be_time = relative or match.groupdict().get("third")
    # "this may be" and "the last march of the day" are not about time.
    if said_to_be_time and not reading.sentence.follows(match.start(), "the|an?|his|her|their"):
        doubtful = relative == "this" and not reading.sentence.ends_phrase(match.end())
    return Meaning(yearly=_third(match, period), relative=relative, doubtful=doubtful)


def _third(match: re.Match[str], period: Yearly) -> Yearly:
    third = match.groupdict().get("third")
    thirds = [at for at, words in enumerate(_THIRDS) if third in words.split("|")]
    return periods.third_of(period, thirds[0]) if thirds else period


def _month(match: re.Match[str]) -> int:
    return [name[:3] for name in MONTHS].index(match["month"][:3]) + 1


def _count(match: re.Match[str]) -> int:
    said = match["count"]
    if said in _NUMBERS:
        return _NUMBERS.index(said)
    return int(said) if said.isdigit() else 2 if "couple" in said else 1
