"""The feature versions that a library holds, the upgrade between them, and shedding old ones."""

import hashlib
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from cookbook.core.errors import InputError
from cookbook.core.snapshot import Snapshot
from cookbook.core.snapshot_file import FILE_IN_BUNDLE, load_snapshot, save_snapshot
from cookbook.core.versions import with_versions
from cookbook.library.database import bundle_copies
from cookbook.library.folder import Library
from cookbook.library.galleries import chosen_structure, structure_in_use


@dataclass(frozen=True)
class Version:
    feature_version: str
    state: str  # "active", "upgrading" or "old"
    vectors: int
    bundles: list[str]  # the library's copies that make it


@dataclass(frozen=True)
class Pruned:
    versions: list[str]
    vectors: int
    bundles: list[str]
    size_mb: float


def pending_bundle(library: Library) -> Path | None:
    """The bundle of an upgrade that was started and has not finished."""
    bundle_id = library.store.setting("upgrade")
    return library.bundle_folder(bundle_id) if bundle_id else None


def index_command(library: Path | str, bundle: Path | str) -> str:
    return shlex.join(["cookbook", "index", "--library", str(library), "--bundle", str(bundle)])


def list_versions(library: Library) -> list[Version]:
    with library.store.transaction() as db:
        counts = dict(db.execute("SELECT feature_version, count(*) FROM vectors GROUP BY 1"))
        active, pending = library.active(), pending_bundle(library)
    made = {folder: _feature_version(folder) for folder in bundle_copies(library.folder)}
    states = {made.get(pending) if pending else None: "upgrading", active.feature_version: "active"}
    versions = [
        Version(
            version,
            states.get(version, "old"),
            counts.get(version, 0),
            [str(folder) for folder in made if made[folder] == version],
        )
        for version in sorted(filter(None, {*counts, *made.values(), *states}))
    ]
    return sorted(versions, key=lambda version: version.state == "old")


def prune_old_versions(library: Library, *, dry_run: bool) -> Pruned:
    """What searches use stays, and so does the work of an unfinished upgrade."""
    active = library.active()
    bundle = library.open_bundle(active.bundle_id)  # nothing goes unless what stays is whole
    old = [version for version in list_versions(library) if version.state == "old"]
    kept = (bundle.folder, pending_bundle(library))
    folders = [folder for folder in bundle_copies(library.folder) if folder not in kept]
    names = [version.feature_version for version in old]
    size = sum(file.stat().st_size for folder in folders for file in folder.iterdir())
    size += sum(map(library.store.vector_bytes, names))
    if not dry_run:
        library.store.remove_vectors(names)
        for folder in folders:
            shutil.rmtree(folder)
    vectors = sum(version.vectors for version in old)
    return Pruned(names, vectors, [str(folder) for folder in folders], round(size / 1e6, 1))


def library_snapshot(library: Library) -> Snapshot:
    """The recipe that searches use now, with a digest of the photos that they find."""
    with library.store.transaction() as db:
        recipe = load_snapshot(library.bundle_folder(library.active().bundle_id))
        photos, count = hashlib.sha256(), 0
        for (digest,) in db.execute(
            """SELECT digest FROM photos WHERE EXISTS
            (SELECT 1 FROM files WHERE photo_id = id AND NOT missing) ORDER BY digest"""
        ):
            photos.update(digest.encode())
            count += 1
        index = recipe.index.changed(structure=chosen_structure(library.store, recipe))
        found = {"library_photos": count, "library_structure": structure_in_use(library, recipe)}
    data = {**recipe.data, "library": photos.hexdigest()[:16]}
    return recipe.changed(index=index, data=data, results={**recipe.results, **found})


def record_library(library: Library) -> None:
    """Unless the record stands: its digest takes longer than a rescan that finds nothing."""
    store, path = library.store, library.folder / FILE_IN_BUNDLE
    state = f"{library.active().revision} {store.setting('structure')}"
    if store.setting("recorded") != state or not path.exists():
        save_snapshot(with_versions(library_snapshot(library), built_here=False), path)
        store.put_setting("recorded", state)


def _feature_version(bundle: Path) -> str | None:
    try:
        return load_snapshot(bundle).feature_version
    except InputError:
        return None
