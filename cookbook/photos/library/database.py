"""The library's SQLite file: opening any format, transactions, and clear errors."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import DamagedError, InputError, newer_format
from cookbook.photos.library.checksums import Tally, seal_tables, seal_vectors
from cookbook.photos.library.schema import APPLICATION_ID, FORMAT, MIGRATIONS, overlay_for_format_2

BUNDLES = "bundles"  # the folder beside the database
RESTORE = "Restore it from a backup, or index into a new --library."
_WAIT_S = 120

Ids = NDArray[np.int64]


def distinct(*parts: Ids) -> Ids:
    """Return the ids in order, each once. A plain `np.unique` imports numpy.ma, at 15 ms."""
    return np.unique(np.concatenate(parts), return_counts=True)[0]


class Database:
    """Keeps SQLite's rollback journal, which unlike WAL works on read-only and network drives."""

    def __init__(self, path: Path, *, write: bool = False) -> None:
        self.path, self._lock = path, threading.RLock()
        self._tally: Tally | None = None
        self.was_migrated = False
        with self._clear_errors():
            self._connection = _connect(path)
            try:
                self.format = self._stored_format()  # as on disk
                if self.format == 2 and not write:
                    self._run(overlay_for_format_2())
                elif self.format < FORMAT:
                    self._migrate(in_place=write)
                if write:
                    self._tally = Tally(self._connection)
                    self._tally.start()
            except BaseException:
                self.close()
                raise

    @property
    def changes(self) -> int:
        """It moves whenever this connection has written a row."""
        return self._connection.total_changes

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Open one consistent view, or one atomic change. A nested one joins the outer."""
        with self._lock:
            if self._connection.in_transaction:
                yield self._connection
                return
            with self._clear_errors():
                self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with self._connection:
                    if self._tally:
                        self._tally.changes.clear()
                    yield self._connection
                    if self._tally and self._tally.changes:
                        self._tally.record()

    @contextmanager
    def resealing(self) -> Iterator[sqlite3.Connection]:
        """Change rows that may be damaged, and then take all tables as they stand."""
        assert self._tally
        with self.transaction(write=True) as db:
            self._tally.stop()
            yield db
            seal_tables(db)
            self._tally.start()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.transaction() as db:
            return db.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        """Return the first column of the first row, or None."""
        with self.transaction() as db:
            return next(db.execute(query, values), [None])[0]

    def ids(self, column: str, source: str, *values: object) -> Ids:
        """Return a column of integers, in any order. As one string, it is several times quicker."""
        text = self.value(f"SELECT group_concat({column}) FROM {source}", *values)
        return np.fromstring(text or "", np.int64, sep=",")

    def compact(self) -> None:
        """Give the space of deleted rows back to the disk."""
        with self._lock, self._clear_errors():
            self._connection.execute("VACUUM")

    def check_structure(self) -> None:
        """Check every page and index. The quick check would miss an index that lost its rows."""
        verdict = self.value("PRAGMA main.integrity_check(1)")
        if verdict != "ok" and "fts5" not in verdict.lower():  # that is rebuilt from the labels
            raise self.damaged(verdict.splitlines()[-1])

    def damaged(self, cause: object, fix: str = RESTORE) -> DamagedError:
        return DamagedError(f"{self.path} is damaged ({cause}), and was left as it is.", fix)

    def setting(self, key: str) -> str | None:
        found: str | None = self.value("SELECT value FROM settings WHERE key = ?", key)
        return found

    def put_setting(self, key: str, value: str) -> None:
        with self.transaction(write=True) as db:
            db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value))

    def _stored_format(self) -> int:
        application, version, tables, is_sealed = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master), "
            "EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'checksums') "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:  # new, or its first writer was killed
            if bundle_copies(self.path.parent):  # which come after the tables
                raise self.damaged("it is empty")
            return 0
        if application != APPLICATION_ID and not bundle_copies(self.path.parent):
            raise InputError(f"{self.path} is another program's.", "Choose another --library.")
        if application != APPLICATION_ID or version < (3 if is_sealed else 1):
            raise self.damaged("its header is not a library's")
        if version > FORMAT:
            raise newer_format(f"The library {self.path.parent}", version, FORMAT)
        return int(version)

    def _migrate(self, *, in_place: bool) -> None:
        """Bring it to this format. A reader migrates a temporary copy: it may be read-only."""
        if not in_place:
            with closing(self._connection) as original:
                self._connection = _connect("")
                original.backup(self._connection)
        with self.transaction(write=True) as db:
            if scripts := MIGRATIONS[self._stored_format() :]:
                self.check_structure()
                self._run("".join(scripts))
                seal_vectors(db)
                seal_tables(db)
                db.execute(f"PRAGMA user_version = {FORMAT}")
        if in_place:
            self.format, self.was_migrated = FORMAT, True

    def _run(self, script: str) -> None:
        for statement in script.split(";"):  # executescript would commit first
            self._connection.execute(statement)

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # our own mistake
        except sqlite3.OperationalError as error:
            # A plain error is of a table or column that is not there, or of text that is none.
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR:
                if "fts5" in str(error) and "module" in str(error):
                    cause = "This Python's SQLite was built without full-text search (FTS5)."
                    raise InputError(cause, "Use the system's Python, or conda's.") from error
                raise self.damaged(error, "Run 'cookbook status --verify'.") from error
            raise InputError(
                f"Cannot use {self.path}: {error}.",
                "Check the disk's space and permissions, and try again. What was stored is kept.",
            ) from error
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self.damaged(error) from error


def bundle_copies(library: Path) -> list[Path]:
    """List only what the library put there: folders named by 16 hex digits."""
    found = (library / BUNDLES).glob("[0-9a-f]" * 16)
    return sorted(folder for folder in found if folder.is_dir() and not folder.is_symlink())


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_S, isolation_level=None, check_same_thread=False)
