"""What a run of indexing has to do. It is a temporary table, so memory stays level."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path

from cookbook.core.text import counted
from cookbook.inputs.folders import FoundFile, Listed, Stamp, found_file, list_photos, outermost
from cookbook.inputs.metadata import find_sidecars
from cookbook.photos.library.database import Database
from cookbook.photos.library.exclusions import Exclusions
from cookbook.photos.library.store import KnownFile, Store

_PAGE = 1024


class Job(IntEnum):
    READ = 0
    RETURNED = 1  # was missing, and is back unchanged
    ABSENT = 2
    EXCLUDED = 3


class Worklist:
    """A path has one job, the first that it was given."""

    def __init__(self, database: Database) -> None:
        self._database = database
        columns = "job, path BLOB UNIQUE, size, mtime_ns, ctime_ns, sidecars"
        database.rows(f"CREATE TEMP TABLE worklist ({columns})")

    def add(self, job: Job, file: Listed | bytes) -> None:
        row = (file, 0, 0, 0, "") if isinstance(file, bytes) else file
        self._database.rows("INSERT OR IGNORE INTO worklist VALUES (?, ?, ?, ?, ?, ?)", job, *row)

    def count(self, *jobs: Job) -> int:
        counts = dict(self._database.rows("SELECT job, count(*) FROM worklist GROUP BY job"))
        return sum(counts.get(job, 0) for job in jobs)

    def paths(self, job: Job) -> Iterator[list[str]]:
        """Yield a job's paths, in pages."""
        return ([os.fsdecode(file[0]) for file in page] for page in self._pages(job))

    def to_read(self) -> Iterator[FoundFile]:
        return (found_file(file) for page in self._pages(Job.READ) for file in page)

    def _pages(self, job: Job) -> Iterable[list[Listed]]:
        last = 0
        query = "SELECT rowid, * FROM worklist WHERE rowid > ? AND job = ? ORDER BY 1 LIMIT ?"
        while rows := self._database.rows(query, last, job, _PAGE):
            last = rows[-1][0]
            yield [row[2:] for row in rows]


class Survey:
    """Fills a worklist by comparing folders with rows. It opens no photo, and changes no row."""

    def __init__(self, store: Store, feature_version: str, *, upgrading: bool) -> None:
        self._store, self._version, self._upgrading = store, feature_version, upgrading
        self.work = Worklist(store)
        self.unchanged = self.still_skipped = 0
        self.warnings: list[str] = []
        self._rows_met = 0  # of those not marked as missing
        self._unreadable: list[str] = []

    def look(self, roots: Sequence[Path], exclusions: Exclusions) -> None:
        """Look under `roots`. Without roots, and in an upgrade, look at the library's files."""
        with self._store.transaction():
            present = [root for root in roots if os.path.isdir(root)]  # noqa: PTH112  never raises
            excluded = exclusions.matches if exclusions.patterns else None
            for files in list_photos(present, self._keep_rows_under, excluded):
                self._compare(files)
            tops = outermost(roots)
            recorded = sum(self._store.count_rows(root) for root in tops)
            newly = exclusions.patterns != Exclusions.stored_in(self._store).patterns
            if self._rows_met < recorded or newly:
                for root in tops:
                    self._find_absent(root, exclusions)
            if self._upgrading or not roots:
                self._look_at_rows(only_without_vector=bool(roots))

    def _compare(self, files: list[Listed]) -> None:
        others = self._store.not_current(files, self._version)
        self.unchanged += len(files) - len(others)
        self._rows_met += len(files) - len(others)
        for file in others:
            before = self._store.known_file(file[0], self._version)
            self._rows_met += bool(before and not before.missing)
            self._add(file, before)

    def _add(self, file: Listed, before: KnownFile | None) -> None:
        # Other preprocessing may decode what this one could not.
        if not before or not before.is_current(file) or (self._upgrading and before.skipped):
            self.work.add(Job.READ, file)
            return
        self.still_skipped += before.skipped
        self.unchanged += not before.skipped
        if before.missing:
            self.work.add(Job.RETURNED, file)

    def _keep_rows_under(self, path: str, error: OSError) -> None:
        # What cannot be listed is not known to be gone.
        self.warnings.append(f"Cannot read {path}: {error.strerror}. It is left as it was.")
        self._unreadable.append(f"{path}/")

    def _find_absent(self, root: Path, exclusions: Exclusions) -> None:
        unreadable = tuple(self._unreadable)
        for row in self._store.files_under(root, self._version):
            path = os.fsdecode(row.path)
            if exclusions.patterns and exclusions.covers(path, str(root)):
                self.work.add(Job.EXCLUDED, row.path)
            # A file that a link led to from another root is not walked twice, and is not gone.
            elif not (row.missing or f"{path}/".startswith(unreadable) or _stamp_now(row.path)):
                self.work.add(Job.ABSENT, row.path)

    def _look_at_rows(self, *, only_without_vector: bool) -> None:
        unreachable = 0
        for row in self._store.files_under(None, self._version):
            if only_without_vector and row.has_vector:
                continue
            if stamp := _stamp_now(row.path):
                self._add((row.path, *stamp, find_sidecars(os.fsdecode(row.path)).stamp), row)
                continue
            unreachable += not (row.skipped or row.has_vector)
            if not row.missing:
                self.work.add(Job.ABSENT, row.path)
        if self._upgrading and unreachable:
            self.warnings.append(
                f"{counted(unreachable, 'photo')} cannot be reached, and will lack a new vector. "
                "Index their folders when they are back."
            )


def _stamp_now(path: bytes) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116  a Path takes no bytes
    except OSError:
        return None
    return Stamp.of(status) if stat.S_ISREG(status.st_mode) else None
