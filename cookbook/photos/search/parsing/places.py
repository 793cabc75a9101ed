"""Finding the library's places in a sentence, and leaving `a nice turkey sandwich` alone."""

import re
from collections.abc import Callable, Iterable

from cookbook.core.text import has_han
from cookbook.photos.library.facts import KnownPlace
from cookbook.photos.places.gazetteer import Doubt
from cookbook.photos.search.parsing.sentence import (
    DATE,
    DETERMINER,
    PLACE,
    Phrase,
    Sentence,
    phrases,
)

PlaceFinder = Callable[[Iterable[str]], dict[str, dict[KnownPlace, Doubt]]]

CUE = r"in|near|around|from|outside|visiting|(?:trip|visit|flight|went|drive|holiday) to"
_CHINESE_CUE = "[在去到于]"
# Breeds, foods and things that are named after a place.
_NAMESAKES = (
    "terriers?|retrievers?|shepherds?|bulldogs?|mastiffs?|huskies|husky|ponies|pony|goose|geese|"
    "sprouts|flags?|jerseys?|t?-?shirts?|hats?|caps?|pigs?|nuts?|peppers?|国旗|队|犬|烤鸭"
)
# What follows "in" without being a place, whichever town has the name.
_STATES = {
    *("orange", "white", "black", "brown", "green", "gray", "grey", "gold", "silver", "blue"),
    *("red", "navy", "jersey", "uniform", "costume", "love", "flight", "snow", "mobile", "sale"),
}
# Chinese words whose last character starts a place's name: 晚上海边 is not about 上海.
_CHINESE_WORDS = re.compile(
    "[晚早路山船身岸滩马天手头地]上|其中|[节生假冬夏]日|[爬登雪高]山|[大看下]海"
)


def take_places(sentence: Sentence, find: PlaceFinder) -> list[KnownPlace]:
    candidates = phrases(sentence)
    known = find({phrase.key for phrase in candidates})
    candidates = [phrase for phrase in candidates if phrase.key in known]
    named: dict[int, list[KnownPlace]] = {}
    for _ in range(2):  # a sure name vouches for a doubtful neighbour: "nice, france"
        for phrase in candidates:
            if not sentence.is_free(phrase.start, phrase.end):
                continue
            doubts = known[phrase.key]
            if places := [place for place in doubts if _is_meant(sentence, phrase, doubts[place])]:
                named[phrase.start] = places
                sentence.take(phrase.start, phrase.end, PLACE)
    return _narrowed(list(dict.fromkeys(tuple(named[start]) for start in sorted(named))))


def _is_meant(sentence: Sentence, phrase: Phrase, doubt: Doubt) -> bool:
    start, end, key = phrase
    if sentence.precedes(end, _NAMESAKES):
        return False
    if has_han(key):
        if start and _CHINESE_WORDS.fullmatch(sentence.folded, start - 1, start + 1):
            return False
        cued = sentence.follows(start, f"{_CHINESE_CUE}|{PLACE}")
        return doubt == Doubt.NONE or cued or sentence.stands_alone(start, end)
    if doubt == Doubt.NONE:
        return True

    # The first word has a capital anyway, but "Long Beach" shows itself by its second.
    last_word = sentence.text.rfind(" ", start, end) + 1
    if last_word and sentence.is_capitalised(last_word):
        return True
    capital = sentence.is_capitalised(start)
    cued = sentence.follows(start, rf"(?:{CUE}){'(?: the)?' if len(key) == 2 or last_word else ''}")
    if cued and capital:
        return True
    closed = sentence.ends_phrase(end)
    if last_word and (sentence.stands_alone(start, end) or (cued and closed)):
        return True
    if doubt == Doubt.OBSCURE or not closed:
        return False
    if cued:
        return key not in _STATES
    if sentence.follows(start, f"{PLACE} ?(?:,|and|or)?") or (
        sentence.precedes(end, f"(?:,|and|or)? ?{PLACE}")
        and sentence.follows(start, f"{CUE}|{DATE}|^")
    ):
        return True
    if sentence.stands_alone(start, end):  # "Turkey" and "turkey 2019", but not "turkey"
        return sentence.text[start].isupper() or bool(re.search(r"\d{4}", sentence.text))
    return capital and not sentence.follows(start, DETERMINER)


def _narrowed(named: list[tuple[KnownPlace, ...]]) -> list[KnownPlace]:
    """Read `Paris, Texas` as one place, and `Paris and Rome` as either of two."""
    kept = dict(enumerate(named))
    for at, places in enumerate(named):
        for other, areas in enumerate(named):
            ids = {area.id for area in areas}
            inner = tuple(place for place in places if place.within & ids)
            if inner and other != at and at in kept and set(areas) != set(places):
                kept[at] = inner
                kept.pop(other, None)
    return list(dict.fromkeys(place for places in kept.values() for place in places))
