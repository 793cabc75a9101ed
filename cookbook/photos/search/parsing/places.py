"""Finding the library's places in a sentence, and leaving `a nice turkey sandwich` alone."""

import re
from collections.abc import Callable, Iterable

from cookbook.core.text import has_han, name_key
from cookbook.photos.library.facts import KnownPlace
from cookbook.photos.places.gazetteer import Doubt
from cookbook.photos.search.parsing.negation import take_negations
from cookbook.photos.search.parsing.sentence import (
    DATE,
    DETERMINER,
    PLACE,
    Phrase,
    Sentence,
    phrases,
)

PlaceFinder = Callable[[Iterable[str]], dict[str, dict[KnownPlace, Doubt]]]

CUE = (
    r"in|near|around|from|outside(?: of)?|but not|except|"
    r"visiting|(?:trip|visit|flight|went|drive|holiday) to"
)
_CHINESE_CUE = "[在去到于]|除了|不是"
_AREAS = r" (?:coast|riviera|peninsula|province|region)\b"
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


def take_places(sentence: Sentence, find: PlaceFinder) -> tuple[list[KnownPlace], list[KnownPlace]]:
    """Return the places that are wanted, and those that are not."""
    candidates = phrases(sentence)
    known = find({phrase.key for phrase in candidates})
    candidates = [phrase for phrase in candidates if phrase.key in known]
    named: dict[Phrase, tuple[KnownPlace, ...]] = {}
    for _ in range(2):  # a sure name vouches for a doubtful neighbour: "nice, france"
        for phrase in candidates:
            if not sentence.is_free(phrase.start, phrase.end):
                continue
            doubts, area = known[phrase.key], re.match(_AREAS, sentence.folded[phrase.end :])
            if area and phrase.key != "nice":
                phrase = phrase._replace(end=phrase.end + area.end())
                doubts = {p: Doubt.NONE if d == Doubt.WORD else d for p, d in doubts.items()}
            if places := [place for place in doubts if _is_meant(sentence, phrase, doubts[place])]:
                named[phrase] = _by_own_name(places, phrase.key)
                sentence.take(phrase.start, phrase.end, PLACE)
    negated = take_negations(sentence, (phrase[:2] for phrase in named), PLACE)
    sides = [[p for p in sorted(named) if (p.start in negated) == no] for no in (False, True)]
    wanted, unwanted = (
        _narrowed(list(dict.fromkeys(map(named.__getitem__, side)))) for side in sides
    )
    sentence.wanted[PLACE] += [p.key for p in sides[0] if not set(named[p]).isdisjoint(wanted)]
    return wanted, unwanted


def _by_own_name(places: list[KnownPlace], key: str) -> tuple[KnownPlace, ...]:
    """A town's own name beats another town's alias."""
    own = [place for place in places if place.kind == "town" and name_key(place.name) == key]
    return tuple(place for place in places if not own or place in own or place.kind != "town")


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
