"""What a run of indexing has to do. It is a temporary table, so memory stays level."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from cookbook.core.text import counted
from cookbook.inputs.capture import FoundFile, Listed, Stamp
from cookbook.inputs.folders import DERIVED, Walk, outermost
from cookbook.inputs.media import EXTRA_SUFFIXES, readable_suffixes
from cookbook.inputs.sidecars import Sidecars
from cookbook.photos.library.database import Database
from cookbook.photos.library.exclusions import Exclusions
from cookbook.photos.library.store import KnownFile, Store

_PAGE = 1024
_COLUMNS = "work.path, work.size, work.mtime_ns, work.ctime_ns, work.sidecars"
_TO_READ = "worklist work LEFT JOIN files USING (path) WHERE job = 0"
# New files, and unchanged ones that an older release read. An edited one keeps its row until it is
# read whole, as its vector may still be good.
_UNDESCRIBED = f"""{_TO_READ} AND (files.path IS NULL OR photo_id AND CASE
    WHEN (files.size, files.mtime_ns, files.ctime_ns) = (work.size, work.mtime_ns, work.ctime_ns)
    THEN files.sidecars IS NULL OR waiting AND (missing OR files.sidecars != work.sidecars)
    ELSE waiting END)"""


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
        pages = self._pages(f"worklist work WHERE job = {job:d}", "work.rowid")
        return ([os.fsdecode(file[0]) for file in page] for page in pages)

    def count_undescribed(self) -> int:
        return int(self._database.value(f"SELECT count(*) FROM {_UNDESCRIBED}"))

    def undescribed(self) -> Iterator[FoundFile]:
        pages = self._pages(_UNDESCRIBED, "work.rowid")
        return (FoundFile.of(file) for page in pages for file in page)

    def to_read(self) -> Iterator[FoundFile]:
        """Yield the files that wait, and then the others. Of each, the newest photos come first."""
        order = "waiting IS 0, taken_at DESC, work.rowid"
        return (FoundFile.of(file) for page in self._pages(_TO_READ, order) for file in page)

    def _pages(self, source: str, order: str) -> Iterable[list[Listed]]:
        database, last = self._database, 0
        database.rows("DROP TABLE IF EXISTS temp.queue")
        database.rows(
            f"CREATE TEMP TABLE queue AS SELECT {_COLUMNS} FROM {source} ORDER BY {order}"
        )
        query = "SELECT rowid, * FROM queue WHERE rowid > ? ORDER BY 1 LIMIT ?"
        while rows := database.rows(query, last, _PAGE):
            last = rows[-1][0]
            yield [row[1:] for row in rows]


class Survey:
    """Fills a worklist by comparing folders with rows. It opens no photo, and changes no row."""

    def __init__(self, store: Store, feature_version: str, *, upgrading: bool) -> None:
        self._store, self._version, self._upgrading = store, feature_version, upgrading
        self.work = Worklist(store)
        self.unchanged = self.still_skipped = self.ignored = 0
        self.warnings: list[str] = []
        self._rows_met = 0  # of those not marked as missing
        self._unreadable: list[str] = []

    def look(self, roots: Sequence[Path], exclusions: Exclusions, *, everywhere: bool) -> None:
        """Look under `roots`, and with `everywhere` at the library's other files too."""
        with self._store.transaction():
            present = [root for root in roots if os.path.isdir(root)]  # noqa: PTH112  never raises
            excluded = exclusions.matches if exclusions.patterns else None
            walk = Walk(self._keep_rows_under, readable_suffixes(), excluded)
            for files in walk.batches(present):
                self._compare(files)
            self._count_ignored(walk)
            tops = outermost(roots)
            recorded = sum(self._store.count_rows(root) for root in tops)
            newly = exclusions.patterns != Exclusions.stored_in(self._store).patterns
            if self._rows_met < recorded or newly:
                for root in tops:
                    self.find_absent(root, exclusions)
            if everywhere:
                self._look_at_rows(only_unfinished=bool(roots))

    def _count_ignored(self, walk: Walk) -> None:
        self.ignored = walk.others.total()
        for extra, suffixes in EXTRA_SUFFIXES.items():
            if count := sum(walk.others[suffix] for suffix in suffixes):
                self.warnings.append(
                    f"Left out {counted(count, f'{extra} file')}. To read them, run in a clone of "
                    f"the project: pip install '.[{extra}]'"
                )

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

    def find_absent(self, root: Path, exclusions: Exclusions) -> None:
        unreadable = tuple(self._unreadable)
        for row in self._store.files_under(root, self._version):
            path = os.fsdecode(row.path)
            is_derived = DERIVED.search(row.path, len(bytes(root).rstrip(b"/")))
            if is_derived or (exclusions.patterns and exclusions.covers(path, str(root))):
                self.work.add(Job.EXCLUDED, row.path)
            # A file that a link led to from another root is not walked twice, and is not gone.
            elif not (row.missing or f"{path}/".startswith(unreadable) or _stamp_now(row.path)):
                self.work.add(Job.ABSENT, row.path)

    def _look_at_rows(self, *, only_unfinished: bool) -> None:
        unreachable, sidecars_in = 0, lru_cache(16)(Sidecars.listed_in)
        for row in self._store.files_under(None, self._version):
            if only_unfinished and row.has_vector and row.sidecars is not None:
                continue
            if stamp := _stamp_now(row.path):
                folder, name = os.path.split(os.fsdecode(row.path))
                self._add((row.path, *stamp, sidecars_in(folder).stamp_for(name)), row)
                continue
            unreachable += not (row.skipped or row.has_vector)
            if not row.missing:
                self.work.add(Job.ABSENT, row.path)
        if self._upgrading and unreachable:
            self.warnings.append(
                f"{counted(unreachable, 'photo')} cannot be reached, and will lack a new vector. "
                "Index their folders when they are back."
            )


def known_roots(store: Store) -> list[Path]:
    """Return the folders that were indexed. An older format kept only those that hold photos."""
    roots = outermost(store.roots())
    inside = sum(
        store.count_rows(root) + store.count_files(missing=True, root=root) for root in roots
    )
    if inside == store.value("SELECT count(*) FROM files WHERE photo_id OR NOT missing"):
        return roots
    paths = (DERIVED.split(row.path, 1) for row in store.files_under(None, ""))
    folders = {parts[0] if len(parts) > 1 else parts[0].rpartition(b"/")[0] for parts in paths}
    return outermost([*roots, *(Path(os.fsdecode(folder or b"/")) for folder in sorted(folders))])


def _stamp_now(path: bytes) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116  a Path takes no bytes
    except OSError:
        return None
    return Stamp.of(status) if stat.S_ISREG(status.st_mode) else None
