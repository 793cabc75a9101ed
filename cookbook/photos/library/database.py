"""The library's SQLite file: opening any format, and migrating it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from cookbook.core.errors import InputError, newer_format
from cookbook.photos.library.checksums import TABLES, Tally, seal_tables, seal_vectors
from cookbook.photos.library.schema import APPLICATION_ID, FORMAT, MIGRATIONS, overlay_for_format_2
from cookbook.photos.library.sqlite_file import Ids as Ids
from cookbook.photos.library.sqlite_file import SqliteFile, connect

BUNDLES = "bundles"  # the folder beside the database


def distinct(*parts: Ids) -> Ids:
    """Return the ids in order, each once. A plain `np.unique` imports numpy.ma, at 15 ms."""
    return np.unique(np.concatenate(parts), return_counts=True)[0]


class Database(SqliteFile):
    def __init__(self, path: Path, *, write: bool = False) -> None:
        super().__init__(path)
        self.was_migrated = False
        with self._clear_errors():
            try:
                self.format = self._stored_format()  # as on disk
                if self.format == 2 and not write:
                    self._run(overlay_for_format_2())
                elif self.format < FORMAT:
                    self._migrate(in_place=write)
                if write:
                    self._tally = Tally(self._connection, TABLES)
                    self._tally.start()
            except BaseException:
                self.close()
                raise

    @contextmanager
    def resealing(self) -> Iterator[sqlite3.Connection]:
        """Change rows that may be damaged, and then take all tables as they stand."""
        assert self._tally
        with self.transaction(write=True) as db:
            self._tally.stop()
            yield db
            seal_tables(db)
            self._tally.start()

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
                self._connection = connect("")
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


def bundle_copies(library: Path) -> list[Path]:
    """List only what the library put there: folders named by 16 hex digits."""
    found = (library / BUNDLES).glob("[0-9a-f]" * 16)
    return sorted(folder for folder in found if folder.is_dir() and not folder.is_symlink())
