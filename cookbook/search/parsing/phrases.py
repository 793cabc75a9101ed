"""Every run of a few words in a sentence that could be a name."""

import re
from typing import NamedTuple

from cookbook.core.names import UNIT
from cookbook.search.parsing.sentence import Sentence

_MOST_UNITS = 10  # words, or Chinese characters
_INSIDE_A_NAME = re.compile(r"[-'·.]? ?")


class Phrase(NamedTuple):
    start: int
    end: int
    key: str  # as `name_key` would spell it


def phrases(sentence: Sentence) -> list[Phrase]:
    """The longest first, so that `New York` is tried before `York`."""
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
