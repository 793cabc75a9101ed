"""A library's face data. It has a folder of its own, so that deleting it leaves nothing behind.

A face belongs to a photo's content, by digest, so this file and the library's never need to change
together.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cookbook.core.errors import DamagedError, InputError, newer_format
from cookbook.core.files import PARTIAL
from cookbook.photos.library.checksums import SCHEMA, Tally, seal_tables, table_checksum
from cookbook.photos.library.database import BUNDLES
from cookbook.photos.library.sqlite_file import SqliteFile

FORMAT = 1
FOLDER = "faces"
_FILE = "faces.sqlite"
_TABLES = ("settings", "scans", "faces", "vectors", "portraits", "people", "regions", SCHEMA)
_SCRIPT = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE scans (
    digest TEXT, version TEXT, path BLOB NOT NULL, PRIMARY KEY (version, digest)
) WITHOUT ROWID;
CREATE INDEX scans_by_path ON scans (path);
CREATE TABLE faces (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL, version TEXT NOT NULL,
    x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL, score REAL NOT NULL,
    person INTEGER, pinned INTEGER NOT NULL DEFAULT 0, tag TEXT, hint TEXT
);
CREATE INDEX faces_by_photo ON faces (digest);
CREATE INDEX faces_by_person ON faces (person, version, digest);
CREATE TABLE vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE portraits (id INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, tag TEXT, hidden INTEGER NOT NULL DEFAULT 0,
    decided INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX people_by_name ON people (coalesce(name, tag)) WHERE NOT hidden;
CREATE TABLE regions (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, found TEXT NOT NULL);
CREATE TABLE checksums (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {FORMAT}
"""
LISTED = "IN (SELECT value FROM json_each(?))"
IN_USE = "version = (SELECT value FROM settings WHERE key = 'version')"


class FaceStore(SqliteFile):
    """Its writers need no lock but SQLite's, so people can be named while photos are indexed."""

    remedy = "Restore it from a backup, or start anew with 'cookbook people forget'."

    def __init__(self, library: Path, *, write: bool = False) -> None:
        super().__init__(library / FOLDER / _FILE)
        try:
            if (found := self.value("PRAGMA user_version")) > FORMAT:
                raise newer_format(f"The face data {self.path}", found, FORMAT)
            if write:
                self._connection.execute("PRAGMA secure_delete = ON")
                self._tally = Tally(self._connection, _TABLES)
                with self._clear_errors():
                    self.value("SELECT 1 FROM checksums")
                    self._tally.start()
        except BaseException:
            self.close()
            raise

    @classmethod
    def create(cls, library: Path, settings: dict[str, str]) -> None:
        """Write the file whole or not at all, for its owner's eyes only."""
        draft = library / FOLDER / f".{_FILE}{PARTIAL}"
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        with closing(SqliteFile(draft)) as file, file.transaction(write=True) as db:
            file._run(_SCRIPT)
            db.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
            seal_tables(db, _TABLES)
        draft.rename(draft.with_name(_FILE))

    def verify(self) -> None:
        with self.transaction() as db:
            self.check_structure()
            sums = dict(db.execute("SELECT * FROM checksums"))
            for table in _TABLES:
                if sums.get(table) != table_checksum(db, table):
                    raise self.damaged(f"the table {table}")

    def remove_faces(self, where: str, *values: object) -> None:
        with self.transaction(write=True) as db:
            listed = json.dumps(self.ids("id", f"faces WHERE {where}", *values).tolist())
            for table in ("faces", "vectors", "portraits"):
                db.execute(f"DELETE FROM {table} WHERE id {LISTED}", [listed])

    def drop_empty_people(self) -> None:
        self.rows(
            "DELETE FROM people WHERE NOT EXISTS (SELECT 1 FROM faces WHERE person = people.id)"
        )

    def keep_only(self, digests: Iterable[str], paths: Iterable[bytes]) -> None:
        """Forget the faces of all other photos, and what was read of all other files."""
        with self.transaction(write=True) as db:
            gone = {digest for (digest,) in db.execute("SELECT digest FROM scans")}.difference(
                digests
            )
            self.remove_faces(f"digest {LISTED}", listed := json.dumps(list(gone)))
            db.execute(f"DELETE FROM scans WHERE digest {LISTED}", [listed])
            left = {path for (path,) in db.execute("SELECT path FROM regions")}.difference(paths)
            db.executemany("DELETE FROM regions WHERE path = ?", ([path] for path in left))
            self.drop_empty_people()


def has_faces(library: Path) -> bool:
    return (library / FOLDER / _FILE).is_file()


def faces_stamp(library: Path) -> int:
    """Return a number that changes with the face data, and is 0 without any."""
    return (library / FOLDER / _FILE).stat().st_mtime_ns if has_faces(library) else 0


@contextmanager
def opened_faces(library: Path, *, write: bool = False) -> Iterator[FaceStore]:
    if not has_faces(library):
        raise InputError(
            f"Nobody has looked for faces in the library {library}.",
            "Turn that on with: cookbook index --faces",
        )
    with closing(FaceStore(library, write=write)) as store:
        yield store


def delete_faces(library: Path) -> bool:
    """Remove all face data, however damaged, and return whether there was any."""
    if not has_faces(library):
        return False
    with suppress(DamagedError):
        FaceStore(library).close()  # refuses a newer format
    # Its journal first, so that a kill leaves no face where this would not look again.
    for file in sorted((library / FOLDER).glob(f"{_FILE}*"), reverse=True):
        file.unlink()
    shutil.rmtree(library / FOLDER / BUNDLES, ignore_errors=True)
    with suppress(OSError):  # the owner's own files stay
        (library / FOLDER).rmdir()
    return True
