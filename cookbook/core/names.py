"""Comparing names as people type them: without case, accents or punctuation."""

import re
import unicodedata
from functools import lru_cache

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff"
# A word of an alphabet, or one Chinese character: Chinese has no spaces to find words by.
UNIT = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")

_PLAIN = dict(zip("øłđðħı\u2018\u2019\u201c\u201d\u2013\u2014", "olddhi''\"\"--", strict=True))


def fold(text: str) -> str:
    """Lower case without accents, and of the same length, so that positions carry over."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


def name_key(name: str) -> str:
    """`Saint-Étienne` as `saint etienne`. Libraries store these, so the spelling must stay."""
    return " ".join(UNIT.findall(fold(unicodedata.normalize("NFKC", name))))


def has_han(text: str) -> bool:
    return re.search(f"[{HAN}]", text) is not None


@lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFD", character.lower())
    if not all(map(unicodedata.combining, parts[1:])):  # Hangul comes apart into letters
        return character
    return _PLAIN.get(parts[0], parts[0])
