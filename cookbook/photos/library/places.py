"""Turning positions into place groups while indexing, so that a search needs no gazetteer."""

from cookbook.bundle.bundle import GAZETTEER, Bundle
from cookbook.core.processes import isolated
from cookbook.core.progress import warn
from cookbook.photos.library.checksums import PLACES
from cookbook.photos.library.database import Database
from cookbook.photos.places.gazetteer import Place, unpack_names
from cookbook.photos.places.locating import locate_all

_SPOTS_AT_ONCE = 2000


def group_places(database: Database, bundle: Bundle, *, warns: bool = True) -> None:
    """Record the places around each new spot, and remake those that another gazetteer made."""
    digest = bundle.digests.get(GAZETTEER, "")
    if digest and database.setting("gazetteer") != digest:  # else, old groups beat none
        with database.transaction(write=True) as db:
            for table in PLACES:
                db.execute(f"DELETE FROM {table}")
            database.put_setting("gazetteer", digest)
            _add_spots(database, bundle)
    elif digest:
        _add_spots(database, bundle)
    elif warns and _new_spots(database):
        warn(
            "This bundle has no gazetteer, so photos cannot be found by place. Build its snapshot "
            "again and index with that --bundle; nothing is embedded again."
        )


def put_spot(database: Database, spot: int, label: str | None, places: dict[Place, float]) -> None:
    with database.transaction(write=True) as db:
        db.execute("INSERT INTO spots VALUES (?, ?)", (spot, label))
        for place, closeness in places.items():
            db.execute("INSERT INTO place_spots VALUES (?, ?, ?)", (place.id, spot, closeness))
            if db.execute("INSERT OR IGNORE INTO places VALUES (?, ?, ?, ?)", place[:4]).rowcount:
                names = [(place.id, *name) for name in unpack_names(place.names).items()]
                db.executemany("INSERT INTO place_names VALUES (?2, ?1, ?3)", names)


def _add_spots(database: Database, bundle: Bundle) -> None:
    while spots := _new_spots(database):
        # In a subprocess, so that the borders are never in memory beside the image tower.
        found = isolated(locate_all, bundle.folder / GAZETTEER, [row[1:3] for row in spots])
        with database.transaction(write=True):
            for (spot, *_), (label, places) in zip(spots, found, strict=True):
                put_spot(database, spot, label, places)


def _new_spots(database: Database) -> list[tuple[int, float, float, bytes]]:
    """Return spots with the position of a photo there. Its centre may lie over a border."""
    query = """SELECT spot, lat, lon, min(path) FROM files
        WHERE spot >= 0 AND spot NOT IN (SELECT spot FROM spots) GROUP BY spot LIMIT ?"""
    return database.rows(query, _SPOTS_AT_ONCE)
