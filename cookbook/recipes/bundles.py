"""A bundle for whatever names one, without bringing torch into this process."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cookbook.core.bundle import AnyBundle, Bundle, open_any_bundle
from cookbook.core.cache import bundle_cache_path
from cookbook.core.errors import InputError
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.core.progress import announce
from cookbook.core.snapshot_file import load_snapshot, shipped_snapshots
from cookbook.library.folder import is_library, reading_library

Kind = TypeVar("Kind", bound=AnyBundle)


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
    return built_once(load_snapshot(reference), reference, Bundle.open)


def built_once(snapshot: AnySnapshot, reference: str, opened: Callable[[Path], Kind]) -> Kind:
    """In a child, whose gigabytes are gone by the time that the bundle is used."""
    folder = bundle_cache_path(snapshot)
    with suppress(InputError):
        return opened(folder)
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
    return opened(folder)
