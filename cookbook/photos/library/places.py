"""Turning positions into place groups while indexing, so that a search needs no gazetteer."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from cookbook.bundle.bundle import GAZETTEER, Bundle
from cookbook.core.progress import warn
from cookbook.photos.library.database import Database
from cookbook.photos.places.gazetteer import (
    Gazetteer,
    Place,
    Town,
    position_of,
    spot_of,
    unpack_names,
)

INSIDE, OUTSKIRTS = 1.0, 0.5
_WIDEST_REACH_KM = 30
_FARTHEST_KM = 150  # with no town this near, a photo is at sea or in a wilderness
# The countryside belongs to its nearest town of each size: (least population, farthest km).
_NEAREST = ((0, 50), (15_000, 30), (100_000, 20))


class PlaceGrouper:
    def __init__(self, database: Database, gazetteer: Gazetteer | None) -> None:
        self._database, self._gazetteer = database, gazetteer
        self.ungrouped = False

    def add(self, lat: float | None, lon: float | None) -> None:
        """Record the places around a position, unless its spot has them."""
        spot = spot_of(lat, lon)
        with self._database.transaction(write=True) as db:
            if spot is None or db.execute("SELECT 1 FROM spots WHERE spot = ?", [spot]).fetchone():
                return
            if not self._gazetteer:
                self.ungrouped = True
                return
            label, places = places_at(self._gazetteer, *position_of(spot))
            db.execute("INSERT INTO spots VALUES (?, ?)", (spot, label))
            for place, closeness in places.items():
                db.execute("INSERT INTO place_spots VALUES (?, ?, ?)", (place.id, spot, closeness))
                added = db.execute("INSERT OR IGNORE INTO places VALUES (?, ?, ?, ?)", place[:4])
                if added.rowcount:
                    names = [(place.id, *name) for name in unpack_names(place.names).items()]
                    db.executemany("INSERT INTO place_names VALUES (?2, ?1, ?3)", names)

    def regroup(self) -> None:
        with self._database.transaction(write=True) as db:
            for table in ("spots", "places", "place_names", "place_spots"):
                db.execute(f"DELETE FROM {table}")
            for lat, lon in db.execute("SELECT lat, lon FROM files GROUP BY spot").fetchall():
                self.add(lat, lon)


@contextmanager
def grouping_places(database: Database, bundle: Bundle) -> Iterator[PlaceGrouper]:
    """Yield a grouper, after remaking any groups that another gazetteer made."""
    digest = bundle.digests.get(GAZETTEER, "")
    with closing(Gazetteer(bundle.folder / GAZETTEER)) if digest else nullcontext() as gazetteer:
        grouper = PlaceGrouper(database, gazetteer)
        if database.setting("gazetteer") != digest:
            with database.transaction(write=True):
                if digest:  # without a gazetteer, the groups that there are beat none
                    grouper.regroup()
                database.put_setting("gazetteer", digest)
        yield grouper
    if grouper.ungrouped:
        warn(
            "This bundle has no gazetteer, so photos cannot be found by place. Build its snapshot "
            "again and index with that --bundle; nothing is embedded again."
        )


def places_at(
    gazetteer: Gazetteer, lat: float, lon: float
) -> tuple[str | None, dict[Place, float]]:
    """Return a label such as `Arezzo, Italy`, and the position's closeness to each place."""
    near = gazetteer.towns_near(lat, lon, 2 * _WIDEST_REACH_KM)
    near = near or gazetteer.towns_near(lat, lon, _FARTHEST_KM)
    if not near:
        return None, {}
    places = {
        town.place: INSIDE if km <= _reach_km(town) else OUTSKIRTS
        for km, town in near
        if km <= _reach_km(town) * (2 if town.population >= _NEAREST[1][0] else 1)
    }
    for least, farthest in _NEAREST:
        sized = (town for km, town in near if town.population >= least and km <= farthest)
        if nearest := next(sized, None):
            places[nearest.place] = INSIDE
    areas = list(gazetteer.areas_around(near[0][1].place))
    # A city pulls harder than the suburb next door, as it does on what people would say.
    _, best_known = max(near, key=lambda pair: (pair[1].population + 500) / (pair[0] + 1) ** 3)
    label = [best_known.place.name] if best_known.place in places else []
    label += [area.name for area in areas if area.kind == "country"]
    return ", ".join(dict.fromkeys(label)), places | dict.fromkeys(areas, INSIDE)


def _reach_km(town: Town) -> float:
    """Return a town's radius, which grows with the root of its population."""
    return min(4 + math.sqrt(town.population) / 100, _WIDEST_REACH_KM)
