"""A bundle for whatever names one, without bringing torch into this process."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from cookbook.core.bundle import AnyBundle, Bundle, open_any_bundle
from cookbook.core.errors import InputError
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.core.progress import announce
from cookbook.core.snapshot_file import load_snapshot, shipped_snapshots
from cookbook.library.folder import is_library, reading_library
from cookbook.recipes.cache import bundle_cache_path


def resolve_any_bundle(reference: str) -> AnyBundle:
    path = Path(reference).expanduser()
    return (
        open_any_bundle(path)
        if path.is_dir() and not is_library(path)
        else resolve_bundle(reference)
    )


def resolve_bundle(reference: str) -> Bundle:
    """Open a bundle, or a library's. A snapshot's file or name is built once, and cached."""
    path = Path(reference).expanduser()
    if is_library(path):
        with reading_library(path) as library:
            return library.open_bundle(library.active().bundle_id)
    if path.is_dir():
        return Bundle.open(path)
    if not path.exists() and reference not in shipped_snapshots() and len(path.parts) > 1:
        return Bundle.open(path)  # says that there is none, and suggests the nearest
    snapshot = load_snapshot(reference)
    folder = bundle_cache_path(snapshot)
    with suppress(InputError):
        return Bundle.open(folder)
    build_in_child(snapshot, reference, folder)
    return Bundle.open(folder)


def build_in_child(snapshot: AnySnapshot, reference: str, folder: Path) -> None:
    """The child's gigabytes are gone by the time that the bundle is used."""
    announce(f"Building the bundle '{snapshot.name}' from {snapshot.model.source}, this once.")
    build = ["build", str(Path(reference).expanduser()), "--out", str(folder)]
    child = subprocess.run(
        [sys.executable, "-P", "-m", "cookbook", *build], stdout=subprocess.DEVNULL, check=False
    )
    if child.returncode:
        raise InputError(
            f"The bundle '{snapshot.name}' could not be built here. Mend the fault above, or run "
            f"'cookbook build {reference} --out FOLDER' on another machine and name that folder."
        )
