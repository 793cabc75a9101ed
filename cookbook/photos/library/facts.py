"""Looking photos up by date, place and people, and the names that a library knows."""

import json
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from cookbook.photos.library.database import Database
from cookbook.photos.places.gazetteer import Doubt

MonthDay = tuple[int, int]


class KnownPlace(NamedTuple):
    id: int
    kind: str
    name: str
    within: frozenset[int]  # the areas around it


def first_year(database: Database) -> int | None:
    earliest = database.value("SELECT min(taken_at) FROM files")
    return int(earliest[:4]) if earliest else None


def people_named(database: Database) -> list[str]:
    return [name for (name,) in database.rows("SELECT DISTINCT name FROM faces")]


def places_called(database: Database, keys: Iterable[str]) -> dict[str, dict[KnownPlace, Doubt]]:
    """Return the library's places for each `name_key` that names any."""
    query = """SELECT place_names.key, doubt, place.id, place.kind, place.name,
            place.parent, above.parent, higher.parent
        FROM json_each(?) JOIN place_names ON place_names.key = value
        JOIN places place ON place.id = place_id
        LEFT JOIN places above ON above.id = place.parent
        LEFT JOIN places higher ON higher.id = above.parent"""
    found: dict[str, dict[KnownPlace, Doubt]] = {}
    for key, doubt, id_, kind, name, *within in database.rows(query, json.dumps(list(keys))):
        place = KnownPlace(id_, kind, name, frozenset(filter(None, within)))
        found.setdefault(key, {})[place] = Doubt(doubt)
    return found


def taken_between(database: Database, first: date, last: date) -> list[tuple[int, str, str]]:
    """Return photo ids, each with its date and that date's source."""
    # A copy's mtime says nothing where another copy knows better.
    query = """SELECT photo_id, taken_at, taken_at_source FROM files
        WHERE taken_at BETWEEN ? AND ? AND NOT missing AND (
            taken_at_source != 'mtime' OR NOT EXISTS (
                SELECT 1 FROM files copy WHERE copy.photo_id = files.photo_id
                AND copy.taken_at_source != 'mtime' AND NOT copy.missing
            )
        )"""
    return database.rows(query, first.isoformat(), f"{last.isoformat()}T23:59:59")


def taken_in(database: Database, place: KnownPlace) -> list[tuple[int, float]]:
    """Return photo ids, each with its closeness to the place."""
    query = """SELECT photo_id, closeness FROM place_spots JOIN files USING (spot)
        WHERE place_id = ? AND NOT missing"""
    return database.rows(query, place.id)


def showing(database: Database, name: str) -> list[int]:
    query = "SELECT photo_id FROM faces JOIN files USING (path) WHERE name = ? AND NOT missing"
    return [photo_id for (photo_id,) in database.rows(query, name)]


def personal_days(database: Database) -> dict[str, MonthDay]:
    rows = database.rows("SELECT * FROM personal_days ORDER BY name")
    return {name: (month, day) for name, month, day in rows}


def put_personal_day(database: Database, name: str, day: MonthDay | None) -> None:
    """Save a yearly date, or with None forget it."""
    with database.transaction(write=True) as db:
        db.execute("DELETE FROM personal_days WHERE name = ?", [name])
        if day:
            db.execute("INSERT INTO personal_days VALUES (?, ?, ?)", (name, *day))
