"""A sentence from which phrases are taken, one after another, until only its content is left."""

import re
import string
import unicodedata
from typing import NamedTuple

from cookbook.core.text import HAN, UNIT, fold

# What stands in the place of a taken phrase, so that later rules see what kind was there.
DATE, PLACE, PERSON, QUOTED, FILTER = "\x01", "\x02", "\x03", "\x04", "\x05"
TAKEN = f"[{DATE}{PLACE}{PERSON}{FILTER}]"

START, END = rf"(?<![^\W{HAN}])", rf"(?![^\W{HAN}])"  # \b, for text that mixes scripts
DETERMINER = r"(?:an?|the|this|that|these|those|some|his|her|their|its|my|our|your|very|one|two)"
_LINKS = (
    "in|on|at|near|around|from|with|and|or|during|of|to|for|since|before|after|last|this|"
    r"but|nor|not|except|without|videos?|screenshots?|"
    r"by(?! \d)|when|while|where|photos?|pictures?|pics?|trip|holidays?|vacation"
)
_CONTEXT = 60  # characters that a rule may look at on each side

_ENGLISH_LEAD = (
    "taken|shot|photographed|back|in|on|at|near|around|from|with|and|or|during|of|to|for|the|"
    "between|outside|over|&|featuring|but|rated|either"
)
_LEAD_IN = re.compile(
    rf"(?:(?:{START}(?:{_ENGLISH_LEAD}){END}|拍摄于|摄于|拍于|或者?|还有|以及|(?<![现正自实])在"
    rf"|(?<![暖柔温平])和|(?<![过回])去|[跟与、,])\s*)+$"
)
_LEAD_OUT = re.compile(
    r"(?:'s\b|\s*(?:那一?天|当天|那年|那次|期间|的时候|时候|附近|周边|一起|拍摄的|拍的|的))*"
)
_LEFT_DANGLING = re.compile(rf"^(?:(?:{_ENGLISH_LEAD}|is|are|was|were)\b[\s,]*)+|^[在和跟]")
_ASKING = re.compile(
    r"^(?:(?:show|find|give)\s+(?:me\s+)?)?(?:(?:all|any|my|our|the|some)\s+)*"
    r"(?:(?:photo(?:graph)?|picture|pic|image|shot)s?\b(?:\s+taken)?|everything\b)"
    r"|^(?:(?:my|our|a|the)\s+)?(?:trip|holidays?|vacation|visit|me|us)$"
    r"|(?:所有的?|我的)?(?:拍摄?的|的)?(?:照片|相片|图片)$|^(?:我们?|我?合影|旅行|旅游|玩)$"
)
_PUNCTUATION = " ,.;:!?、。-()"
_MOST_UNITS = 10  # words, or Chinese characters
_INSIDE_A_NAME = re.compile(r"[-'·.]? ?")


class Sentence:
    def __init__(self, text: str) -> None:
        self._typed = text
        visible = re.sub(r"[\x00-\x1f\s]+", " ", unicodedata.normalize("NFKC", text))
        self.text = visible.strip()
        self._marks = list(fold(self.text))
        self._folded: str | None = None
        self.wanted: dict[str, list[str]] = {DATE: [], PLACE: []}  # their phrases, as typed
        # Title Case and CAPITALS say nothing about which words are names.
        words = re.findall(r"[A-Za-z]+", self.text)
        self._case_tells = not any(word.isupper() and len(word) > 3 for word in words) and any(
            word.islower() and not re.fullmatch(rf"{DETERMINER}", word) for word in words
        )
        for quote in re.finditer(r'"[^"]+"|「[^」]+」', self.folded):
            self.take(*quote.span(), QUOTED)

    @property
    def folded(self) -> str:
        """Lower case without accents, with a mark over each phrase that is taken."""
        if self._folded is None:
            self._folded = "".join(self._marks)
        return self._folded

    def take(self, start: int, end: int, mark: str) -> None:
        self._marks[start:end] = mark * (end - start)
        self._folded = None

    def is_free(self, start: int, end: int) -> bool:
        return min(self._marks[start:end]) >= " "

    def follows(self, start: int, pattern: str) -> bool:
        """Look for `pattern` just before a position."""
        before = "".join(self._marks[max(start - _CONTEXT, 0) : start])
        return re.search(rf"(?:{START}|(?=[^a-z]))(?:{pattern})\s*$", before) is not None

    def precedes(self, end: int, pattern: str) -> bool:
        after = "".join(self._marks[end : end + _CONTEXT])
        return re.match(rf"\s*(?:{pattern})(?:{END}|(?<![a-z]))", after) is not None

    def ends_phrase(self, end: int) -> bool:
        """Return whether no noun follows, as one does in `in nice weather`."""
        return self.precedes(end, rf"$|[,.;:!?)&、。]|{TAKEN}|[{HAN}]|{_LINKS}")

    def is_capitalised(self, start: int) -> bool:
        """Return whether a word is capitalised where only a name would be."""
        return self._case_tells and start > 0 and self.text[start].isupper()

    def stands_alone(self, start: int, end: int) -> bool:
        """Nothing else is left but words such as `photos from`."""
        if start > 2 * _CONTEXT or len(self.text) - end > 2 * _CONTEXT:
            return False
        return not self._without(f"{self.folded[:start]}{DATE * (end - start)}{self.folded[end:]}")

    def content(self) -> str:
        """Return what the text tower sees. If nothing was taken out, it stays as typed."""
        return self._without(self.folded) if re.search(TAKEN, self.folded) else self._typed

    def _without(self, marked: str) -> str:
        pieces, at = [], 0
        for phrase in re.finditer(f"{TAKEN}+", marked):
            lead_in = _LEAD_IN.search(marked, max(at, phrase.start() - _CONTEXT), phrase.start())
            pieces.append(self.text[at : (lead_in or phrase).start()].strip())
            lead_out = _LEAD_OUT.match(marked, phrase.end())
            at = (lead_out or phrase).end()
        rest = " ".join(filter(None, [*pieces, self.text[at:].strip()]))
        rest = re.sub(rf"(?<=[{HAN}]) (?=[{HAN}])| (?=,)", "", rest).lstrip(_PUNCTUATION)
        opened_by_a_phrase = not pieces[0] or _ASKING.search(fold(pieces[0]))
        for filler in (_ASKING, _LEFT_DANGLING) if opened_by_a_phrase else (_ASKING,):
            if found := filler.search(fold(rest).rstrip(_PUNCTUATION)):
                rest = (rest[: found.start()] + rest[found.end() :]).lstrip(_PUNCTUATION)
        return rest.rstrip(" ,、") if rest.strip(_PUNCTUATION + string.punctuation) else ""


class Phrase(NamedTuple):
    start: int
    end: int
    key: str  # as `name_key` would spell it


def phrases(sentence: Sentence) -> list[Phrase]:
    """List runs of words, longest first, so that `New York` is tried before `York`."""
    text = sentence.folded
    units, found = list(UNIT.finditer(text)), []
    for at, first in enumerate(units):
        key, end = "", first.start()
        for unit in units[at : at + _MOST_UNITS]:
            if not _INSIDE_A_NAME.fullmatch(text, end, unit.start()):
                break
            key, end = f"{key} {unit[0]}".lstrip(), unit.end()
            found.append(Phrase(first.start(), end, key))
    return sorted(found, key=lambda phrase: (phrase.start - phrase.end, phrase.start))
