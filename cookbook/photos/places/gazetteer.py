"""A bundle's gazetteer: towns by position, the areas around them, and what people call each."""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

INSIDE, OUTSKIRTS = 1.0, 0.5  # how closely a spot belongs to a place
_KM_A_DEGREE = 111.2
_BANDS_A_DEGREE = 4
_UNITS_A_DEGREE = 10_000

_SCHEMA = """
CREATE TABLE areas (id INTEGER PRIMARY KEY, kind TEXT, name TEXT, parent INTEGER, names TEXT);
CREATE TABLE towns (
    band INTEGER, lon INTEGER, id INTEGER, lat INTEGER, population INTEGER,
    name TEXT, parent INTEGER, names TEXT, PRIMARY KEY (band, lon, id)
) WITHOUT ROWID;
"""
_STEPS_A_DEGREE = 100
_COLUMNS = 360 * _STEPS_A_DEGREE + 1


class Doubt(IntEnum):
    """How much a sentence must show before a name in it is taken for a place."""

    NONE = 0  # Arezzo
    WORD = 1  # also an everyday word, but a well-known place: Nice
    OBSCURE = 2  # an everyday word, and a place that few know: Sunset


class Place(NamedTuple):
    id: int
    kind: str  # town, region, country or continent
    name: str
    parent: int | None
    names: str  # as `pack_names` writes them


class Town(NamedTuple):
    place: Place
    lat: float
    lon: float
    population: int


def write_gazetteer(path: Path, areas: Iterable[Place], towns: Iterable[Town]) -> None:
    town_rows = sorted(
        (_band(lat), _units(lon), place.id, _units(lat), people, *place[2:])
        for place, lat, lon, people in towns
    )
    with closing(sqlite3.connect(path)) as db:
        db.executescript(_SCHEMA)
        db.executemany("INSERT INTO areas VALUES (?, ?, ?, ?, ?)", areas)
        db.executemany("INSERT INTO towns VALUES (?, ?, ?, ?, ?, ?, ?, ?)", town_rows)
        db.commit()
        db.execute("VACUUM")


class Gazetteer:
    """Reads just the rows that are asked for."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)

    def close(self) -> None:
        self._db.close()

    def towns_near(self, lat: float, lon: float, km: float) -> list[tuple[float, Town]]:
        """Return each town within `km`, with its distance, nearest first."""
        rise = km / _KM_A_DEGREE
        run = min(rise / max(math.cos(math.radians(abs(lat) + rise)), 1e-6), 180)
        found = {}
        for band in range(_band(lat - rise), _band(lat + rise) + 1):
            for centre in (lon - 360, lon, lon + 360):  # the date line is no edge
                for town in self._towns(band, centre - run, centre + run):
                    distance = _distance_km(lat, lon, town.lat, town.lon)
                    if distance <= km:
                        found[town.place.id] = (distance, town)
        return sorted(found.values(), key=lambda pair: (pair[0], pair[1].place.id))

    def areas_around(self, place: Place) -> Iterator[Place]:
        """Return a place's region, country and continent."""
        while place.parent is not None:
            row = self._db.execute("SELECT * FROM areas WHERE id = ?", [place.parent]).fetchone()
            yield (place := Place(*row))

    def _towns(self, band: int, west: float, east: float) -> Iterator[Town]:
        rows = self._db.execute(
            "SELECT * FROM towns WHERE band = ? AND lon BETWEEN ? AND ?",
            (band, _units(west), _units(east)),
        )
        for _, lon, id_, lat, population, name, parent, names in rows:
            place = Place(id_, "town", name, parent, names)
            yield Town(place, lat / _UNITS_A_DEGREE, lon / _UNITS_A_DEGREE, population)


def pack_names(doubts: Mapping[str, Doubt]) -> str:
    """Join the names for storage, each `name_key` after the digit of its doubt."""
    return ",".join(f"{doubt:d}{key}" for key, doubt in sorted(doubts.items()))


def unpack_names(names: str) -> dict[str, Doubt]:
    return {name[1:]: Doubt(int(name[0])) for name in names.split(",") if name}


def _band(lat: float) -> int:
    return math.floor(lat * _BANDS_A_DEGREE)


def _units(degrees: float) -> int:
    return round(degrees * _UNITS_A_DEGREE)


def _distance_km(lat: float, lon: float, other_lat: float, other_lon: float) -> float:
    """Return the distance on a flat map, which is near enough at this range."""
    east = ((other_lon - lon + 180) % 360 - 180) * math.cos(math.radians((lat + other_lat) / 2))
    return math.hypot(other_lat - lat, east) * _KM_A_DEGREE


def spot_of(lat: float | None, lon: float | None) -> int | None:
    if lat is None or lon is None:
        return None
    return round((lat + 90) * _STEPS_A_DEGREE) * _COLUMNS + round((lon + 180) * _STEPS_A_DEGREE)
