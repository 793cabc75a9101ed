"""Writing the workers' readings into the library, and counting them."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cookbook.core.display import Blocks, Report
from cookbook.core.processes import parallel_map
from cookbook.core.progress import track, warn
from cookbook.inputs.folders import FoundFile
from cookbook.inputs.metadata import Capture, apply_sidecars
from cookbook.photos.library.places import PlaceGrouper
from cookbook.photos.library.reading import Content, Failure, PhotoReader, Reading
from cookbook.photos.library.store import Store
from cookbook.photos.library.survey import Job, Worklist

_COMMIT_SECONDS = 1.0
_COMMIT_FILES = 1024
_MANY_COPIES = 16

_Batch = list[tuple[Reading, Content | Capture | Failure]]


@dataclass
class IndexCounts(Report):
    """What indexing did. The first four add up to the files found.

    Attributes:
        embedded: Photos that went through the image tower.
        unchanged: Files that were known already, also when touched or moved.
        duplicates: New files whose content is in the library.
        skipped: Files that cannot be used. `status` gives the reasons.
        missing: Photos indexed earlier under these folders, and not there now.
    """

    embedded: int = 0
    unchanged: int = 0
    duplicates: int = 0
    skipped: int = 0
    missing: int = 0

    def blocks(self) -> Blocks:
        yield ", ".join(f"{count:,} {name}" for name, count in self.as_json().items())


@dataclass
class Recorder:
    """Commits the workers' readings about once a second, so that a kill loses little."""

    store: Store
    reader: PhotoReader
    places: PlaceGrouper
    feature_version: str
    counts: IndexCounts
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

    def _record_photo(self, file: FoundFile, digest: str, read: Content | Capture) -> None:
        if isinstance(read, Content) and not self.store.has_vector(digest, self.feature_version):
            self.store.add_vector(digest, read.size, self.feature_version, read.vector)
            self.counts.embedded += 1
        elif self._is_no_new_copy(file.path, digest):
            self.counts.unchanged += 1
        else:
            self.counts.duplicates += 1
        embedded = read.capture if isinstance(read, Content) else read
        capture = apply_sidecars(embedded, file.sidecars)
        capture = capture.with_file(Path(file.path).name, file.stamp.mtime_ns)
        self.store.put_photo_file(file, digest, capture)
        self.places.add(capture.lat, capture.lon)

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
