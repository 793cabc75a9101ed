"""The library's SQLite file: its schema, its format version and its transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cookbook.core.errors import InputError, newer_format

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"CKBK")
_WAIT_SECONDS = 120

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    taken_at TEXT,
    taken_at_source TEXT,
    lat REAL,
    lon REAL
);
CREATE TABLE IF NOT EXISTS vectors (
    photo_id INTEGER NOT NULL REFERENCES photos,
    feature_version TEXT NOT NULL,
    vector BLOB NOT NULL,
    written_at REAL NOT NULL,
    PRIMARY KEY (feature_version, photo_id)
);
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    ctime_ns INTEGER NOT NULL,
    photo_id INTEGER REFERENCES photos,
    skip_reason TEXT,
    missing INTEGER NOT NULL DEFAULT 0,
    CHECK ((photo_id IS NULL) != (skip_reason IS NULL))
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS files_by_photo ON files (photo_id, missing);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """Keeps SQLite's rollback journal, which unlike WAL works on read-only and network drives."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._clear_errors():
            self._connection = sqlite3.connect(
                path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._check_format()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """One consistent view, or one all-or-nothing change. A nested one joins the outer."""
        with self._lock, self._clear_errors():
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._connection:
                yield self._connection

    def _check_format(self) -> None:
        application, version, tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:  # new, or its first writer was killed
            self._connection.executescript(_SCHEMA)
        elif application != _APPLICATION_ID:
            raise InputError(f"{self._path} is another program's. Choose another --library.")
        elif version > FORMAT:
            raise newer_format(f"The library {self._path.parent}", version, FORMAT)

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # our own mistake
        except sqlite3.OperationalError as error:
            raise InputError(
                f"Cannot use {self._path}: {error}. Check the disk's space and permissions, "
                "then run the command again. What was stored is kept."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path} is damaged ({error}), and was left as it is. "
                "Restore it from a backup, or index into a new --library."
            ) from error
