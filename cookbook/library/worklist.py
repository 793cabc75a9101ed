"""What a run of indexing has to do. It is a temporary table, so memory stays level."""

import os
from collections.abc import Iterable, Iterator
from enum import IntEnum

from cookbook.library.database import Database
from cookbook.library.walk import FoundFile, Listed, found_file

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
        with database.transaction() as db:
            db.execute(
                """CREATE TEMP TABLE worklist
                (job, path BLOB UNIQUE, size, mtime_ns, ctime_ns, sidecars)"""
            )

    def add(self, job: Job, file: Listed | bytes) -> None:
        row = (file, 0, 0, 0, "") if isinstance(file, bytes) else file
        with self._database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO worklist VALUES (?, ?, ?, ?, ?, ?)", (job, *row))

    def count(self, *jobs: Job) -> int:
        with self._database.transaction() as db:
            counts = dict(db.execute("SELECT job, count(*) FROM worklist GROUP BY job"))
        return sum(counts.get(job, 0) for job in jobs)

    def paths(self, job: Job) -> Iterator[list[str]]:
        """In pages."""
        return ([os.fsdecode(file[0]) for file in page] for page in self._pages(job))

    def to_read(self) -> Iterator[FoundFile]:
        return (found_file(file) for page in self._pages(Job.READ) for file in page)

    def _pages(self, job: Job) -> Iterable[list[Listed]]:
        last = 0
        while True:
            with self._database.transaction() as db:
                rows = db.execute(
                    "SELECT rowid, * FROM worklist WHERE rowid > ? AND job = ? ORDER BY 1 LIMIT ?",
                    (last, job, _PAGE),
                ).fetchall()
            if not rows:
                return
            last = rows[-1][0]
            yield [row[2:] for row in rows]
