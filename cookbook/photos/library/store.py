"""The library's rows. A vector belongs to a photo's content; files only point at photos."""

import json
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cookbook.inputs.capture import SOURCE_NAMES, Capture, FoundFile, Listed, Stamp
from cookbook.photos.library.checksums import vector_checksum
from cookbook.photos.library.database import Database, distinct
from cookbook.photos.library.labels import drop_unused_labels, paths_under, put_labels
from cookbook.photos.places.gazetteer import spot_of
from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery_file import Labels

WAITING = "waiting:"  # before a path, as the digest of a file whose content is not yet read
MEND = "Run 'cookbook index', which makes that again from the photos."
HAS_VECTOR = (
    "EXISTS (SELECT 1 FROM vectors WHERE feature_version = ? AND photo_id = files.photo_id)"
)
_SEARCHABLE = """
FROM vectors WHERE feature_version = ? AND EXISTS
    (SELECT 1 FROM files WHERE files.photo_id = vectors.photo_id AND NOT missing)
"""
_FRAMES = """
FROM frames CROSS JOIN vectors USING (photo_id) WHERE feature_version = ?1 AND EXISTS
    (SELECT 1 FROM files WHERE files.photo_id = video_id AND NOT missing)
"""
_KNOWN_FILES = f"""
SELECT path, size, mtime_ns, ctime_ns, photo_id IS NULL, missing, {HAS_VECTOR}, sidecars FROM files
"""
_KEY_DIGITS = 20
_UNDER = "path > ? AND path < ?"
_WITH_DIGEST = "FROM files JOIN photos ON photo_id = id WHERE digest = ?"
_LISTED = "IN (SELECT value FROM json_each(?))"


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
    country: str | None
    key: str  # the public id. Row ids are used again after a prune, and a digest never is
    capture: Capture


class Looks(NamedTuple):
    """What decoding tells of a content."""

    width: int
    height: int
    picture: str | None = None  # a digest of the model's input, which no tag changes
    fingerprint: bytes | None = None
    duration: float | None = None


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
            self.new_revision()

    def roots(self) -> list[Path]:
        return [Path(os.fsdecode(path)) for (path,) in self.rows("SELECT path FROM roots")]

    def add_roots(self, roots: Iterable[Path]) -> None:
        with self.transaction() as db:
            db.executemany("INSERT OR IGNORE INTO roots VALUES (?)", ([bytes(r)] for r in roots))

    def files_under(self, root: Path | None, feature_version: str) -> Iterator[KnownFile]:
        """Yield the recorded files under a folder, or everywhere. Only a page is in memory."""
        after, end = paths_under(root)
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
            WHERE path BETWEEN ? AND ? AND NOT missing AND {HAS_VECTOR}"""
        current = self.rows(query, files[0][0], files[-1][0], feature_version)
        return sorted(set(files).difference(current))

    def count_rows(self, root: Path) -> int:
        """Count the photos and skipped files that were under a folder when it was last indexed."""
        query = f"SELECT count(*) FROM files WHERE {_UNDER} AND NOT missing"
        return int(self.value(query, *paths_under(root)))

    def has_vector(self, digest: str, feature_version: str) -> bool:
        query = """SELECT 1 FROM photos JOIN vectors ON photo_id = id
            WHERE digest = ? AND feature_version = ?"""
        return bool(self.value(query, digest, feature_version))

    def has_looks(self, digest: str) -> bool:
        return bool(self.value("SELECT fingerprint FROM photos WHERE digest = ?", digest))

    def earlier_picture(self, path: str, feature_version: str) -> tuple[str, Floats] | None:
        """Return the `picture` and the vector of what a file held when it was last read."""
        query = """SELECT picture, id FROM files JOIN photos ON id = files.photo_id
            WHERE path = ?2 AND picture IS NOT NULL AND duration IS NULL AND """
        rows = self.rows(query + HAS_VECTOR.replace("?", "?1"), feature_version, os.fsencode(path))
        for picture, photo_id in rows:
            return picture, next(self.vectors_of(np.array([photo_id]), feature_version))[1][0]
        return None

    def fingerprints(self, photo_ids: Sequence[int]) -> dict[int, bytes]:
        query = f"SELECT id, fingerprint FROM photos WHERE id {_LISTED} AND fingerprint NOT NULL"
        return dict(self.rows(query, json.dumps(photo_ids)))

    def files_with_content(self, digest: str) -> list[str]:
        return [os.fsdecode(path) for (path,) in self.rows(f"SELECT path {_WITH_DIGEST}", digest)]

    def file_has_content(self, path: str, digest: str) -> bool:
        return bool(self.value(f"SELECT 1 {_WITH_DIGEST} AND path = ?", digest, os.fsencode(path)))

    def put_photo(self, digest: str, looks: Looks) -> int:
        with self.transaction(write=True) as db:
            db.execute(
                """INSERT INTO photos VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (digest)
                DO UPDATE SET (width, height, picture, fingerprint, duration)
                    = (?2, ?3, ?4, ?5, ?6)""",
                (digest, *looks),
            )
            return self._id_of(digest)

    def add_vector(self, digest: str, looks: Looks, feature_version: str, vector: Floats) -> int:
        with self.transaction(write=True) as db:
            key = (feature_version, self.put_photo(digest, looks))
            blob = vector.astype("<f4").tobytes()
            db.execute(
                "INSERT OR REPLACE INTO vectors VALUES (?2, ?1, ?3, ?4)", (*key, blob, time.time())
            )
            checksum = vector_checksum(*key, blob)
            db.execute("INSERT OR REPLACE INTO vector_checksums VALUES (?, ?, ?)", (*key, checksum))
            if feature_version == self.setting("feature_version"):
                self.new_revision()
        return key[1]

    def add_frames(
        self, digest: str, looks: Looks, feature_version: str, frames: dict[float, Floats]
    ) -> None:
        """Store a video. Its first frame stands for it, and each other has a photo's row too."""
        with self.transaction(write=True) as db:
            for at, (second, vector) in enumerate(frames.items()):
                own = (f"{digest}@{second}", Looks(*looks[:2])) if at else (digest, looks)
                row = (self.add_vector(*own, feature_version, vector), self._id_of(digest), second)
                db.execute("INSERT OR REPLACE INTO frames VALUES (?, ?, ?)", row)

    def vector_bytes(self, feature_version: str) -> int:
        query = "SELECT total(length(vector)) FROM vectors WHERE feature_version = ?"
        return int(self.value(query, feature_version))

    def remove_vectors(self, feature_versions: Collection[str]) -> None:
        with self.transaction(write=True) as db:
            for table in ("vectors", "vector_checksums"):
                query = f"DELETE FROM {table} WHERE feature_version = ?"
                db.executemany(query, ([version] for version in feature_versions))

    def put_photo_file(self, file: FoundFile, digest: str, capture: Capture) -> None:
        with self.transaction(write=True):
            # An upgrade writes every file again, and must not cost each search a new gallery.
            path = os.fsencode(file.path)
            if not self.value(
                f"SELECT 1 {_WITH_DIGEST} AND path = ? AND NOT missing", digest, path
            ):
                self.new_revision()
            self._drop_waiting(path)
            self._put_file(file, self._id_of(digest), capture, file.sidecars, waiting=False)

    def put_description(self, file: FoundFile, capture: Capture) -> None:
        """Record what a file's header says, ahead of its content. A new file then waits."""
        with self.transaction(write=True):
            path = os.fsencode(file.path)
            known = self.rows("SELECT photo_id, waiting, missing FROM files WHERE path = ?", path)
            if known and not known[0][1]:
                self._put_file(file, known[0][0], capture, None, waiting=False)
                if known[0][2]:
                    self.new_revision()
            else:
                photo_id = self.put_photo(WAITING + path.hex(), Looks(0, 0))
                self._put_file(file, photo_id, capture, file.sidecars, waiting=True)

    def _put_file(
        self, file: FoundFile, photo_id: int, capture: Capture, sidecars: str | None, waiting: bool
    ) -> None:
        path, db = os.fsencode(file.path), self._connection
        row = (
            *(path, *file.stamp, photo_id, None, False, sidecars),
            *(capture.taken_at, capture.taken_at_source),
            *(capture.lat, capture.lon, spot_of(capture.lat, capture.lon), waiting),
            *(capture.taken_until, capture.rating, capture.favourite, capture.camera, capture.kind),
        )
        db.execute(f"INSERT OR REPLACE INTO files VALUES ({', '.join('?' * len(row))})", row)
        db.execute("DELETE FROM faces WHERE path = ?", [path])
        db.executemany("INSERT INTO faces VALUES (?, ?)", ((n, path) for n in capture.people))
        if capture.camera:
            db.execute("INSERT OR IGNORE INTO cameras VALUES (?)", [capture.camera])
        put_labels(self, path, photo_id, capture.labels)

    def _drop_waiting(self, path: bytes) -> None:
        self._connection.execute("DELETE FROM photos WHERE digest = ?", [WAITING + path.hex()])

    def _id_of(self, digest: str) -> int:
        return int(self.value("SELECT id FROM photos WHERE digest = ?", digest))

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
            for table in ("faces", "file_labels", "files"):
                self._change_files(f"DELETE FROM {table} WHERE path = ?", paths)
            for path in paths:
                self._drop_waiting(os.fsencode(path))

    def photos_only_in(self, paths: Sequence[str]) -> list[int]:
        """Return the photos that no other file holds."""
        leaving = set(map(os.fsencode, paths))
        with self.transaction() as db:
            query = f"""SELECT id FROM photos WHERE digest NOT GLOB '{WAITING}*'
                AND id NOT IN (SELECT photo_id FROM frames WHERE photo_id != video_id)"""
            photos = {photo_id for (photo_id,) in db.execute(query)}
            holders = db.execute("SELECT photo_id, path FROM files")
            photos.difference_update(photo for photo, path in holders if path not in leaving)
        return sorted(photos)

    def forget(self, paths: Collection[str], photo_ids: Sequence[int]) -> None:
        with self.transaction(write=True) as db:
            self.remove_files(paths)
            frames = self.ids("photo_id", f"frames WHERE video_id {_LISTED}", json.dumps(photo_ids))
            listed = json.dumps([*photo_ids, *frames.tolist()])
            for table in ("vectors", "vector_checksums", "frames"):
                db.execute(f"DELETE FROM {table} WHERE photo_id {_LISTED}", [listed])
            db.execute(f"DELETE FROM photos WHERE id {_LISTED}", [listed])
            db.execute("DELETE FROM stacks")  # the freed ids will be other photos'
            for root in self.roots():
                if not (os.path.isdir(root) or any(self.files_under(root, ""))):  # noqa: PTH112
                    db.execute("DELETE FROM roots WHERE path = ?", [bytes(root)])
            drop_unused_labels(self)
            self.new_revision()

    def count_searchable(self, feature_version: str) -> int:
        return int(self.value(f"SELECT count(*) {_SEARCHABLE}", feature_version))

    def count_files(self, *, missing: bool, root: Path | None = None) -> int:
        query = f"SELECT count(photo_id) FROM files WHERE {_UNDER} AND missing = ? AND NOT waiting"
        return int(self.value(query, *paths_under(root), missing))

    def count_waiting(self) -> int:
        return int(self.value("SELECT count(*) FROM files WHERE waiting AND NOT missing"))

    def searchable_ids(self, feature_version: str) -> Labels:
        """Return, in order, the photos that have a file and a vector, and their videos' frames."""
        photos, frames = (
            self.ids("photo_id", source.strip().removeprefix("FROM"), feature_version)
            for source in (_SEARCHABLE, _FRAMES)
        )
        return distinct(photos, frames)

    def searchable_vectors(self, feature_version: str) -> Iterator[tuple[Labels, Floats]]:
        """Yield photo ids with their vectors, in chunks, for photos that have a file."""
        return self.vectors_of(self.searchable_ids(feature_version), feature_version)

    def vectors_of(self, ids: Labels, feature_version: str) -> Iterator[tuple[Labels, Floats]]:
        """Yield and check the vectors of ascending ids, in chunks. SQLite checks no blob."""
        for start in range(0, len(ids), CHUNK_ROWS):
            chunk = ids[start : start + CHUNK_ROWS]
            query = f"""SELECT photo_id, vector, checksum FROM vectors
                LEFT JOIN vector_checksums USING (feature_version, photo_id)
                WHERE feature_version = ? AND photo_id {_LISTED} ORDER BY photo_id"""
            rows = self.rows(query, feature_version, json.dumps(chunk.tolist()))
            if any(
                row[2] not in (None, vector_checksum(feature_version, *row[:2])) for row in rows
            ):
                raise self.damaged("a vector does not match its checksum", MEND)
            try:
                vectors = np.frombuffer(b"".join(row[1] for row in rows), "<f4")
                vectors = vectors.reshape(len(chunk), -1)
            except (TypeError, ValueError) as error:
                raise self.damaged("a vector is cut short", MEND) from error
            if not (np.abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01).all():
                raise self.damaged("a vector is not of length 1", MEND)
            yield chunk, vectors

    def written_at(self, photo_id: int, feature_version: str) -> Any:
        query = "SELECT written_at FROM vectors WHERE feature_version = ? AND photo_id = ?"
        return self.value(query, feature_version, photo_id)

    def photos(self, photo_id: int | None = None) -> list[Photo]:
        """Return one photo's files, or all that are embedded, as they were when last indexed."""
        if photo_id is not None:
            return self.copies_of([int(photo_id)])[photo_id]
        return [photo for _, photo in self._photos("NOT waiting")]

    def copies_of(self, photo_ids: Sequence[int]) -> dict[int, list[Photo]]:
        copies: dict[int, list[Photo]] = {photo_id: [] for photo_id in photo_ids}
        for photo_id, photo in self._photos(f"photo_id {_LISTED}", json.dumps(photo_ids)):
            copies[photo_id].append(photo)
        return copies

    def _photos(self, only: str, *given: object) -> list[tuple[int, Photo]]:
        query = f"""SELECT photo_id, path, size, mtime_ns / 1e9, width, height, label,
                spot,
                iif(waiting, 'w' || id, substr(digest, 1, {_KEY_DIGITS})),
                taken_at, taken_at_source, lat, lon,
                (SELECT json_group_array(name) FROM faces WHERE faces.path = files.path),
                taken_until, rating, favourite, camera, kind
            FROM files JOIN photos ON photo_id = id LEFT JOIN spots USING (spot)
            WHERE NOT missing AND {only} ORDER BY path"""
        rows = self.rows(query, *given)
        countries = {spot: self._country(spot) for spot in {row[7] for row in rows}}
        return [(row[0], _photo((*row[1:7], countries[row[7]], *row[8:]))) for row in rows]

    def _country(self, spot: int | None) -> Any:
        query = """SELECT name FROM place_spots CROSS JOIN places ON place_id = places.id
            WHERE spot = ? AND kind = 'country'"""
        return None if spot is None else self.value(query, spot)

    def id_of_key(self, key: str) -> int | None:
        found: int | None = None
        if re.fullmatch(r"w\d{1,18}", key, re.ASCII):
            found = self.value(
                "SELECT photo_id FROM files WHERE photo_id = ? AND waiting", int(key[1:])
            )
        elif re.fullmatch(f"[0-9a-f]{{{_KEY_DIGITS}}}", key):  # a video comes before its frames
            query = "SELECT id FROM photos WHERE digest BETWEEN ?1 AND ?1 || 'g' ORDER BY digest"
            found = self.value(query, key)
        return found

    def id_if_unchanged(self, path: str) -> int | None:
        """Return a file's photo, if the file is on disk just as it was indexed."""
        query = "SELECT photo_id FROM files WHERE (path, size, mtime_ns, ctime_ns) = (?, ?, ?, ?)"
        try:
            found: int | None = self.value(query, os.fsencode(path), *Stamp.of(Path(path).stat()))
        except (OSError, ValueError):
            return None
        return found

    def skipped(self) -> list[tuple[str, str]]:
        """Return each unusable file's path and reason."""
        query = "SELECT path, skip_reason FROM files WHERE photo_id IS NULL AND NOT missing"
        return sorted((os.fsdecode(path), reason) for path, reason in self.rows(query))

    def _change_files(self, statement: str, paths: Iterable[str]) -> None:
        if rows := [(os.fsencode(path),) for path in paths]:
            with self.transaction(write=True) as db:
                db.executemany(statement, rows)
                self.new_revision()

    def new_revision(self) -> None:
        # Random, not counted: a database restored from a backup must not meet a later gallery.
        self.put_setting("revision", os.urandom(8).hex())


def file_on_disk(copies: list[Photo]) -> Photo | None:
    """Return the existing copy of a photo that has the best metadata."""

    def ignorance(file: Photo) -> tuple[int, int]:
        source = file.capture.taken_at_source
        return SOURCE_NAMES.index(source or SOURCE_NAMES[-1]), -len(file.capture.people)

    files = sorted(copies, key=ignorance)
    # Path.exists would raise for a folder that may not be entered.
    return next((file for file in files if os.path.exists(file.path)), None)  # noqa: PTH110


def _known_file(row: tuple[Any, ...]) -> KnownFile:
    return KnownFile(row[0], Stamp(*row[1:4]), *row[4:])


def _photo(row: Any) -> Photo:
    path, *known = row[:8]
    taken_at, source, lat, lon, people, until, rating, favourite, camera, kind = row[8:]
    names = tuple(sorted(json.loads(people))) if people != "[]" else ()
    capture = Capture(
        taken_at, source, lat, lon, names, until, rating, bool(favourite), camera, kind
    )
    return Photo(os.fsdecode(path), *known, capture)  # type: ignore[call-arg]
