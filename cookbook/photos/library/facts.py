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
    with database.transaction() as db:
        (earliest,) = db.execute("SELECT min(taken_at) FROM files").fetchone()
    return int(earliest[:4]) if earliest else None


def people_named(database: Database) -> list[str]:
    with database.transaction() as db:
        return [name for (name,) in db.execute("SELECT DISTINCT name FROM faces")]


def places_called(database: Database, keys: Iterable[str]) -> dict[str, dict[KnownPlace, Doubt]]:
    """For each `name_key` that is a name of the library's places, those places."""
    found: dict[str, dict[KnownPlace, Doubt]] = {}
    with database.transaction() as db:
        rows = db.execute(
            """SELECT place_names.key, doubt, place.id, place.kind, place.name,
                place.parent, above.parent, higher.parent
            FROM json_each(?) JOIN place_names ON place_names.key = value
            JOIN places place ON place.id = place_id
            LEFT JOIN places above ON above.id = place.parent
            LEFT JOIN places higher ON higher.id = above.parent""",
            [json.dumps(list(keys))],
        )
        for key, doubt, id_, kind, name, *within in rows:
            place = KnownPlace(id_, kind, name, frozenset(filter(None, within)))
            found.setdefault(key, {})[place] = Doubt(doubt)
    return found


def taken_between(database: Database, first: date, last: date) -> list[tuple[int, str, str]]:
    """Photo ids, each with its date and that date's source."""
    with database.transaction() as db:
        # A copy's mtime says nothing where another copy knows better.
        return db.execute(
            """SELECT photo_id, taken_at, taken_at_source FROM files
            WHERE taken_at BETWEEN ? AND ? AND NOT missing AND (
                taken_at_source != 'mtime' OR NOT EXISTS (
                    SELECT 1 FROM files copy WHERE copy.photo_id = files.photo_id
                    AND copy.taken_at_source != 'mtime' AND NOT copy.missing
                )
            )""",
            (first.isoformat(), f"{last.isoformat()}T23:59:59"),
        ).fetchall()


def taken_in(database: Database, place: KnownPlace) -> list[tuple[int, float]]:
    """Photo ids, each with its closeness to the place."""
    with database.transaction() as db:
        return db.execute(
            """SELECT photo_id, closeness FROM place_spots JOIN files USING (spot)
            WHERE place_id = ? AND NOT missing""",
            [place.id],
        ).fetchall()


def showing(database: Database, name: str) -> list[int]:
    with database.transaction() as db:
        query = "SELECT photo_id FROM faces JOIN files USING (path) WHERE name = ? AND NOT missing"
        return [photo_id for (photo_id,) in db.execute(query, [name])]


def personal_days(database: Database) -> dict[str, MonthDay]:
    with database.transaction() as db:
        rows = db.execute("SELECT * FROM personal_days ORDER BY name")
        return {name: (month, day) for name, month, day in rows}


def put_personal_day(database: Database, name: str, day: MonthDay | None) -> None:
    """None forgets it."""
    with database.transaction(write=True) as db:
        db.execute("DELETE FROM personal_days WHERE name = ?", [name])
        if day:
            db.execute("INSERT INTO personal_days VALUES (?, ?, ?)", (name, *day))
