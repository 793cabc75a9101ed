"""Bringing a library up to date with folders of photos."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from cookbook.backends import RUNTIMES
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.diff import diff_snapshots
from cookbook.bundle.encoders import check_probes
from cookbook.bundle.snapshot_file import FILE_IN_BUNDLE, read_snapshot
from cookbook.bundle.writing import writing_bundle
from cookbook.core.display import abridged
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.processes import usable_cores
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.inputs.folders import Walk, no_photos, not_a_folder, outermost
from cookbook.inputs.media import EXTRA_SUFFIXES, readable_suffixes
from cookbook.photos.library.damage import mend, note_as_checked
from cookbook.photos.library.exclusions import Exclusions
from cookbook.photos.library.folder import (
    OpenLibrary,
    is_library,
    keep_copy,
    reading_library,
    writing_library,
)
from cookbook.photos.library.galleries import choose_structure, refresh_galleries
from cookbook.photos.library.places import group_places
from cookbook.photos.library.reading import Embedder, EmbedderKind, LocalEmbedder, PhotoReader
from cookbook.photos.library.recording import IndexCounts, Recorder, describe_all
from cookbook.photos.library.stacks import refresh_stacks
from cookbook.photos.library.store import Store
from cookbook.photos.library.survey import Job, Survey, Worklist, known_roots
from cookbook.photos.library.versions import (
    check_recordable,
    index_command,
    pending_bundle,
    record_library,
)
from cookbook.vectors.gallery import Structure

_KEYS_NAMED = 6

OpenEmbedder = Callable[[Bundle, EmbedderKind[Any]], AbstractContextManager[Embedder[Any]]]


class Stage(Protocol):
    """More work for the same run, once the photos can be searched."""

    def begin(self, library: OpenLibrary) -> None:
        """Record what was asked for, so that an interrupted run remembers it."""

    def embedder(self, bundle: Bundle, threads: int) -> LocalEmbedder:
        """Return one that also starts on its work, while each photo is decoded anyway."""

    def finish(
        self, library: OpenLibrary, open_embedder: OpenEmbedder, counts: IndexCounts
    ) -> None: ...


def check_folders(folders: Sequence[Path], library: Path) -> list[Path]:
    """Refuse a mistyped folder before anything is built. One indexed before may be unplugged."""
    roots = [Path(os.path.realpath(folder)) for folder in folders]
    with reading_library(library) if is_library(library) else nullcontext() as opened:
        known = set(opened.store.roots() if opened else ())

        def was_indexed(root: Path) -> bool:
            return root in known or bool(opened and any(opened.store.files_under(root, "")))

        for folder, root in zip(folders, roots, strict=True):
            if not root.is_dir() and not was_indexed(root):
                raise not_a_folder(folder)
        errors: list[OSError] = []
        walk = Walk(lambda _, error: errors.append(error), readable_suffixes())
        if not roots or next(walk.batches(roots), None) or any(map(was_indexed, roots)):
            return roots
    for extra, suffixes in EXTRA_SUFFIXES.items():
        if any(walk.others[suffix] for suffix in suffixes):
            fix = f"To read them, run in a clone of the project: pip install '.[{extra}]'"
            raise InputError(f"Found only {extra} files, which need the '{extra}' extra.", fix)
    raise errors[0] if errors else no_photos(folders)


def index_folders(
    folders: Sequence[Path],
    library_folder: Path,
    bundle: Bundle | None,
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    exclude: Sequence[str] = (),
    include: Sequence[str] = (),
    structure: Structure | None = None,
    stage: Stage | None = None,
) -> IndexCounts:
    """Embed what is new or changed, with `bundle` or else the library's own.

    With no folder and no change, the known folders are scanned again. Another bundle's vectors are
    built beside the old ones, and searches move to it in one transaction at the end.
    """
    roots = check_folders(folders, library_folder)
    with (
        _embedders(scheduler, threads, library_folder) as open_embedder,
        writing_library(library_folder, create=True) as library,
    ):
        store, named = library.store, bundle is not None
        check_recordable(library)
        was_inspected, untouched = mend(library), store.changes
        before = store.active()
        bundle = bundle or library.open_bundle(library.active().bundle_id)
        snapshot = bundle.search_snapshot
        version = snapshot.feature_version
        new_bundle = not before or before.bundle_id != bundle.id
        upgrading = before is not None and before.feature_version != version

        exclusions = Exclusions.stored_in(store).changed(exclude, include)
        for root in roots:
            exclusions.check_root(root)
        given, mending = roots, bool(store.setting("mending"))
        if not (roots or named or structure):
            roots = [root for root in known_roots(store) if not exclusions.holds(root)]
        survey = Survey(store, version, upgrading=upgrading)
        survey.look(roots, exclusions, everywhere=upgrading or mending or not roots)
        work, to_read = survey.work, survey.work.count(Job.READ)
        if before and new_bundle:
            warn(_describe_change(library, bundle, to_read if upgrading else None))
        elif not named and (pending := pending_bundle(library)):
            warn(f"An upgrade is unfinished. Resume it: {index_command(library.folder, pending)}")
        for warning in survey.warnings:
            warn(warning)

        if new_bundle:  # better to learn now than after indexing
            check_probes(bundle, ("text",) if scheduler else ("text", "image"))
        keep_copy(bundle, library.bundle_folder(bundle.id))
        with store.transaction(write=True):
            if not before:
                store.activate(bundle.id, version)
            elif named:  # naming the active bundle gives an unfinished upgrade up
                store.put_setting("upgrade", bundle.id if upgrading else "")
            if exclude or include:
                exclusions.store_in(store)
            if to_read:
                store.put_setting("stacked", "")
            store.add_roots(given)
            choose_structure(store, structure, snapshot if new_bundle else None)
        if stage:
            stage.begin(library)
        _apply_returns_and_exclusions(store, work)
        counts = IndexCounts(0, survey.unchanged, 0, survey.still_skipped, 0, survey.ignored)
        if to_read:
            describe_all(store, work, threads or usable_cores())
            group_places(store, bundle, warns=False)
            kind = stage.embedder if stage and not (upgrading or scheduler) else LocalEmbedder
            with open_embedder(bundle, kind) as embedder:
                reader = PhotoReader(embedder, store, version, snapshot.preprocessing)
                (recorder := Recorder(store, reader, version, counts)).read_all(work)
            _look_where_photos_left(store, survey, recorder.moved_from, exclusions)
            del embedder, reader, recorder  # frees the model before the gallery is built
        group_places(store, bundle, warns=bool(to_read))

        counts.missing = _note_absent(store, work, [] if upgrading else roots)
        if upgrading and counts.missing and not store.count_searchable(version):
            warn("No photo could be reached, so the library keeps its old version. Try again.")
            return counts
        if before and new_bundle:
            store.activate(bundle.id, version)
        if mending:
            store.put_setting("mending", "")
        refresh_stacks(store)
        refresh_galleries(library, snapshot)
        record_library(library)
        if was_inspected or store.changes != untouched:
            note_as_checked(library)
        if stage:
            stage.finish(library, open_embedder, counts)
    return counts


def _look_where_photos_left(
    store: Store, survey: Survey, folders: set[str], exclusions: Exclusions
) -> None:
    """Photos moved out of these folders, so what the library still has there may be gone too."""
    above = {each for folder in map(Path, folders) for each in (folder, *folder.parents)}
    for root in known_roots(store) if folders else ():
        if root in above:
            survey.find_absent(root, exclusions)


@contextmanager
def with_backend(bundle: Bundle, backend: str) -> Iterator[Bundle]:
    """Yield a temporary copy whose image tower runs on that backend. Its graphs are the same."""
    snapshot = bundle.search_snapshot
    tower = snapshot.image_tower
    if tower.backend == backend:
        yield bundle
        return
    if backend not in RUNTIMES[tower.runtime].devices:
        able = next(runtime.target for runtime in RUNTIMES.values() if backend in runtime.devices)
        raise InputError(
            f"Only {able} has the backend {backend}, and this bundle is for {tower.runtime}.",
            f"Make one with: cookbook export photo-search --to {able} --out FOLDER",
        )
    if tower.quantization:
        raise InputError("int8 needs the backend cpu.", f"Export the model in float for {backend}.")
    with tempfile.TemporaryDirectory() as scratch:
        moved = snapshot.changed(image_tower=tower.changed(backend=backend))
        with writing_bundle(Path(scratch, "bundle"), moved) as draft:
            for name in set(bundle.digests) - {FILE_IN_BUNDLE}:
                (draft / name).symlink_to(bundle.folder / name)
        yield Bundle.open(Path(scratch, "bundle"))


@contextmanager
def _embedders(scheduler: str | None, threads: int | None, library: Path) -> Iterator[OpenEmbedder]:
    """Yield a way to open an embedder. A wrong address is refused before a library is made."""
    if scheduler is None:
        yield lambda bundle, kind: nullcontext(kind(bundle, threads or usable_cores()))
        return
    with needs_extra("cluster", "Indexing on a cluster"):
        from cookbook.photos.library.cluster import cluster_embedder, connected
    with connected(scheduler) as client:
        yield lambda bundle, kind: cluster_embedder(client, bundle, kind, library, threads)


def _describe_change(library: OpenLibrary, bundle: Bundle, to_read: int | None) -> str:
    """Say what the new bundle changes. `to_read` is None where the stored vectors stay good."""
    try:
        old = read_snapshot(library.bundle_folder(library.active().bundle_id))
        changes = diff_snapshots(old, bundle.snapshot).changes
    except InputError:  # the library's copy is damaged, and this bundle replaces it
        changes = []
    causes = [c for c in changes if "none" not in c.effects]
    if to_read is not None:
        causes = [c for c in causes if "reindex" in c.effects]
    causes.sort(key=lambda change: ".quantization." in change.key)
    keys = abridged([change.key for change in causes], _KEYS_NAMED)
    difference = f" (it differs in {keys})" if keys else ""
    if to_read is None:
        return f"Changing the library's bundle{difference}. The stored vectors stay good."
    return (
        f"This bundle makes other vectors than the library's{difference}. Upgrading, with "
        f"{counted(to_read, 'file')} to read. Searches use the old vectors until all are done."
    )


def _apply_returns_and_exclusions(store: Store, work: Worklist) -> None:
    for paths in work.paths(Job.RETURNED):
        store.set_missing(paths, False)
    for paths in work.paths(Job.EXCLUDED):
        store.remove_files(paths)
    if excluded := work.count(Job.EXCLUDED):
        warn(
            f"Excluded {counted(excluded, 'file')} indexed earlier. Searches leave them out, "
            "and their vectors are kept until 'cookbook prune --missing'."
        )


def _note_absent(store: Store, work: Worklist, roots: Sequence[Path]) -> int:
    """Mark absent files, and count those missing under `roots`, or without roots anywhere."""
    for paths in work.paths(Job.ABSENT):
        store.set_missing(paths, True)
    scopes: Sequence[Path | None] = outermost(roots) or [None]
    missing = sum(store.count_files(missing=True, root=root) for root in scopes)
    if missing:
        warn(
            f"{counted(missing, 'photo')} indexed earlier cannot be found. Is a drive unplugged? "
            "Searches leave them out, and their vectors are kept until 'cookbook prune --missing'."
        )
    return missing
