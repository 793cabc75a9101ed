"""Bringing a library up to date with folders of photos."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from cookbook.core.bundle import Bundle
from cookbook.core.parallel import parallel_map, usable_cores
from cookbook.core.progress import announce, track
from cookbook.core.snapshot_file import load_snapshot
from cookbook.core.text import counted
from cookbook.library.folder import Library, is_library, reading_library, writing_library
from cookbook.library.reading import Content, Failure, PhotoReader, Reading
from cookbook.library.store import Store
from cookbook.library.survey import Survey, survey_elsewhere, survey_folders
from cookbook.library.walk import FoundFile, no_photos, not_a_folder, walk_photos
from cookbook.runtimes.loading import load_image_encoder, load_text_encoder

_COMMIT_SECONDS = 1.0


@dataclass
class IndexCounts:
    """The first four add up to the files found."""

    embedded: int = 0
    unchanged: int = 0
    duplicates: int = 0
    skipped: int = 0
    missing: int = 0


def check_folders(folders: Sequence[Path], library: Path) -> list[Path]:
    """Refuse a mistyped folder before anything is built. One indexed before may be unplugged."""
    roots = [Path(os.path.realpath(folder)) for folder in folders]
    for folder, root in zip(folders, roots, strict=True):
        if not root.is_dir() and not _was_indexed(root, library):
            raise not_a_folder(folder)
    errors: list[OSError] = []
    found_one = next(walk_photos(roots, lambda _, error: errors.append(error)), None)
    if not found_one and not any(_was_indexed(root, library) for root in roots):
        raise errors[0] if errors else no_photos(folders)
    return roots


def index_folders(
    folders: Sequence[Path],
    library_folder: Path,
    bundle: Bundle | None,
    *,
    threads: int | None = None,
    warn: Callable[[str], None] = announce,
) -> IndexCounts:
    """Embed what is new or changed, with `bundle` or else the library's own."""
    roots = check_folders(folders, library_folder)
    threads = threads or usable_cores()
    with writing_library(library_folder) as library:
        store, before = library.store, library.store.active()
        bundle = bundle or library.open_bundle(library.active().bundle_id)
        version = bundle.snapshot.feature_version
        new_bundle = not before or before.bundle_id != bundle.id

        survey = survey_folders(store, roots, version)
        if before and before.feature_version != version:
            warn(_describe_change(library, bundle))
            survey_elsewhere(store, survey, version)
        for warning in survey.warnings:
            warn(warning)

        if new_bundle:
            load_text_encoder(bundle)  # for its probes: better to learn now than after indexing
        reader = _load_reader(bundle, store, threads) if survey.to_read or new_bundle else None
        library.keep_copy(bundle)
        if not before:
            store.activate(bundle.id, version)
        counts = IndexCounts(unchanged=survey.unchanged, skipped=survey.still_skipped)
        store.set_missing(survey.returned, False)
        if reader and survey.to_read:
            _Recorder(store, reader, version, survey, counts, warn).read_all(threads)
        del reader  # frees the model before the gallery is built

        counts.missing = _note_absent(store, survey, warn)
        if before and new_bundle:
            store.activate(bundle.id, version)
        with store.transaction():
            library.gallery(library.active(), bundle.snapshot.model.dimension)
    return counts


def _was_indexed(root: Path, folder: Path) -> bool:
    if not is_library(folder):
        return False
    with reading_library(folder) as library:
        return bool(library.store.files_under(root, feature_version=""))


def _load_reader(bundle: Bundle, store: Store, threads: int) -> PhotoReader:
    # One photo a core beats all cores on one photo, and the workers share the weights.
    encoder = load_image_encoder(bundle, threads=1, callers=threads)
    version = bundle.snapshot.feature_version
    recipe = bundle.snapshot.preprocessing
    return PhotoReader(encoder, recipe, lambda digest: store.has_vector(digest, version))


def _describe_change(library: Library, bundle: Bundle) -> str:
    try:
        old = load_snapshot(library.bundle_folder(library.active().bundle_id))
        difference = f" (it differs in {', '.join(old.differing_keys(bundle.snapshot))})"
    except ValueError:
        difference = ""
    return (
        f"This bundle makes other vectors than the library's{difference}. Every photo gets a new "
        "vector beside its old one, and searches use the old ones until all are done."
    )


def _note_absent(store: Store, survey: Survey, warn: Callable[[str], None]) -> int:
    store.set_missing((path for path, row in survey.absent.items() if not row.missing), True)
    missing = sum(not row.skipped for row in survey.absent.values())
    if missing:
        warn(
            f"{counted(missing, 'photo')} indexed earlier cannot be found. Is a drive unplugged? "
            "Searches leave them out, and their vectors are kept."
        )
    return missing


@dataclass
class _Recorder:
    """Commits the workers' readings about once a second, so that a kill loses little."""

    store: Store
    reader: PhotoReader
    feature_version: str
    survey: Survey
    counts: IndexCounts
    warn: Callable[[str], None]

    def read_all(self, threads: int) -> None:
        files = self.survey.to_read
        batch: list[tuple[Reading, Content | Failure | None]] = []
        due = time.monotonic() + _COMMIT_SECONDS
        with closing(parallel_map(self.reader.read, files, threads)) as readings:
            for reading in track(readings, "Indexing", len(files)):
                outcome = reading.outcome
                batch.append(
                    (reading, outcome.result() if isinstance(outcome, Future) else outcome)
                )
                if time.monotonic() >= due:
                    self._commit(batch)
                    batch, due = [], time.monotonic() + _COMMIT_SECONDS
        self._commit(batch)

    def _commit(self, batch: list[tuple[Reading, Content | Failure | None]]) -> None:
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
        self.warn(f"Skipped {file.path}: {failure.reason}.")
        if failure.passing:  # a stamp that no file has makes the next run read it again
            file = file._replace(stamp=file.stamp._replace(size=-1))
        self.store.put_file(file, skip_reason=failure.reason)
        self.counts.skipped += 1

    def _record_photo(self, file: FoundFile, digest: str, content: Content | None) -> None:
        if content and not self.store.has_vector(digest, self.feature_version):
            self.store.add_vector(digest, content.metadata, self.feature_version, content.vector)
            self.counts.embedded += 1
        elif self._is_no_new_copy(file.path, digest):
            self.counts.unchanged += 1
        else:
            self.counts.duplicates += 1
        self.store.put_file(file, digest=digest)

    def _is_no_new_copy(self, new_path: str, digest: str) -> bool:
        """Known content at a new path has moved, if one of its old paths is gone."""
        holders = self.store.files_with_content(digest)
        if new_path in holders or not holders:
            return True
        for path in holders:
            if not os.path.lexists(path):
                self.store.remove_files([path])
                self.survey.absent.pop(path, None)
                return True
        return False
