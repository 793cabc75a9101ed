"""Writing the workers' readings into the library, and counting them."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice

from cookbook.core.display import Blocks, Report
from cookbook.core.processes import parallel_map
from cookbook.core.progress import track, warn
from cookbook.inputs.capture import FoundFile
from cookbook.inputs.metadata import completed
from cookbook.photos.library.reading import Content, Failure, PhotoReader, Reading, describe
from cookbook.photos.library.store import Store
from cookbook.photos.library.survey import Job, Worklist

_COMMIT_SECONDS = 1.0
_COMMIT_FILES = 1024
_MANY_COPIES = 16
_DESCRIBED_AT_ONCE = 256

_Batch = list[tuple[Reading, Content | Failure]]


@dataclass
class IndexCounts(Report):
    """What indexing did. The first four add up to the files found.

    Attributes:
        embedded: Photos that went through the image tower.
        unchanged: Files that were known already, also when touched or moved.
        duplicates: New files whose content is in the library.
        skipped: Files that cannot be used. `status` gives the reasons.
        missing: Photos indexed earlier under these folders, and not there now.
        ignored: Files of no supported kind, such as documents.
        faces: The faces that this run found. None in a library without faces.
    """

    embedded: int = 0
    unchanged: int = 0
    duplicates: int = 0
    skipped: int = 0
    missing: int = 0
    ignored: int = 0
    faces: int | None = None

    def as_json(self) -> dict[str, int]:
        return {name: count for name, count in vars(self).items() if count is not None}

    def blocks(self) -> Blocks:
        yield ", ".join(f"{count:,} {name}" for name, count in self.as_json().items())


def describe_all(store: Store, work: Worklist, threads: int) -> None:
    """Read the headers first, so that dates, places and words are found before any embedding."""
    count = work.count_undescribed()
    label = "Reading dates and places" if count > _DESCRIBED_AT_ONCE else None
    found = parallel_map(describe, work.undescribed(), threads)
    with deferred_interrupt(lambda: None) as interrupted, closing(found):
        described = track(found, label, count) if label else found
        while not interrupted() and (batch := list(islice(described, _DESCRIBED_AT_ONCE))):
            with store.transaction(write=True):
                for file, capture in batch:
                    if capture:
                        store.put_description(file, capture)


@dataclass
class Recorder:
    """Commits the workers' readings about once a second, so that a kill loses little."""

    store: Store
    reader: PhotoReader
    feature_version: str
    counts: IndexCounts
    moved_from: set[str] = field(default_factory=set)  # folders
    # For content with many files, those that are gone. Looking for each copy would be quadratic.
    _gone: dict[str, list[str]] = field(default_factory=dict)

    def read_all(self, work: Worklist) -> None:
        with deferred_interrupt(self.reader.embedder.close) as interrupted:
            self._read_until(work, interrupted)

    def _read_until(self, work: Worklist, interrupted: Callable[[], bool]) -> None:
        embedder = self.reader.embedder
        batch: _Batch = []
        due = time.monotonic() + _COMMIT_SECONDS
        readings = parallel_map(self.reader.read, work.to_read(), embedder.threads)
        with closing(readings), closing(embedder):
            for reading in track(readings, "Indexing", work.count(Job.READ)):
                pending = reading.outcome
                outcome = pending.result() if isinstance(pending, Future) else pending
                if interrupted():
                    break
                batch.append((reading, outcome))
                if time.monotonic() >= due or len(batch) >= _COMMIT_FILES:
                    self._commit(batch)
                    batch, due = [], time.monotonic() + _COMMIT_SECONDS
        self._commit(batch)

    def _commit(self, batch: _Batch) -> None:
        with self.store.transaction(write=True):
            for reading, outcome in batch:
                if isinstance(outcome, Failure):
                    self._record_failure(reading.file, outcome)
                else:
                    assert reading.digest
                    self._record_photo(reading.file, reading.digest, outcome)
        for reading, _ in batch:
            if reading.digest:
                self.reader.forget(reading.digest)

    def _record_failure(self, file: FoundFile, failure: Failure) -> None:
        warn(f"Skipped {file.path}: {failure.reason}.")
        if failure.passing:  # a stamp that no file has makes the next run read it again
            file = file._replace(stamp=file.stamp._replace(size=-1))
        self.store.put_skipped_file(file, failure.reason)
        self.counts.skipped += 1

    def _record_photo(self, file: FoundFile, digest: str, read: Content) -> None:
        store, version = self.store, self.feature_version
        if read.looks and read.vectors and not store.has_vector(digest, version):
            if frames := {at: vector for at, vector in read.vectors.items() if at is not None}:
                store.add_frames(digest, read.looks, version, frames)
            else:
                store.add_vector(digest, read.looks, version, read.vectors[None])
            self.counts.embedded += read.is_embedded
            self.counts.unchanged += not read.is_embedded
        else:
            if read.looks and not read.vectors:
                store.put_photo(digest, read.looks)
            is_known = self._is_no_new_copy(file.path, digest)
            self.counts.unchanged += is_known
            self.counts.duplicates += not is_known
        store.put_photo_file(file, digest, completed(read.capture, file))

    def _is_no_new_copy(self, new_path: str, digest: str) -> bool:
        """Return whether known content stayed or moved. It moved if one of its paths is gone."""
        if self.store.file_has_content(new_path, digest):
            return True
        if (gone := self._gone.get(digest)) is None:
            holders = self.store.files_with_content(digest)
            if not holders:
                return True
            gone = [path for path in holders if not os.path.lexists(path)]
            if len(holders) >= _MANY_COPIES:
                self._gone[digest] = gone
        if not gone:
            return False
        self.moved_from.add(gone[-1].rpartition("/")[0])
        self.store.remove_files([gone.pop()])
        return True


@contextmanager
def deferred_interrupt(on_request: Callable[[], None]) -> Iterator[Callable[[], bool]]:
    """Yield whether Ctrl-C was pressed, and raises it at the end. A second one acts at once.

    Raised anywhere, it can leave a lock held, and the threads that need it then never end.
    """
    requested = False

    def note(*_: object) -> None:
        nonlocal requested
        requested = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        on_request()

    is_main = threading.current_thread() is threading.main_thread()
    ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, note)
    try:
        yield lambda: requested
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if requested:
        raise KeyboardInterrupt
