"""Finding what is damaged in a library, and mending what the photos can tell again."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cookbook.core.errors import DamagedError, InputError
from cookbook.core.files import atomic_file, fast_digest
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.photos.library import checksums
from cookbook.photos.library.checksums import is_unit_vector, table_checksum, vector_checksum
from cookbook.photos.library.database import bundle_copies
from cookbook.photos.library.folder import CHECKED, OpenLibrary, reading_library
from cookbook.photos.library.galleries import damaged_galleries, remove_galleries
from cookbook.photos.library.schema import FORMAT
from cookbook.photos.library.sqlite_file import RESTORE
from cookbook.photos.library.store import MEND, WAITING, Store

_WORDS = "words"


@dataclass(frozen=True)
class Damage:
    file: str
    problem: str
    fix: str


@dataclass(frozen=True)
class _Findings:
    tables: list[str]
    vectors: list[int]  # rowids

    def phrases(self) -> list[str]:
        vectors = [counted(len(self.vectors), "vector")] if self.vectors else []
        return [*(f"the table {table}" for table in self.tables), *vectors]


def find_damage(folder: Path) -> list[Damage]:
    """Check everything, and write nothing."""
    found = []
    try:
        with reading_library(folder) as library:
            if library.store.format < FORMAT:
                warn("This library gets its checksums at the next 'cookbook index'.")
            problems = _inspect(library.store).phrases()
            found += [Damage(str(library.store.path), problem, MEND) for problem in problems]
            found += [
                Damage(str(file), "its checksum", MEND) for file in damaged_galleries(library)
            ]
            active = library.active().bundle_id
            for name in sorted({active, *(copy.name for copy in bundle_copies(folder))}):
                try:
                    library.open_bundle(name)
                except InputError as error:
                    prune = "No search uses it. Remove it with: cookbook prune --old-versions"
                    copy = str(library.bundle_folder(name))
                    cause = str(error.__cause__ or error.cause)
                    found.append(Damage(copy, cause, error.fix if name == active else prune))
    except DamagedError as error:
        found.append(Damage(str(folder / "library.sqlite"), error.cause, RESTORE))
    return found


def refuse_damage(library: OpenLibrary) -> None:
    """For a command that writes, and cannot mend."""
    if not _is_as_checked(library) and (problems := _inspect(library.store).phrases()):
        raise library.store.damaged(", ".join(problems), MEND)


def mend(library: OpenLibrary) -> bool:
    """Drop whatever is damaged, so that indexing makes it again. Return whether it was checked."""
    store = library.store
    for file in damaged_galleries(library):
        warn(f"{file} is damaged, and is made again.")
        file.unlink()
    if _is_as_checked(library):
        return False
    if not (problems := (found := _inspect(store)).phrases()):
        return True
    warn(f"{store.path} is damaged ({', '.join(problems)}). That is made again from the photos.")
    remove_galleries(library)
    with store.resealing() as db:
        db.executemany("DELETE FROM vectors WHERE rowid = ?", ([row] for row in found.vectors))
        _drop_damaged_rows(db, set(found.tables))
        store.put_setting("mending", "yes")
        store.new_revision()
    return True


def note_as_checked(library: OpenLibrary) -> None:
    """Record the file's digest, so that the next command need not read each row."""
    with suppress(OSError), atomic_file(library.folder / CHECKED) as stream:
        stream.write(fast_digest(library.store.path).encode())


def _is_as_checked(library: OpenLibrary) -> bool:
    try:
        return (library.folder / CHECKED).read_bytes() == fast_digest(library.store.path).encode()
    except OSError:
        return False


def _inspect(store: Store) -> _Findings:
    """Return what can be mended. Any other damage is raised."""
    with store.transaction() as db, _any_text(db):
        store.check_structure()
        if store.format < FORMAT:
            rows = db.execute("SELECT rowid, vector FROM vectors")
            return _Findings([], [rowid for rowid, blob in rows if not is_unit_vector(blob)])
        sums = dict(db.execute("SELECT * FROM checksums"))
        tables = [name for name in checksums.TABLES if sums.get(name) != table_checksum(db, name)]
        if own := [name for name in tables if name in checksums.OWN]:
            raise store.damaged(f"the table {own[0]}, which no photo can tell again")
        rows = db.execute(
            """SELECT vectors.rowid, checksum, feature_version, photo_id, vector
            FROM vectors LEFT JOIN vector_checksums USING (feature_version, photo_id)"""
        )
        bad = [row[0] for row in rows if row[1] is None or row[1] != vector_checksum(*row[2:])]
        return _Findings(tables + ([] if _words_are_whole(db) else [_WORDS]), bad)


def _words_are_whole(db: sqlite3.Connection) -> bool:
    try:
        db.execute("INSERT INTO words (words, rank) VALUES ('integrity-check', 1)")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_BUSY")):
            warn("The index of words was not checked: the library is read-only, or being written.")
            return True
        return False
    return True


@contextmanager
def _any_text(db: sqlite3.Connection) -> Iterator[None]:
    db.text_factory = lambda raw: raw.decode(errors="surrogateescape")
    try:
        yield
    finally:
        db.text_factory = str


def _drop_damaged_rows(db: sqlite3.Connection, tables: set[str]) -> None:
    statements = ["DELETE FROM stacks"]
    if "frames" in tables:
        statements += [
            "DELETE FROM vectors WHERE photo_id IN (SELECT id FROM photos WHERE duration NOT NULL)",
            "DELETE FROM frames",
        ]
    if "photos" in tables:  # without a fingerprint, each is decoded and measured again
        statements.append("UPDATE photos SET picture = NULL, fingerprint = NULL, duration = NULL")
    if tables & {*checksums.METADATA, _WORDS}:
        statements += [
            *(f"DELETE FROM {table}" for table in ("faces", "labels", "file_labels", "cameras")),
            "INSERT INTO words (words) VALUES ('rebuild')",
            "DELETE FROM files WHERE photo_id IS NULL",
            f"""UPDATE files SET size = -1, mtime_ns = 0, ctime_ns = 0,
                favourite = 0, kind = 'photo',
                (sidecars, taken_at, taken_at_source, taken_until, lat, lon, spot, rating, camera)
                    = (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
                waiting = photo_id IN (SELECT id FROM photos WHERE digest GLOB '{WAITING}*')""",
        ]
    if tables & set(checksums.PLACES):
        statements += [f"DELETE FROM {table}" for table in checksums.PLACES]
    statements += [
        # A video is embedded whole, so one bad frame costs it its first.
        """DELETE FROM vectors WHERE rowid IN (SELECT video.rowid FROM frames
            JOIN vectors video ON video.photo_id = video_id
            JOIN vector_checksums sums ON sums.photo_id = frames.photo_id
                AND sums.feature_version = video.feature_version
            WHERE NOT EXISTS (SELECT 1 FROM vectors frame WHERE frame.photo_id = frames.photo_id
                AND frame.feature_version = video.feature_version))""",
        """DELETE FROM vector_checksums WHERE (feature_version, photo_id)
            NOT IN (SELECT feature_version, photo_id FROM vectors)""",
    ]
    for statement in statements:
        db.execute(statement)
