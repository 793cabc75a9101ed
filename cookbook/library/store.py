"""The library's rows. A vector belongs to a photo's content; files only point at photos."""

import os
import secrets
import time
from collections.abc import Generator, Iterable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.inputs.metadata import Metadata
from cookbook.library.database import Database
from cookbook.library.walk import FoundFile, Stamp
from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Floats

_SEARCHABLE = """
FROM vectors WHERE feature_version = ? AND EXISTS
    (SELECT 1 FROM files WHERE files.photo_id = vectors.photo_id AND NOT missing)
"""


class Active(NamedTuple):
    """What searches answer from."""

    bundle_id: str
    feature_version: str
    revision: str  # changes with every write, and tells whether the gallery file is current


class KnownFile(NamedTuple):
    stamp: Stamp
    skipped: bool
    missing: bool
    has_vector: bool


@dataclass(frozen=True)
class Photo:
    path: str
    size: int
    mtime: float
    metadata: Metadata


class Skipped(NamedTuple):
    path: str
    reason: str


class Store(Database):
    """Paths are stored as bytes, because file names need not be valid text."""

    def active(self) -> Active | None:
        with self.transaction() as db:
            settings = dict(db.execute("SELECT key, value FROM settings"))
        if "bundle_id" not in settings:
            return None
        return Active(*(settings[key] for key in Active._fields))

    def activate(self, bundle_id: str, feature_version: str) -> None:
        with self.transaction(write=True):
            self._set("bundle_id", bundle_id)
            self._set("feature_version", feature_version)
            self._new_revision()

    def files_under(self, root: Path | None, feature_version: str) -> dict[str, KnownFile]:
        """The recorded files under a folder, or everywhere."""
        # A range of bytes, as LIKE would give % and _ in a name a meaning.
        prefix = os.fsencode(root).rstrip(b"/") + b"/" if root else b"/"
        with self.transaction() as db:
            rows = db.execute(
                """SELECT path, size, mtime_ns, ctime_ns, photo_id IS NULL, missing, EXISTS (
                    SELECT 1 FROM vectors WHERE feature_version = ? AND photo_id = files.photo_id
                ) FROM files WHERE path >= ? AND path < ?""",
                (feature_version, prefix, prefix[:-1] + b"0"),
            )
            return {os.fsdecode(row[0]): KnownFile(Stamp(*row[1:4]), *row[4:]) for row in rows}

    def has_vector(self, digest: str, feature_version: str) -> bool:
        with self.transaction() as db:
            found = db.execute(
                """SELECT 1 FROM photos JOIN vectors ON photo_id = id
                WHERE digest = ? AND feature_version = ?""",
                (digest, feature_version),
            )
            return found.fetchone() is not None

    def files_with_content(self, digest: str) -> list[str]:
        with self.transaction() as db:
            rows = db.execute(
                "SELECT path FROM files JOIN photos ON photo_id = id WHERE digest = ?", (digest,)
            )
            return [os.fsdecode(path) for (path,) in rows]

    def add_vector(
        self, digest: str, metadata: Metadata, feature_version: str, vector: Floats
    ) -> None:
        with self.transaction(write=True) as db:
            db.execute(
                "INSERT OR IGNORE INTO photos VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (digest, *astuple(metadata)),
            )
            db.execute(
                "INSERT OR IGNORE INTO vectors SELECT id, ?, ?, ? FROM photos WHERE digest = ?",
                (feature_version, vector.astype("<f4").tobytes(), time.time(), digest),
            )
            self._new_revision()

    def put_file(
        self, file: FoundFile, *, digest: str | None = None, skip_reason: str | None = None
    ) -> None:
        with self.transaction(write=True) as db:
            db.execute(
                """INSERT OR REPLACE INTO files
                VALUES (?, ?, ?, ?, (SELECT id FROM photos WHERE digest = ?), ?, 0)""",
                (os.fsencode(file.path), *file.stamp, digest, skip_reason),
            )
            self._new_revision()

    def set_missing(self, paths: Iterable[str], missing: bool) -> None:
        self._change_files(f"UPDATE files SET missing = {int(missing)} WHERE path = ?", paths)

    def remove_files(self, paths: Iterable[str]) -> None:
        self._change_files("DELETE FROM files WHERE path = ?", paths)

    def count_searchable(self, feature_version: str) -> int:
        with self.transaction() as db:
            return int(
                db.execute(f"SELECT count(*) {_SEARCHABLE}", [feature_version]).fetchone()[0]
            )

    def count_files(self, *, missing: bool) -> int:
        with self.transaction() as db:
            query = "SELECT count(*) FROM files WHERE photo_id IS NOT NULL AND missing = ?"
            return int(db.execute(query, [missing]).fetchone()[0])

    def searchable_vectors(
        self, feature_version: str
    ) -> Generator[tuple[NDArray[np.int64], Floats], None, None]:
        """Photo ids with their vectors, in chunks, for photos that have a file."""
        with self.transaction() as db:
            cursor = db.execute(
                f"SELECT photo_id, vector {_SEARCHABLE} ORDER BY photo_id", [feature_version]
            )
            while rows := cursor.fetchmany(CHUNK_ROWS):
                ids, blobs = zip(*rows, strict=True)
                vectors = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), -1)
                yield np.array(ids, "<i8"), vectors

    def photos(self, photo_id: int | None = None) -> list[Photo]:
        """The files of one photo, or of all, that were there when last indexed."""
        only = "" if photo_id is None else f"AND photo_id = {int(photo_id)}"
        with self.transaction() as db:
            rows = db.execute(
                f"""SELECT path, size, mtime_ns, width, height, taken_at, taken_at_source, lat, lon
                FROM files JOIN photos ON photo_id = id WHERE NOT missing {only} ORDER BY path"""
            )
            return [
                Photo(os.fsdecode(path), size, mtime_ns / 1e9, Metadata(*metadata))
                for path, size, mtime_ns, *metadata in rows
            ]

    def skipped(self) -> list[Skipped]:
        with self.transaction() as db:
            rows = db.execute(
                "SELECT path, skip_reason FROM files WHERE photo_id IS NULL AND NOT missing"
            )
            return sorted(Skipped(os.fsdecode(path), reason) for path, reason in rows)

    def _change_files(self, statement: str, paths: Iterable[str]) -> None:
        if rows := [(os.fsencode(path),) for path in paths]:
            with self.transaction(write=True) as db:
                db.executemany(statement, rows)
                self._new_revision()

    def _new_revision(self) -> None:
        # Random, not counted: a database restored from a backup must not meet a later gallery.
        self._set("revision", secrets.token_hex(8))

    def _set(self, key: str, value: str) -> None:
        with self.transaction(write=True) as db:
            db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value))
