"""A cache of small JPEGs in the library. The oldest make room, and any doubt makes one again."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from cookbook.core.progress import warn
from cookbook.photos.browsing import PhotoInfo
from cookbook.photos.library.folder import THUMBNAILS
from cookbook.photos.pages import as_jpeg

LIMIT_MB = 256
_LONGEST_KEPT = 512  # pixels
_DROPPED_AT_ONCE = 8


def thumbnail(library: Path, photo: PhotoInfo, side: int, second: float | None) -> bytes:
    if side > _LONGEST_KEPT or not photo.width:  # an id names the content only once it is embedded
        return as_jpeg(photo.path, side, second)
    file, key, jpeg = library / THUMBNAILS, f"{photo.id} {side} {second}", None
    try:
        with closing(_open(file)) as db:
            query = "SELECT jpeg, checksum FROM thumbnails WHERE key = ?"
            for stored, checksum in db.execute(query, [key]).fetchall():
                if isinstance(stored, bytes) and checksum == _checksum(key, stored):
                    return stored
            _keep(db, key, jpeg := as_jpeg(photo.path, side, second))
    except (sqlite3.Error, OSError) as error:
        _warn_once(f"Thumbnails cannot be kept in {file} ({error}), so they are made again.")
        if type(error) is sqlite3.DatabaseError:  # damaged, and not merely full or read-only
            file.unlink(missing_ok=True)
    return jpeg or as_jpeg(photo.path, side, second)


def _open(file: Path) -> sqlite3.Connection:
    if not file.exists():
        file.touch(0o600)
    db = sqlite3.connect(file)
    db.execute("PRAGMA synchronous = OFF")
    db.execute("CREATE TABLE IF NOT EXISTS thumbnails (key TEXT UNIQUE, checksum TEXT, jpeg BLOB)")
    return db


def _keep(db: sqlite3.Connection, key: str, jpeg: bytes) -> None:
    used = """SELECT (page_count - freelist_count + 4) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    oldest = f"SELECT rowid FROM thumbnails ORDER BY rowid LIMIT {_DROPPED_AT_ONCE}"
    with db:
        db.execute("BEGIN IMMEDIATE")
        while db.execute(used).fetchone()[0] + len(jpeg) > LIMIT_MB * 1e6:
            if not db.execute(f"DELETE FROM thumbnails WHERE rowid IN ({oldest})").rowcount:
                return
        row = (key, _checksum(key, jpeg), jpeg)
        db.execute("INSERT OR REPLACE INTO thumbnails VALUES (?, ?, ?)", row)


def _checksum(key: str, jpeg: bytes) -> str:
    return xxh3_64_hexdigest(key.encode() + jpeg)


_warn_once = cache(warn)
