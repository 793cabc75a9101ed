"""Looking photos up by date, place, people and kind, and the names that a library knows."""

import json
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import numpy as np

from cookbook.photos.library.database import Database, Ids
from cookbook.photos.places.gazetteer import Doubt

MonthDay = tuple[int, int]

# A copy's mtime says nothing where another copy knows better.
_DATED = """NOT missing AND (taken_at_source != 'mtime' OR NOT EXISTS (
    SELECT 1 FROM files copy WHERE copy.photo_id = files.photo_id
    AND copy.taken_at_source != 'mtime' AND NOT copy.missing
))"""


class KnownPlace(NamedTuple):
    id: int
    kind: str
    name: str
    within: frozenset[int]  # the areas around it


def first_year(database: Database) -> int | None:
    earliest = database.value("SELECT min(taken_at) FROM files")
    return int(earliest[:4]) if earliest else None


def people_named(database: Database) -> list[str]:
    # It steps from name to name, where DISTINCT would read every tag.
    query = """WITH RECURSIVE known (name) AS (
            SELECT min(name) FROM faces UNION ALL
            SELECT (SELECT min(name) FROM faces WHERE name > known.name) FROM known
            WHERE name NOT NULL
        ) SELECT name FROM known WHERE name NOT NULL"""
    return [name for (name,) in database.rows(query)]


def cameras_named(database: Database) -> list[str]:
    return [name for (name,) in database.rows("SELECT name FROM cameras")]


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


def taken_between(database: Database, first: date, last: date) -> tuple[Ids, Ids]:
    """Return the photos that may be of these days, and those of them that surely are."""
    start, end = first.isoformat(), f"{last.isoformat()}T23:59:59"
    # A year or a month that began earlier may still reach into the days.
    starts = [f"{first:%Y}-01-01T00:00:00", f"{first:%Y-%m}-01T00:00:00"]
    reaching = (
        "files WHERE taken_at IN (?, ?) AND taken_at < ?3 AND taken_until >= ?3 AND NOT missing"
    )
    is_sure = "(taken_at_source != 'mtime' AND coalesce(taken_until, '') <= ?2)"
    source = f"files WHERE taken_at BETWEEN ?1 AND ?2 AND {_DATED}"
    ids, sure = np.divmod(database.ids(f"2 * photo_id + {is_sure}", source, start, end), 2)
    return np.append(ids, database.ids("photo_id", reaching, *starts, start)), ids[sure == 1]


def newest_first(database: Database) -> Ids:
    """Return every photo that has a file, embedded or not. One with several files repeats."""
    query = f"""SELECT photo_id FROM files WHERE photo_id AND (taken_at IS NULL AND NOT missing
        OR {_DATED}) ORDER BY taken_at DESC"""
    with database.transaction() as db:
        return np.fromiter((photo_id for (photo_id,) in db.execute(query)), np.int64)


def taken_in(database: Database, place: KnownPlace, closeness: float) -> Ids:
    source = """place_spots CROSS JOIN files USING (spot)
        WHERE place_id = ? AND closeness = ? AND NOT missing"""
    return database.ids("photo_id", source, place.id, closeness)


def showing(database: Database, name: str) -> Ids:
    source = "faces CROSS JOIN files USING (path) WHERE name = ? AND NOT missing"
    return database.ids("photo_id", source, name)


def with_position(database: Database) -> Ids:
    return database.ids("photo_id", "files WHERE spot >= 0 AND NOT missing")


def without_fact(database: Database, signal: str, among: Ids) -> Ids:
    """Return those photos whose files say nothing of their `time`, `location` or `people`."""
    known = {
        "time": "taken_at_source != 'mtime'",
        "location": "lat IS NOT NULL",
        "people": "EXISTS (SELECT 1 FROM faces WHERE faces.path = files.path)",
    }[signal]
    source = f"json_each(?) CROSS JOIN files ON photo_id = value WHERE NOT missing AND {known}"
    return np.setdiff1d(among, database.ids("photo_id", source, json.dumps(among.tolist())))


def of_kind(database: Database, kind: str) -> Ids:
    return database.ids(
        "photo_id", "files WHERE kind = ? AND kind != 'photo' AND NOT missing", kind
    )


def rated(database: Database, least: int, most: int) -> Ids:
    return database.ids(
        "photo_id", "files WHERE rating BETWEEN ? AND ? AND NOT missing", least, most
    )


def favourites(database: Database) -> Ids:
    marked = database.ids("photo_id", "files WHERE favourite AND NOT missing")
    return np.append(marked, rated(database, 5, 5))


def taken_with(database: Database, cameras: Iterable[str]) -> Ids:
    source = "json_each(?) CROSS JOIN files ON camera = value WHERE NOT missing"
    return database.ids("photo_id", source, json.dumps(list(cameras)))


def personal_days(database: Database) -> dict[str, MonthDay]:
    rows = database.rows("SELECT * FROM personal_days ORDER BY name")
    return {name: (month, day) for name, month, day in rows}


def put_personal_day(database: Database, name: str, day: MonthDay | None) -> None:
    """Save a yearly date, or with None forget it."""
    with database.transaction(write=True) as db:
        db.execute("DELETE FROM personal_days WHERE name = ?", [name])
        if day:
            db.execute("INSERT INTO personal_days VALUES (?, ?, ?)", (name, *day))
