"""The library's tables, as the scripts that lead from each format to the next."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cookbook.core.errors import InputError, newer_format

APPLICATION_ID = int.from_bytes(b"CKBK")

_FORMAT_1 = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE photos (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    taken_at TEXT,
    taken_at_source TEXT,
    lat REAL,
    lon REAL
);
CREATE TABLE vectors (
    photo_id INTEGER NOT NULL REFERENCES photos,
    feature_version TEXT NOT NULL,
    vector BLOB NOT NULL,
    written_at REAL NOT NULL,
    PRIMARY KEY (feature_version, photo_id)
);
CREATE TABLE files (
    path BLOB PRIMARY KEY,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    ctime_ns INTEGER NOT NULL,
    photo_id INTEGER REFERENCES photos,
    skip_reason TEXT,
    missing INTEGER NOT NULL DEFAULT 0,
    CHECK ((photo_id IS NULL) != (skip_reason IS NULL))
) WITHOUT ROWID;
CREATE INDEX files_by_photo ON files (photo_id, missing);
PRAGMA application_id = {APPLICATION_ID};
"""
# A date may come from a file's name or sidecar, so it moves from the content to the file.
# With `sidecars` null, the next `index` reads the file's metadata again.
_FORMAT_2 = """
ALTER TABLE files ADD sidecars TEXT;
ALTER TABLE files ADD taken_at TEXT;
ALTER TABLE files ADD taken_at_source TEXT;
ALTER TABLE files ADD lat REAL;
ALTER TABLE files ADD lon REAL;
ALTER TABLE files ADD spot INTEGER;
UPDATE files SET (taken_at, taken_at_source, lat, lon) =
    (SELECT taken_at, taken_at_source, lat, lon FROM photos WHERE id = photo_id);
CREATE TABLE contents (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL
);
INSERT INTO contents SELECT id, digest, width, height FROM photos;
DROP TABLE photos;
ALTER TABLE contents RENAME TO photos;
CREATE INDEX files_by_date ON files (taken_at);
CREATE INDEX files_by_spot ON files (spot);
CREATE TABLE faces (name TEXT, path BLOB, PRIMARY KEY (name, path)) WITHOUT ROWID;
CREATE INDEX faces_by_file ON faces (path);
CREATE TABLE spots (spot INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE places (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, parent INTEGER
);
CREATE TABLE place_names (
    key TEXT, place_id INTEGER, doubt INTEGER NOT NULL, PRIMARY KEY (key, place_id)
) WITHOUT ROWID;
CREATE TABLE place_spots (
    place_id INTEGER, spot INTEGER, closeness REAL NOT NULL, PRIMARY KEY (place_id, spot)
) WITHOUT ROWID;
CREATE TABLE personal_days (name TEXT PRIMARY KEY, month INTEGER NOT NULL, day INTEGER NOT NULL);
"""

# A new library runs them all, so old and new libraries cannot differ.
MIGRATIONS = (_FORMAT_1, _FORMAT_2)
FORMAT = len(MIGRATIONS)
BUNDLES = "bundles"  # the folder beside the database
_WAIT_S = 120


class Database:
    """Keeps SQLite's rollback journal, which unlike WAL works on read-only and network drives."""

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._clear_errors():
            self._connection = _connect(path)
            try:
                if self._stored_format() < FORMAT:
                    self._migrate(in_place=write)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Open one consistent view, or one atomic change. A nested one joins the outer."""
        with self._lock, self._clear_errors():
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._connection:
                yield self._connection

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.transaction() as db:
            return db.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        """Return the first column of the first row, or None."""
        with self.transaction() as db:
            return next(db.execute(query, values), [None])[0]

    def compact(self) -> None:
        """Give the space of deleted rows back to the disk."""
        with self._lock, self._clear_errors():
            self._connection.execute("VACUUM")

    def check_whole(self) -> None:
        """Check the whole file before writing to it, which would spread any damage."""
        if (verdict := self.value("PRAGMA main.quick_check(1)")) != "ok":
            raise self.damaged(verdict.splitlines()[-1])

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self._path} is damaged ({cause}), and was left as it is.",
            "Restore it from a backup, or index into a new --library.",
        )

    def setting(self, key: str) -> str | None:
        found: str | None = self.value("SELECT value FROM settings WHERE key = ?", key)
        return found

    def put_setting(self, key: str, value: str) -> None:
        with self.transaction(write=True) as db:
            db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value))

    def _stored_format(self) -> int:
        application, version, tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:  # new, or its first writer was killed
            if bundle_copies(self._path.parent):  # which come after the tables
                raise self.damaged("it is empty")
            return 0
        if application != APPLICATION_ID:
            raise InputError(f"{self._path} is another program's.", "Choose another --library.")
        if version > FORMAT:
            raise newer_format(f"The library {self._path.parent}", version, FORMAT)
        return int(version)

    def _migrate(self, *, in_place: bool) -> None:
        """Bring it to this format. A reader migrates a temporary copy: it may be read-only."""
        if not in_place:
            with closing(self._connection) as original:
                self._connection = _connect("")
                original.backup(self._connection)
        with self.transaction(write=True) as db:
            for script in MIGRATIONS[self._stored_format() :]:
                for statement in script.split(";"):  # executescript would commit first
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT}")

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # our own mistake
        except sqlite3.OperationalError as error:
            raise InputError(
                f"Cannot use {self._path}: {error}.",
                "Check the disk's space and permissions, and try again. What was stored is kept.",
            ) from error
        except sqlite3.DatabaseError as error:
            raise self.damaged(error) from error


def bundle_copies(library: Path) -> list[Path]:
    """List only what the library put there: folders named by 16 hex digits."""
    found = (library / BUNDLES).glob("[0-9a-f]" * 16)
    return sorted(folder for folder in found if folder.is_dir() and not folder.is_symlink())


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_S, isolation_level=None, check_same_thread=False)
