"""A sentence as it was read: its dates, places and people, and the content that is left."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from cookbook.core.errors import InputError
from cookbook.inputs.tokens import MAX_CHARACTERS
from cookbook.photos.library import facts
from cookbook.photos.library.database import Database
from cookbook.photos.search.parsing.dates import saved_day_spans, take_dates
from cookbook.photos.search.parsing.mentions import Reading
from cookbook.photos.search.parsing.people import Group, take_people
from cookbook.photos.search.parsing.periods import Days
from cookbook.photos.search.parsing.places import take_places
from cookbook.photos.search.parsing.sentence import TAKEN, Sentence

_LONGEST_READ = 5000  # characters; a longer text is a document, and all content
_RANGES_SHOWN = 3
_NEGATION = re.compile(
    rf"(?:\b(?:not|without|except)\b(?: [a-z]+){{0,2}} |不在|不是|没有|除了){TAKEN}"
)


@dataclass(frozen=True)
class Query:
    text: str  # what the text tower sees
    dates: tuple[Days, ...] = ()
    places: tuple[facts.KnownPlace, ...] = ()
    people: tuple[Group, ...] = ()
    notes: tuple[str, ...] = ()  # what the user should know about this reading

    @property
    def has_conditions(self) -> bool:
        return bool(self.dates or self.places or self.people)

    def as_json(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "dates": [[day.isoformat() for day in days] for days in self.dates],
            "places": list(dict.fromkeys(place.name for place in self.places)),
            "people": list(dict.fromkeys(name for group in self.people for name in group)),
        }

    def described(self) -> dict[str, str]:
        """Return the parts that the sentence had, in words."""
        ranges = [" to ".join(dict.fromkeys(map(str, days))) for days in self.dates]
        if len(ranges) > _RANGES_SHOWN:
            ranges = [f"{ranges[-1]} and {len(ranges) - 1} earlier ranges"]
        parts = {
            "content": self.text,
            "dates": " or ".join(ranges),
            "places": " or ".join(self.as_json()["places"]),
            "people": " and ".join(" or ".join(group) for group in self.people),
        }
        return {kind: said for kind, said in parts.items() if said}


def read_query(
    text: str, library: Database, today: date, personal: Mapping[str, facts.MonthDay]
) -> Query:
    """Parse a sentence. `personal` days override those that the library has saved."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A query may have {MAX_CHARACTERS:,} characters.", "Shorten this one.")
    if len(text) > _LONGEST_READ:
        return Query(text)
    sentence = Sentence(text)
    reading = Reading(sentence, today, {**facts.personal_days(library), **personal}, [])
    # People go first, for "June Carter" is no month. But "Alice's birthday" may be a saved day.
    people = take_people(sentence, facts.people_named(library), saved_day_spans(reading))
    dates = take_dates(reading, facts.first_year(library) or today.year)
    places = take_places(sentence, partial(facts.places_called, library))
    if _NEGATION.search(sentence.folded):
        reading.notes.append('"Not" is not understood: that date, place or name was searched for.')
    notes = tuple(dict.fromkeys(reading.notes))
    return Query(sentence.content(), tuple(dates), tuple(places), tuple(people), notes)
