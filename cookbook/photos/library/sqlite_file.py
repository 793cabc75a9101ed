"""An SQLite file of a library: transactions, checksums of what they change, and clear errors."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import DamagedError, InputError
from cookbook.photos.library.checksums import Tally

RESTORE = "Restore it from a backup, or index into a new --library."
_WAIT_S = 120

Ids = NDArray[np.int64]


class SqliteFile:
    """Keeps SQLite's rollback journal, which unlike WAL works on read-only and network drives."""

    remedy = RESTORE

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.RLock()
        self._tally: Tally | None = None
        with self._clear_errors():
            self._connection = connect(path)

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

    def damaged(self, cause: object, fix: str = "") -> DamagedError:
        said = f"{self.path} is damaged ({cause}), and was left as it is."
        return DamagedError(said, fix or self.remedy)

    def setting(self, key: str) -> str | None:
        found: str | None = self.value("SELECT value FROM settings WHERE key = ?", key)
        return found

    def put_setting(self, key: str, value: str) -> None:
        with self.transaction(write=True) as db:
            db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value))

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


def connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_S, isolation_level=None, check_same_thread=False)
