"""One phrase about time, before it is combined with the sentence's others."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date

from cookbook.photos.search.parsing.periods import Days, Yearly
from cookbook.photos.search.parsing.sentence import END, START, Sentence


@dataclass(frozen=True)
class Meaning:
    """Fixed days, or a year, or something yearly, which may have its year or be the last one."""

    days: tuple[Days, ...] = ()
    year: int | None = None
    yearly: Yearly | None = None
    relative: str | None = None  # "this", "last" or "before last"
    counts_by_next_year: bool = False  # "winter 2024" may also be the one that ended in 2024
    doubtful: bool = False  # content, unless its neighbours show that it is a date


@dataclass
class Mention:
    start: int
    end: int
    meaning: Meaning


@dataclass(frozen=True)
class Reading:
    """What a rule may know."""

    sentence: Sentence
    today: date
    personal: Mapping[str, tuple[int, int]]
    notes: list[str]


RuleHandler = Callable[[re.Match[str], Reading], Meaning | None]


class Rules(list[tuple[str, RuleHandler]]):
    """Patterns in the order that they are tried. An earlier one keeps what it matched."""

    def __init__(self, *, whole_words: bool, needs: str) -> None:
        self._edges = (START, END) if whole_words else (r"(?<!\d)", "")
        self._needs = needs  # a short pattern that every text with a match holds

    def for_text(self, text: str) -> list[tuple[str, RuleHandler]]:
        """Skip rules that cannot match: compiling them takes longer than a search."""
        return self if re.search(self._needs, text) else []

    def add(self, pattern: str) -> Callable[[RuleHandler], RuleHandler]:
        def register(handler: RuleHandler) -> RuleHandler:
            self.append((f"(?:{pattern})".join(self._edges), handler))
            return handler

        return register


def on(*days: Days) -> Meaning:
    return Meaning(days=days)


def personal_day(name: str, reading: Reading) -> tuple[int, int] | None:
    """Return the saved day, or None after noting how to save it."""
    if name not in reading.personal:
        flag = "Pass --birthday MM-DD, or save" if name == "birthday" else "Save"
        reading.notes.append(
            f"Your {name} is not known, so it was read as content. "
            f"{flag} it with: cookbook remember {name} MM-DD"
        )
    return reading.personal.get(name)
