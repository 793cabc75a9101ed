"""Putting a sentence's phrases about time together into ranges of days."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

from cookbook.core.errors import InputError
from cookbook.core.text import name_key
from cookbook.photos.search.parsing import chinese, english, numeric
from cookbook.photos.search.parsing.mentions import Meaning, Mention, Reading, RuleHandler
from cookbook.photos.search.parsing.negation import take_negations
from cookbook.photos.search.parsing.periods import Days, each_year, whole_year
from cookbook.photos.search.parsing.sentence import DATE, DETERMINER, END, START

_RULES = (numeric.RULES, chinese.RULES, english.RULES, numeric.YEARS)
_EARLIEST = date(1800, 1, 1)
_DAY = timedelta(days=1)
_MOST_MENTIONS = 50
_BEFORE_LAST = " before last"
_ALSO_NOUNS = ("march", "fall", "spring")

_CUE = (
    r"(?:in|on|at|during|for|from|since|before|after|until|till|around|between|over|of|not"
    r"|except)(?: the)?"
)
_JOINS_YEAR = re.compile(r"[ ,]*(?:of |'s )?|[-的]")
_JOINS_RANGE = re.compile(r" ?(?:-|~|\.\.|to|through|thru|until|till|到|至) ?")
_JOINS_LIST = re.compile(r" ?(?:,|、|and|or|和|或) ?")
_OPENING = re.compile(rf"{START}(since|after|before|until|till|up to)(?: the)? $")
_CLOSING = re.compile("以来|至今|[以之]后|[以之]前")
_OPEN_ENDS = {"以来": "since", "至今": "since", "以后": "after", "之后": "after"}


def take_dates(reading: Reading, first_year: int) -> tuple[list[Days], list[Days]]:
    """Take the dates out of the sentence, and return those wanted and those not wanted."""
    mentions = _find(reading)
    # "March" is a month beside "2019", and "May" in "from May to July".
    mentions = _join_years(mentions, reading)
    mentions = [m for at, m in enumerate(mentions) if _is_meant(mentions, at, reading)]
    mentions = _join_ranges(mentions, reading)
    spans = [(_open_end(m, reading) or ("", m.start, m.end))[1:] for m in mentions]
    negated = take_negations(reading.sentence, spans, DATE)
    wanted, unwanted = (
        [m for m, span in zip(mentions, spans, strict=True) if (span[0] in negated) == no]
        for no in (False, True)
    )
    if len(wanted) == 1 and (wanted[0].meaning.year or wanted[0].meaning.yearly):
        typed = reading.sentence.text[slice(*spans[mentions.index(wanted[0])])]
        reading.sentence.wanted[DATE].append(typed)
    return _resolved(wanted, reading, first_year), _resolved(unwanted, reading, first_year)


def _resolved(mentions: list[Mention], reading: Reading, first_year: int) -> list[Days]:
    """A date without a year is every year's from `first_year`."""
    # "last year at the beach on my birthday"
    years = [m for m in mentions if m.meaning.year and not m.meaning.yearly]
    years = [m for m in years if not _open_end(m, reading)]
    lacking = [m for m in mentions if _lacks_year(m.meaning)]
    every_year = range(min(first_year, reading.today.year - 1), reading.today.year + 1)
    found: list[Days] = []
    for mention in mentions:
        meaning, open_end = mention.meaning, _open_end(mention, reading)
        if mention in lacking and years:
            meanings = [replace(meaning, year=year.meaning.year) for year in years]
            days = [span for dated in meanings for span in _days(dated, mention, reading)]
        elif mention in lacking and not open_end:
            days = [d for d in _each(meaning, every_year) if d.first <= reading.today]
        else:
            days = [] if mention in years and lacking else _days(meaning, mention, reading)
        if open_end and days:
            word, mention.start, mention.end = open_end
            days = [_opened(word, Days(days[0].first, days[-1].last), reading.today)]
        found += days
    for mention in mentions:
        reading.sentence.take(mention.start, mention.end, DATE)
    return _merged(found)


def saved_day_spans(reading: Reading) -> list[range]:
    text = reading.sentence.folded
    return [range(*m.span()) for said, _ in _saved_days(reading) for m in re.finditer(said, text)]


def _find(reading: Reading) -> list[Mention]:
    free, mentions = reading.sentence.folded, []
    possible = [rule for rules in _RULES for rule in rules.for_text(free)]
    for pattern, handler in (*_saved_days(reading), *possible):
        for match in re.finditer(pattern, free):
            try:
                meaning = handler(match, reading)
            except (ValueError, OverflowError) as error:
                raise _no_such_date(match[0]) from error
            if meaning:
                mentions.append(Mention(match.start(), match.end(), meaning))
                free = f"{free[: match.start()]}{DATE * len(match[0])}{free[match.end() :]}"
            if len(mentions) > _MOST_MENTIONS:
                raise InputError(f"A query may hold {_MOST_MENTIONS} dates.", "Use a range.")
    return sorted((_before_last(m, free) for m in mentions), key=lambda mention: mention.start)


def _before_last(mention: Mention, free: str) -> Mention:
    """Read `the summer before last`. In `before last May`, the last two words are taken already."""
    end = mention.end + len(_BEFORE_LAST)
    if not _lacks_year(mention.meaning) or free[mention.end : end] != _BEFORE_LAST:
        return mention
    return Mention(
        mention.start, end, replace(mention.meaning, relative="before last", doubtful=False)
    )


def _saved_days(reading: Reading) -> Iterator[tuple[str, RuleHandler]]:
    """Days saved under other names than those that the languages' own rules know."""
    for name in sorted(set(reading.personal) - {"birthday", "anniversary"}, key=len, reverse=True):
        spelling = "[ '的-]*".join(name_key(name.replace("的", "")).split())
        yield rf"{START}(?:my |our )?{spelling}{END}", partial(_saved_day, name)


def _saved_day(name: str, match: re.Match[str], reading: Reading) -> Meaning:
    return Meaning(yearly=each_year(*reading.personal[name]))


def _gap(before: Mention, after: Mention, reading: Reading) -> str:
    return reading.sentence.folded[before.end : after.start]


def _lacks_year(meaning: Meaning) -> bool:
    return bool(meaning.yearly and not meaning.year and not meaning.relative)


def _join_years(mentions: list[Mention], reading: Reading) -> list[Mention]:
    joined: list[Mention] = []
    for mention in mentions:
        if joined and _JOINS_YEAR.fullmatch(_gap(joined[-1], mention, reading)):
            before = joined[-1]
            for part, whole in ((before, mention), (mention, before)):
                if _lacks_year(part.meaning) and whole.meaning.year and not whole.meaning.yearly:
                    if not _is_a_noun(part, whole, reading):
                        dated = replace(part.meaning, year=whole.meaning.year, doubtful=False)
                        mention = Mention(joined.pop().start, mention.end, dated)
                    break
        joined.append(mention)
    return joined


def _is_a_noun(part: Mention, year: Mention, reading: Reading) -> bool:
    """Detect a false date, as in `a protest march last year` or `last year's christmas tree`."""
    sentence = reading.sentence
    if not part.meaning.doubtful:
        return False
    if year.start < part.start:
        return not sentence.ends_phrase(part.end)
    is_digits = sentence.text[year.start].isdigit()
    return not is_digits and sentence.follows(part.start, r"an?(?: [a-z]+)?")


def _is_meant(mentions: list[Mention], at: int, reading: Reading) -> bool:
    mention, sentence = mentions[at], reading.sentence
    if not mention.meaning.doubtful:
        return True
    pairs = [mentions[i : i + 2] for i in (at - 1, at) if 0 <= i < len(mentions) - 1]
    for before, after in pairs:
        gap = _gap(before, after, reading)
        if (_JOINS_RANGE.fullmatch(gap) or _JOINS_LIST.fullmatch(gap)) and (
            not after.meaning.doubtful or sentence.ends_phrase(after.end)
        ):
            return True
    word = sentence.folded[mention.start : mention.end]
    closed = sentence.ends_phrase(mention.end)
    if sentence.follows(mention.start, _CUE):
        # "on the march" and "after the fall" are not times, though "in the fall" is.
        if word in _ALSO_NOUNS and sentence.follows(mention.start, "the|on|at"):
            within = sentence.follows(mention.start, "(?:in|during) the")
            return closed and word != "march" and within
        return closed or (word in english.MONTHS and not sentence.follows(mention.start, "the"))
    if sentence.stands_alone(mention.start, mention.end):
        return word not in ("march", "fall") or sentence.text[mention.start].isupper()
    is_month = word in english.MONTHS and not sentence.follows(mention.start, DETERMINER)
    is_plain = word not in ("march", "may") or (closed and sentence.is_capitalised(mention.start))
    return is_month and is_plain


def _join_ranges(mentions: list[Mention], reading: Reading) -> list[Mention]:
    joined: list[Mention] = []
    for mention in mentions:
        if joined:
            gap, before = _gap(joined[-1], mention, reading), joined[-1]
            between = gap == " and " and reading.sentence.follows(before.start, "between")
            if between or _JOINS_RANGE.fullmatch(gap):
                mention = Mention(joined.pop().start, mention.end, _range(before, mention, reading))
            elif _JOINS_LIST.fullmatch(gap):  # "June and July 2024" share their year
                for one, other in ((before, mention), (mention, before)):
                    if _lacks_year(one.meaning) and other.meaning.yearly:
                        one.meaning = replace(one.meaning, year=other.meaning.year)
        joined.append(mention)
    return joined


def _range(opening: Mention, closing: Mention, reading: Reading) -> Meaning:
    """Join two dates into a range. A side without a year takes the nearest to the other side."""
    first, last = opening.meaning, closing.meaning

    def onward(start: date) -> Days:
        ends = (d.last for d in _each(last, range(start.year - 1, start.year + 9)))
        return Days(start, min(end for end in ends if end >= start))

    if _lacks_year(first) and _lacks_year(last):
        yearly = first.yearly or whole_year
        return Meaning(yearly=lambda year: onward(yearly(year).first))
    if _lacks_year(last):
        return Meaning(days=(onward(_days(first, opening, reading)[0].first),))
    after = _days(last, closing, reading)
    if _lacks_year(first):
        end = after[-1].last
        starts = (d.first for d in _each(first, range(end.year - 8, end.year + 1)))
        return Meaning(days=(Days(max(start for start in starts if start <= end), end),))
    days = [day for span in (*_days(first, opening, reading), *after) for day in span]
    return Meaning(days=(Days(min(days), max(days)),))


def _days(meaning: Meaning, mention: Mention, reading: Reading) -> list[Days]:
    if meaning.days:
        return list(meaning.days)
    today = reading.today
    if meaning.year:
        years = range(meaning.year - meaning.counts_by_next_year, meaning.year + 1)
        if found := _each(meaning, years):
            return found
        raise _no_such_date(reading.sentence.text[mention.start : mention.end])
    recent = _each(meaning, range(today.year - 8, today.year + 1))
    if meaning.relative == "last":
        recent = [days for days in recent if days.last < today]
    elif meaning.relative == "before last":
        recent = [days for days in recent if days.last < today][:-1]
    elif meaning.relative == "this":  # in January, this winter began last year
        recent = [days for days in recent if days.first <= today or days.last.year == today.year]
    else:
        recent = [days for days in recent if days.first <= today]
    return recent[-1:]


def _each(meaning: Meaning, years: range) -> list[Days]:
    found = []
    for year in years:
        with suppress(ValueError):
            found.append((meaning.yearly or whole_year)(year))
    return found


def _open_end(mention: Mention, reading: Reading) -> tuple[str, int, int] | None:
    """Find a word that leaves a range open, such as `since`, and the span that includes it."""
    text = reading.sentence.folded
    if opening := _OPENING.search(text, max(mention.start - 20, 0), mention.start):
        return opening[1], opening.start(), mention.end
    if closing := _CLOSING.match(text, mention.end):
        return _OPEN_ENDS.get(closing[0], "before"), mention.start, closing.end()
    return None


def _opened(word: str, days: Days, today: date) -> Days:
    if word in ("since", "after"):
        first = days.first if word == "since" else days.last + _DAY
        return Days(first, max(first, today))
    eve = days.first - _DAY
    return Days(min(_EARLIEST, eve), eve if word == "before" else days.last)


def _merged(found: list[Days]) -> list[Days]:
    """Sort ranges, and merge those that overlap or pair up, as `after 2019 and before 2022`."""
    befores = [days for days in found if days.first <= _EARLIEST]
    if len(found) == 2 and len(befores) == 1 and max(found).first <= befores[0].last:
        return [Days(max(found).first, min(days.last for days in found))]
    merged: list[Days] = []
    for days in sorted(found):
        if merged and days.first <= merged[-1].last:
            days = Days(merged[-1].first, max(merged.pop().last, days.last))
        merged.append(days)
    return merged


def _no_such_date(said: str) -> InputError:
    return InputError(
        f"There is no such date as '{said}'.",
        "Correct it, or put it in double quotes to search for it as content.",
    )
