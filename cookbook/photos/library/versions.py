"""The feature versions that a library holds, and pruning old versions and missing photos."""

import hashlib
import os
import shlex
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cookbook.bundle.snapshot import SearchSnapshot, for_search
from cookbook.bundle.snapshot_file import FILE_IN_BUNDLE, read_snapshot, refuse_newer, save_snapshot
from cookbook.core.errors import InputError
from cookbook.core.files import remove_folder
from cookbook.core.progress import warn
from cookbook.photos.library.damage import refuse_damage
from cookbook.photos.library.database import bundle_copies
from cookbook.photos.library.folder import THUMBNAILS, OpenLibrary
from cookbook.photos.library.galleries import (
    chosen_structure,
    refresh_galleries,
    remove_galleries,
    structure_in_use,
)
from cookbook.photos.library.stacks import refresh_stacks


@dataclass(frozen=True)
class Version:
    feature_version: str
    state: str  # "active", "upgrading" or "old"
    vectors: int
    bundles: list[str]  # the library's copies that make it


def pending_bundle(library: OpenLibrary) -> Path | None:
    """Return the bundle of an upgrade that was started and has not finished."""
    bundle_id = library.store.setting("upgrade")
    return library.bundle_folder(bundle_id) if bundle_id else None


def index_command(library: Path | str, bundle: Path | str) -> str:
    return shlex.join(["cookbook", "index", "--library", str(library), "--bundle", str(bundle)])


def list_versions(library: OpenLibrary) -> list[Version]:
    with library.store.transaction() as db:
        counts = dict(db.execute("SELECT feature_version, count(*) FROM vectors GROUP BY 1"))
        active, pending = library.active(), pending_bundle(library)
    made = {folder: _feature_version(folder) for folder in bundle_copies(library.folder)}
    states = {made.get(pending) if pending else None: "upgrading", active.feature_version: "active"}

    def copies(version: str) -> list[str]:
        return [str(folder) for folder in made if made[folder] == version]

    versions = [
        Version(version, states.get(version, "old"), counts.get(version, 0), copies(version))
        for version in sorted(filter(None, {*counts, *made.values(), *states}))
    ]
    return sorted(versions, key=lambda version: version.state == "old")


def prune_old_versions(library: OpenLibrary, *, dry_run: bool) -> dict[str, Any]:
    """Remove all but what searches use and an unfinished upgrade's work, and say what went."""
    active = library.active()
    bundle = library.open_bundle(active.bundle_id)  # nothing goes unless what stays is whole
    old = [version for version in list_versions(library) if version.state == "old"]
    kept = (bundle.folder, pending_bundle(library))
    folders = [folder for folder in bundle_copies(library.folder) if folder not in kept]
    for folder in folders:
        refuse_newer(folder)
    names = [version.feature_version for version in old]
    size = sum(file.stat().st_size for folder in folders for file in folder.iterdir())
    size += sum(map(library.store.vector_bytes, names))
    if not dry_run:
        refuse_damage(library)
        for folder in folders:  # first, because on a full disk the database needs their space
            remove_folder(folder)
        if names:
            library.store.remove_vectors(names)
            _compact(library)
    vectors = sum(version.vectors for version in old)
    removed = {"versions": names, "vectors": vectors, "bundles": list(map(str, folders))}
    return removed | {"size_mb": round(size / 1e6, 1)}


def library_snapshot(library: OpenLibrary) -> SearchSnapshot:
    """Return the snapshot that searches use now, with a digest of the photos that they find."""
    with library.store.transaction() as db:
        folder = library.bundle_folder(library.active().bundle_id)
        snapshot = for_search(read_snapshot(folder), folder)
        photos, count = hashlib.sha256(), 0
        for (digest,) in db.execute(
            """SELECT digest FROM photos WHERE EXISTS
            (SELECT 1 FROM files WHERE photo_id = id AND NOT (missing OR waiting))
            ORDER BY digest"""
        ):
            photos.update(digest.encode())
            count += 1
        index = snapshot.index.changed(structure=chosen_structure(library.store, snapshot))
        found = {"library_photos": count, "library_structure": structure_in_use(library, snapshot)}
    data = {**snapshot.data, "library": photos.hexdigest()[:16]}
    return snapshot.changed(index=index, data=data, results={**snapshot.results, **found})


def _compact(library: OpenLibrary) -> None:
    try:
        library.store.compact()
    except InputError as error:
        warn(f"{error.cause} The rows are removed, and their space will be used again.")


def check_recordable(library: OpenLibrary) -> None:
    refuse_newer(library.folder / FILE_IN_BUNDLE)


def record_library(library: OpenLibrary) -> None:
    """Write snapshot.json, unless it is current: its digest takes longer than an idle rescan."""
    store, path = library.store, library.folder / FILE_IN_BUNDLE
    state = f"{library.active().revision} {store.setting('structure')}"
    if store.setting("recorded") != state or not path.exists():
        save_snapshot(library_snapshot(library).with_versions(built_here=False), path)
        store.put_setting("recorded", state)


def _feature_version(bundle: Path) -> str | None:
    try:
        return read_snapshot(bundle).feature_version
    except InputError:
        return None


def prune_missing(library: OpenLibrary, *, dry_run: bool) -> dict[str, Any]:
    """Forget the files that are gone from the disk now, and the photos that no file holds."""
    store, active = library.store, library.active()
    with store.transaction():
        rows = store.files_under(None, active.feature_version)
        files = [os.fsdecode(row.path) for row in rows if is_gone(row.path)]
        photos = store.photos_only_in(files)
    if not dry_run and (files or photos):
        refuse_damage(library)
        check_recordable(library)
        snapshot = library.open_bundle(active.bundle_id).search_snapshot
        remove_galleries(library)  # they hold the vectors too
        (library.folder / THUMBNAILS).unlink(missing_ok=True)
        store.forget(files, photos)
        _compact(library)
        refresh_stacks(store)
        refresh_galleries(library, snapshot)
        record_library(library)
    return {"files": files, "photos": len(photos)}


def is_gone(path: bytes) -> bool:
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)  # noqa: PTH116  a Path takes no bytes
    except OSError as error:  # what may not be looked at is not known to be gone
        return isinstance(error, FileNotFoundError | NotADirectoryError)
