"""Which photos meet a query's dates, places and people, and by what."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cookbook.library import facts
from cookbook.library.database import Database
from cookbook.search.parsing.query import Query
from cookbook.search.ranking import CONDITIONS, Values

# Copying and downloading set a file's mtime, so such a date counts for less.
_TRUST_IN_MTIME = 0.5


@dataclass
class Match:
    """One photo's signals from 0 to 1, with the facts behind them."""

    time: float = 0.0
    location: float = 0.0
    people: float = 0.0
    taken_at: str | None = None
    place: facts.KnownPlace | None = None
    names: list[str] = field(default_factory=list)


def find_matches(library: Database, query: Query) -> dict[int, Match]:
    """By photo id. Photos that meet nothing are left out."""
    matches: dict[int, Match] = {}
    for days in query.dates:
        for photo_id, taken_at, source in facts.taken_between(library, *days):
            match = matches.setdefault(photo_id, Match())
            match.time, match.taken_at = _TRUST_IN_MTIME if source == "mtime" else 1.0, taken_at
    for place in sorted(query.places, key=lambda place: place.kind != "town"):
        for photo_id, closeness in facts.taken_in(library, place):
            match = matches.setdefault(photo_id, Match())
            if closeness > match.location:
                match.location, match.place = closeness, place
    for group in query.people:
        shown = {photo_id: name for name in group for photo_id in facts.showing(library, name)}
        for photo_id, name in shown.items():
            match = matches.setdefault(photo_id, Match())
            match.names.append(name)
            match.people = len(match.names) / len(query.people)
    return matches


def condition_signals(matches: dict[int, Match], photo_ids: NDArray[np.int64]) -> dict[str, Values]:
    nothing = Match()
    rows = [matches.get(photo_id, nothing) for photo_id in photo_ids.tolist()]
    return {name: np.array([getattr(row, name) for row in rows], float) for name in CONDITIONS}
