"""Finding the names of the library's people in a sentence."""

import re
from collections.abc import Iterable
from enum import IntEnum

from cookbook.core.text import has_han, name_key
from cookbook.photos.search.parsing.english import MONTHS
from cookbook.photos.search.parsing.negation import take_negations
from cookbook.photos.search.parsing.places import CUE as PLACE_CUE
from cookbook.photos.search.parsing.sentence import (
    DETERMINER,
    PERSON,
    TAKEN,
    Phrase,
    Sentence,
    phrases,
)

# Given names that a photo might show, or that are verbs.
_EVERYDAY = set(
    """amber angel art ash aspen autumn baby basil bear belle berry bill birch bob brook buck buddy
    candy carol cat chase cherry chip clay cliff cookie coral crystal daisy dale dawn dean dog don
    drew duke earl ember eve faith fern flora forest frank gene ginger glen grace grant guy harry
    hazel heath heather holly honey hope hunter iris ivy jack jade jasmine jay jean jet joy kit
    lance lark laurel lily mark mason max may me meadow miles misty nick ocean olive page pat pearl
    penny pepper poppy rain ray reed rich river rob robin rock rocky rod rose rosemary ruby rusty
    sage sandy shadow sky snow spring stone storm sue summer sunny teddy tiger victor violet wade
    will willow winter wren""".split()  # noqa: SIM905
)

Group = tuple[str, ...]  # everyone whom one name in the sentence may mean


class _Part(IntEnum):
    WHOLE = 0
    GIVEN = 1
    FAMILY = 2


def take_people(
    sentence: Sentence, names: Iterable[str], spared: list[range]
) -> tuple[list[Group], list[Group]]:
    """Return the groups that are wanted, and those that are not. "Or" joins two into one."""
    known = _spellings(names)
    groups: dict[tuple[int, int], Group] = {}
    for phrase in phrases(sentence) if known else ():
        if any(phrase.start in span for span in spared):
            continue
        if phrase.key in known and sentence.is_free(phrase.start, phrase.end):
            parts = known[phrase.key]
            if meant := [name for name in parts if _is_meant(sentence, phrase, parts[name])]:
                groups[phrase.start, phrase.end] = tuple(meant)
                sentence.take(phrase.start, phrase.end, PERSON)
    negated = take_negations(sentence, groups, PERSON)
    wanted: list[Group] = []
    later, is_either = None, False
    for span in sorted((span for span in groups if span[0] not in negated), reverse=True):
        gap = sentence.folded[span[1] : later].strip() if later else ""
        is_either = bool(re.fullmatch(",? ?or(?: with)?|或者?|/", gap)) or (
            is_either and gap in (",", "、")
        )
        wanted.append(tuple(dict.fromkeys((*groups[span], *(wanted.pop() if is_either else ())))))
        later = span[0]
    return list(dict.fromkeys(wanted[::-1])), [groups[s] for s in sorted(groups) if s[0] in negated]


def _spellings(names: Iterable[str]) -> dict[str, dict[str, _Part]]:
    known: dict[str, dict[str, _Part]] = {}
    for name in sorted(names):
        family, comma, given = name.partition(",")
        words = (f"{given} {family}" if comma else name).split()
        keys = {name_key(words[-1]): _Part.FAMILY, name_key(words[0]): _Part.GIVEN} if words else {}
        if has_han(name) and len(name) == 3:  # 王小明 is called 小明
            keys[name_key(name[1:])] = _Part.GIVEN
        keys |= dict.fromkeys((name_key(name), name_key(" ".join(words))), _Part.WHOLE)
        for key, part in keys.items():
            if len(key) > 1 or (key and part == _Part.WHOLE):
                known.setdefault(key, {})[name] = part
    return known


def _is_meant(sentence: Sentence, phrase: Phrase, part: _Part) -> bool:
    start, end, key = phrase
    if has_han(key):
        return len(key) > 1 or sentence.stands_alone(start, end)
    if part == _Part.WHOLE and " " in key:
        return True
    # "a rose", "in Florence", "in June" and "May 2024" name nobody.
    if sentence.follows(start, "an?|the|in|during|since|last|this|until"):
        return False
    if key in MONTHS and (
        sentence.precedes(end, r"\d+\w*|(?:of )?(?:last|this) year|of \d+")
        or sentence.follows(start, rf"\d\w*(?: of)?|mid-?|early|late|{PLACE_CUE}")
    ):
        return False
    if part != _Part.FAMILY and key not in _EVERYDAY:
        return True
    if sentence.follows(start, DETERMINER):
        return False
    if sentence.is_capitalised(start):
        return True
    if part == _Part.FAMILY:  # Brown, Baker, Wood
        return sentence.text[start].isupper() and sentence.stands_alone(start, end)
    opens = sentence.follows(
        start, rf"^|with|without|and|or|nor|not|except|[,&]|{TAKEN}|(?:photo|picture)s? of"
    )
    return opens and (sentence.ends_phrase(end) or sentence.precedes(end, r"'s|is|[a-z]+ing"))
