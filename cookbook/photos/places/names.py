"""Which of a place's names people would type, and how easily each is mistaken for a word."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import opencc
from spylls.hunspell import Dictionary

from cookbook.core.text import HAN, name_key
from cookbook.photos.places.gazetteer import Doubt, pack_names

_CITY, _WELL_KNOWN, _FAMOUS = 15_000, 50_000, 1_000_000
_CHINESE = re.compile(f"[{HAN}]{{2,}}")
_KIND_IN_CHINESE = re.compile("(?<=..)(特别行政区|自治区|自治州|[市省州府县区镇町])$")
_LATIN_KEY = re.compile("[a-z ]+")
# Even a famous place of such a name is as likely to be meant as the word.
_EVERYDAY = {
    *("turkey", "china", "guinea", "jersey", "chad", "jordan", "chile", "reunion", "us"),
    *("phoenix", "la", "朝阳", "日照", "白银", "来宾", "东方", "开封", "大同", "长寿", "平凉"),
}
# In the dictionary for a lacquer or a weave, and never meant so.
_SELDOM_WORDS = {"japan", "wales", "morocco", "panama"}


class Namer:
    def __init__(self) -> None:
        # Its everyday words are in lower case, and its proper names are not found so.
        self._is_word = cache(Dictionary.from_files("en_US").lookup)
        self._scripts = [opencc.OpenCC(direction).convert for direction in ("t2s", "s2t")]

    def of_area(self, kind: str, names: Iterable[str]) -> str:
        doubts = {}
        for key in self._keys(names):
            if kind == "region" and self._is_everyday(key):  # Central, North West, New Mexico
                doubts[key] = Doubt.WORD if " " in key else Doubt.OBSCURE
            else:
                doubts[key] = Doubt.WORD if key.replace(" ", "") in _EVERYDAY else Doubt.NONE
        return pack_names(doubts)

    def of_town(self, names: list[str], alternates: list[str], population: int) -> str:
        # GeoNames mixes airport codes and lower-case transliterations into the other names.
        others = [
            name
            for name in alternates
            if _CHINESE.fullmatch(name)
            or (population >= _CITY and len(name) > 3 and name[0].isupper() and not name.isupper())
        ]
        keys = [key for key in self._keys(others) if _LATIN_KEY.fullmatch(key) or _is_chinese(key)]
        # A town is less known by its other names, except in Chinese, where it has no own.
        doubts = {
            key: self._doubt(key, population // (1 if _is_chinese(key) else 10)) for key in keys
        }
        return pack_names(doubts | {key: self._doubt(key, population) for key in self._keys(names)})

    def _doubt(self, key: str, population: int) -> Doubt:
        if key.replace(" ", "") in _EVERYDAY:
            return Doubt.WORD
        if _is_chinese(key):  # any two characters may be a word, or the ends of two words
            short = len(key.split()) == 2
            return Doubt.WORD if short and population < 2 * _WELL_KNOWN else Doubt.NONE
        if population >= _FAMOUS and (len(key) > 3 or not self._is_everyday(key)):
            return Doubt.NONE
        if self._is_everyday(key) or len(key) <= 3:
            return Doubt.WORD if population >= _WELL_KNOWN else Doubt.OBSCURE
        # A village may be called anything that the dictionary lacks: Santa, Labrador, Frisbee.
        return Doubt.NONE if population >= _CITY or len(key) > 6 else Doubt.WORD

    def _is_everyday(self, key: str) -> bool:
        return key.isascii() and key not in _SELDOM_WORDS and all(map(self._is_word, key.split()))

    def _keys(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if _CHINESE.fullmatch(name):
                simplified = self._scripts[0](name)
                for form in (simplified, _KIND_IN_CHINESE.sub("", simplified)):
                    yield from map(name_key, (name, form, self._scripts[1](form)))
            elif len(key := name_key(name).removeprefix("the ")) > 1:
                yield key
                yield re.sub(r"^saint ", "st ", key)


def _is_chinese(key: str) -> bool:
    return bool(_CHINESE.fullmatch(key.replace(" ", "")))
