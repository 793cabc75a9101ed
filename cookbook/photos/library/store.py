"""The library's rows. A vector belongs to a photo's content; files only point at photos."""

import json
import os
import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cookbook.inputs.folders import FoundFile, Listed, Stamp
from cookbook.inputs.metadata import Capture
from cookbook.photos.library.database import Database
from cookbook.photos.places.gazetteer import spot_of
from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery_file import Labels

_SEARCHABLE = """
FROM vectors WHERE feature_version = ? AND EXISTS
    (SELECT 1 FROM files WHERE files.photo_id = vectors.photo_id AND NOT missing)
"""
_HAS_VECTOR = (
    "EXISTS (SELECT 1 FROM vectors WHERE feature_version = ? AND photo_id = files.photo_id)"
)
_KNOWN_FILES = f"""
SELECT path, size, mtime_ns, ctime_ns, photo_id IS NULL, missing, {_HAS_VECTOR}, sidecars FROM files
"""
_UNDER = "path > ? AND path < ?"
_WITH_DIGEST = "FROM files JOIN photos ON photo_id = id WHERE digest = ?"


class Active(NamedTuple):
    """What searches answer from."""

    bundle_id: str
    feature_version: str
    revision: str  # changes with what is searchable, and tells whether the gallery is current


class KnownFile(NamedTuple):
    path: bytes
    stamp: Stamp
    skipped: bool
    missing: bool
    has_vector: bool
    sidecars: str | None

    def is_current(self, file: Listed) -> bool:
        described = self.has_vector and self.sidecars == file[4]
        return self.stamp == file[1:4] and (self.skipped or described)


@dataclass(frozen=True)
class Photo:
    path: str
    size: int
    mtime: float
    width: int  # as displayed
    height: int
    place: str | None
    capture: Capture


class Store(Database):
    """Paths are stored as bytes, because file names need not be valid text."""

    def active(self) -> Active | None:
        settings = dict(self.rows("SELECT key, value FROM settings"))
        if "bundle_id" not in settings:
            return None
        return Active(*(settings[key] for key in Active._fields))

    def activate(self, bundle_id: str, feature_version: str) -> None:
        with self.transaction(write=True):
            self.put_setting("bundle_id", bundle_id)
            self.put_setting("feature_version", feature_version)
            self.put_setting("upgrade", "")
            self._new_revision()

    def files_under(self, root: Path | None, feature_version: str) -> Iterator[KnownFile]:
        """Yield the recorded files under a folder, or everywhere. Only a page is in memory."""
        after, end = _range_of(root)
        query = f"{_KNOWN_FILES} WHERE {_UNDER} ORDER BY path LIMIT {CHUNK_ROWS}"
        while rows := self.rows(query, feature_version, after, end):
            yield from map(_known_file, rows)
            after = rows[-1][0]

    def known_file(self, path: bytes, feature_version: str) -> KnownFile | None:
        rows = self.rows(f"{_KNOWN_FILES} WHERE path = ?", feature_version, path)
        return _known_file(rows[0]) if rows else None

    def not_current(self, files: Sequence[Listed], feature_version: str) -> list[Listed]:
        """Filter sorted files: drop the searchable photos that are just as they were recorded."""
        query = f"""SELECT path, size, mtime_ns, ctime_ns, sidecars FROM files
            WHERE path BETWEEN ? AND ? AND NOT missing AND {_HAS_VECTOR}"""
        current = self.rows(query, files[0][0], files[-1][0], feature_version)
        return sorted(set(files).difference(current))

    def count_rows(self, root: Path) -> int:
        """Count the photos and skipped files that were under a folder when it was last indexed."""
        query = f"SELECT count(*) FROM files WHERE {_UNDER} AND NOT missing"
        return int(self.value(query, *_range_of(root)))

    def has_vector(self, digest: str, feature_version: str) -> bool:
        query = """SELECT 1 FROM photos JOIN vectors ON photo_id = id
            WHERE digest = ? AND feature_version = ?"""
        return bool(self.value(query, digest, feature_version))

    def files_with_content(self, digest: str) -> list[str]:
        return [os.fsdecode(path) for (path,) in self.rows(f"SELECT path {_WITH_DIGEST}", digest)]

    def file_has_content(self, path: str, digest: str) -> bool:
        return bool(self.value(f"SELECT 1 {_WITH_DIGEST} AND path = ?", digest, os.fsencode(path)))

    def add_vector(
        self, digest: str, size: tuple[int, int], feature_version: str, vector: Floats
    ) -> None:
        with self.transaction(write=True) as db:
            db.execute("INSERT OR IGNORE INTO photos VALUES (NULL, ?, ?, ?)", (digest, *size))
            db.execute(
                "INSERT OR IGNORE INTO vectors SELECT id, ?, ?, ? FROM photos WHERE digest = ?",
                (feature_version, vector.astype("<f4").tobytes(), time.time(), digest),
            )
            if feature_version == self.setting("feature_version"):
                self._new_revision()

    def vector_bytes(self, feature_version: str) -> int:
        query = "SELECT total(length(vector)) FROM vectors WHERE feature_version = ?"
        return int(self.value(query, feature_version))

    def remove_vectors(self, feature_versions: Collection[str]) -> None:
        with self.transaction(write=True) as db:
            query = "DELETE FROM vectors WHERE feature_version = ?"
            db.executemany(query, ([version] for version in feature_versions))
        if feature_versions:
            self.compact()

    def put_photo_file(self, file: FoundFile, digest: str, capture: Capture) -> None:
        path = os.fsencode(file.path)
        dated = (capture.taken_at, capture.taken_at_source)
        placed = (capture.lat, capture.lon, spot_of(capture.lat, capture.lon))
        with self.transaction(write=True) as db:
            # An upgrade writes every file again, and must not cost each search a new gallery.
            if not self.value(
                f"SELECT 1 {_WITH_DIGEST} AND path = ? AND NOT missing", digest, path
            ):
                self._new_revision()
            db.execute("DELETE FROM faces WHERE path = ?", [path])
            db.execute(
                """INSERT OR REPLACE INTO files SELECT ?, ?, ?, ?, id, NULL, 0, ?, ?, ?, ?, ?, ?
                FROM photos WHERE digest = ?""",
                (path, *file.stamp, file.sidecars.stamp, *dated, *placed, digest),
            )
            db.executemany("INSERT INTO faces VALUES (?, ?)", ((n, path) for n in capture.people))

    def put_skipped_file(self, file: FoundFile, reason: str) -> None:
        with self.transaction(write=True) as db:
            self.remove_files([file.path])
            db.execute(
                """INSERT INTO files (path, size, mtime_ns, ctime_ns, skip_reason)
                VALUES (?, ?, ?, ?, ?)""",
                (os.fsencode(file.path), *file.stamp, reason),
            )

    def set_missing(self, paths: Iterable[str], missing: bool) -> None:
        self._change_files(f"UPDATE files SET missing = {int(missing)} WHERE path = ?", paths)

    def remove_files(self, paths: Collection[str]) -> None:
        with self.transaction(write=True):
            for table in ("faces", "files"):
                self._change_files(f"DELETE FROM {table} WHERE path = ?", paths)

    def photos_only_in(self, paths: Sequence[str]) -> list[int]:
        """Return the photos that no other file holds."""
        leaving = set(map(os.fsencode, paths))
        with self.transaction() as db:
            photos = {photo_id for (photo_id,) in db.execute("SELECT id FROM photos")}
            holders = db.execute("SELECT photo_id, path FROM files")
            photos.difference_update(photo for photo, path in holders if path not in leaving)
        return sorted(photos)

    def forget(self, paths: Collection[str], photo_ids: Sequence[int]) -> None:
        with self.transaction(write=True) as db:
            self.remove_files(paths)
            for table, column in (("vectors", "photo_id"), ("photos", "id")):
                query = f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))"
                db.execute(query, [json.dumps(photo_ids)])
            self._new_revision()
        self.compact()

    def count_searchable(self, feature_version: str) -> int:
        return int(self.value(f"SELECT count(*) {_SEARCHABLE}", feature_version))

    def count_files(self, *, missing: bool, root: Path | None = None) -> int:
        query = f"SELECT count(photo_id) FROM files WHERE {_UNDER} AND missing = ?"
        return int(self.value(query, *_range_of(root), missing))

    def searchable_ids(self, feature_version: str) -> Labels:
        with self.transaction() as db:
            rows = db.execute(f"SELECT photo_id {_SEARCHABLE} ORDER BY photo_id", [feature_version])
            return np.fromiter((photo_id for (photo_id,) in rows), np.int64)

    def searchable_vectors(self, feature_version: str) -> Iterator[tuple[Labels, Floats]]:
        """Yield photo ids with their vectors, in chunks, for photos that have a file."""
        return self.vectors_of(self.searchable_ids(feature_version), feature_version)

    def vectors_of(self, ids: Labels, feature_version: str) -> Iterator[tuple[Labels, Floats]]:
        """Yield and check the vectors of ascending ids, in chunks. SQLite checks no blob."""
        for start in range(0, len(ids), CHUNK_ROWS):
            chunk = ids[start : start + CHUNK_ROWS]
            query = """SELECT vector FROM vectors WHERE feature_version = ?
                AND photo_id IN (SELECT value FROM json_each(?)) ORDER BY photo_id"""
            rows = self.rows(query, feature_version, json.dumps(chunk.tolist()))
            try:
                vectors = np.frombuffer(b"".join(blob for (blob,) in rows), "<f4")
                vectors = vectors.reshape(len(chunk), -1)
            except (TypeError, ValueError) as error:
                raise self.damaged("a vector is cut short") from error
            if not (np.abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01).all():
                raise self.damaged("a vector is not of length 1")
            yield chunk, vectors

    def written_at(self, photo_id: int, feature_version: str) -> Any:
        query = "SELECT written_at FROM vectors WHERE feature_version = ? AND photo_id = ?"
        return self.value(query, feature_version, photo_id)

    def photos(self, photo_id: int | None = None) -> list[Photo]:
        """Return the files of one photo, or of all, that were there when last indexed."""
        # Bound, so that a search's hundred lookups compile one statement.
        only, given = ("", []) if photo_id is None else ("AND photo_id = ?", [int(photo_id)])
        query = f"""SELECT path, size, mtime_ns / 1e9, width, height, label,
                taken_at, taken_at_source, lat, lon,
                (SELECT json_group_array(name) FROM faces WHERE faces.path = files.path)
            FROM files JOIN photos ON photo_id = id LEFT JOIN spots USING (spot)
            WHERE NOT missing {only} ORDER BY path"""
        return [_photo(*row) for row in self.rows(query, *given)]

    def skipped(self) -> list[tuple[str, str]]:
        """Return each unusable file's path and reason."""
        query = "SELECT path, skip_reason FROM files WHERE photo_id IS NULL AND NOT missing"
        return sorted((os.fsdecode(path), reason) for path, reason in self.rows(query))

    def _change_files(self, statement: str, paths: Iterable[str]) -> None:
        if rows := [(os.fsencode(path),) for path in paths]:
            with self.transaction(write=True) as db:
                db.executemany(statement, rows)
                self._new_revision()

    def _new_revision(self) -> None:
        # Random, not counted: a database restored from a backup must not meet a later gallery.
        self.put_setting("revision", secrets.token_hex(8))


def _range_of(root: Path | None) -> tuple[bytes, bytes]:
    """Return the bounds of the paths under a folder. LIKE would give % and _ a meaning."""
    folder = os.fsencode(root or "").rstrip(b"/")
    return folder + b"/", folder + b"0"


def _known_file(row: tuple[Any, ...]) -> KnownFile:
    return KnownFile(row[0], Stamp(*row[1:4]), *row[4:])


def _photo(path: bytes, *columns: Any) -> Photo:
    size, mtime, width, height, place, taken_at, source, lat, lon, people = columns
    capture = Capture(taken_at, source, lat, lon, tuple(sorted(json.loads(people))))
    return Photo(os.fsdecode(path), size, mtime, width, height, place, capture)
