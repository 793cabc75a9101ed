"""A sentence as it was read: its conditions, and the content that is left."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from cookbook.core.errors import InputError
from cookbook.inputs.tokens import MAX_CHARACTERS
from cookbook.photos.library import facts
from cookbook.photos.library.database import Database
from cookbook.photos.search.parsing.dates import saved_day_spans, take_dates
from cookbook.photos.search.parsing.filters import Filter, take_filters
from cookbook.photos.search.parsing.mentions import Reading
from cookbook.photos.search.parsing.negation import split_content, take_negations
from cookbook.photos.search.parsing.people import Group, take_people
from cookbook.photos.search.parsing.periods import Days
from cookbook.photos.search.parsing.places import take_places
from cookbook.photos.search.parsing.sentence import DATE, FILTER, PLACE, Sentence

_LONGEST_READ = 5000  # characters; a longer text is a document, and all content
_RANGES_SHOWN = 3


@dataclass(frozen=True)
class Conditions:
    dates: tuple[Days, ...] = ()
    places: tuple[facts.KnownPlace, ...] = ()
    people: tuple[Group, ...] = ()
    filters: tuple[Filter, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.dates or self.places or self.people or self.filters)

    def as_json(self) -> dict[str, Any]:
        filters = {"filters": [each.said for each in self.filters]} if self.filters else {}
        return {
            "dates": [[day.isoformat() for day in days] for days in self.dates],
            "places": list(dict.fromkeys(place.name for place in self.places)),
            "people": list(dict.fromkeys(name for group in self.people for name in group)),
            **filters,
        }

    def described(self, joint: str = " and ") -> dict[str, str]:
        ranges = [" to ".join(dict.fromkeys(map(str, days))) for days in self.dates]
        if len(ranges) > _RANGES_SHOWN:
            ranges = [f"{ranges[-1]} and {len(ranges) - 1} earlier ranges"]
        return {
            "dates": " or ".join(ranges),
            "places": " or ".join(self.as_json()["places"]),
            "people": joint.join(" or ".join(group) for group in self.people),
            "filters": joint.join(each.said for each in self.filters),
        }


class Part(NamedTuple):
    """One thing that a sentence was read to ask for.

    Attributes:
        kind: `content`, `dates`, `places`, `people`, `filters` or `not`.
        text: It in words.
        key: For the `without` of `Library.search`.
    """

    kind: str
    text: str

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.text}" if self.kind in ("people", "filters") else self.kind


@dataclass(frozen=True)
class Query:
    text: str  # what the text tower sees
    wanted: Conditions = field(default_factory=Conditions)
    excluded: Conditions = field(default_factory=Conditions)
    avoided: str = ""  # content that is pushed down
    notes: tuple[str, ...] = ()  # what the user should know about this reading
    typed: str = ""
    # The words behind the conditions, by signal. A folder of that name may stand for them.
    phrases: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def has_conditions(self) -> bool:
        return bool(self.wanted or self.excluded or self.avoided)

    def as_json(self) -> dict[str, Any]:
        unwanted = {"not": {"text": self.avoided, **self.excluded.as_json()}}
        has_any = self.excluded or self.avoided
        return {"text": self.text, **self.wanted.as_json(), **(unwanted if has_any else {})}

    def described(self) -> dict[str, str]:
        """Return the parts that the sentence had, in words."""
        unwanted = _listed([self.avoided, *self.excluded.described(" or ").values()])
        parts = {"content": self.text, **self.wanted.described(), "not": unwanted}
        return {kind: said for kind, said in parts.items() if said}

    def parts(self) -> list[Part]:
        """Return the same, with each person and each filter apart."""
        apart = {
            "people": [" or ".join(group) for group in self.wanted.people],
            "filters": [each.said for each in self.wanted.filters],
        }
        described = self.described().items()
        return [Part(kind, text) for kind, said in described for text in apart.get(kind, [said])]

    def without(self, keys: Collection[str]) -> "Query":
        if not any(part.key in keys for part in self.parts()):
            return self
        had = self.wanted
        wanted = Conditions(
            () if "dates" in keys else had.dates,
            () if "places" in keys else had.places,
            tuple(g for g in had.people if Part("people", " or ".join(g)).key not in keys),
            tuple(f for f in had.filters if Part("filters", f.said).key not in keys),
        )
        kept = {"time": wanted.dates, "location": wanted.places}
        phrases = {signal: said for signal, said in self.phrases.items() if kept[signal]}
        text = "" if "content" in keys else self.text
        query = replace(self, text=text, wanted=wanted, notes=(), typed="", phrases=phrases)
        return replace(query, excluded=Conditions(), avoided="") if "not" in keys else query


def read_query(
    text: str,
    library: Database,
    today: date,
    personal: Mapping[str, facts.MonthDay],
    recognised: Iterable[str] = (),
) -> Query:
    """Parse a sentence. `personal` days override those that the library has saved."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A query may have {MAX_CHARACTERS:,} characters.", "Shorten this one.")
    if len(text) > _LONGEST_READ:
        return Query(text)
    sentence = Sentence(text)
    reading = Reading(sentence, today, {**facts.personal_days(library), **personal}, [])
    spans = take_filters(sentence, partial(facts.cameras_named, library))
    negated = take_negations(sentence, spans, FILTER)
    filters = [[spans[s] for s in spans if (s[0] in negated) == no] for no in (False, True)]
    # People go first, for "June Carter" is no month. But "Alice's birthday" may be a saved day.
    names = {*facts.people_named(library), *recognised}
    people = take_people(sentence, names, saved_day_spans(reading))
    dates = take_dates(reading, facts.first_year(library) or today.year)
    places = take_places(sentence, partial(facts.places_called, library))
    wanted, excluded = (
        Conditions((*dates[side],), (*places[side],), (*people[side],), (*filters[side],))
        for side in (0, 1)
    )
    content, avoided = split_content(sentence.content())
    if avoided:
        reading.notes.append(
            f"Photos that look like '{avoided}' are pushed down. That is approximate: some stay."
        )
    phrases = {"time": sentence.wanted[DATE], "location": sentence.wanted[PLACE]}
    notes = tuple(dict.fromkeys(reading.notes))
    return Query(content, wanted, excluded, avoided, notes, text, phrases)


def _listed(parts: Iterable[str]) -> str:
    return ", ".join(filter(None, parts))
