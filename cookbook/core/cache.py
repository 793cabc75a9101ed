"""Built folders, kept by identity so that commands and notebooks share work."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

import cookbook
from cookbook.core.atomic import atomic_folder
from cookbook.core.digests import short_digest
from cookbook.core.locations import cache_folder
from cookbook.core.manifest import DamagedError, verify_manifest, write_manifest
from cookbook.core.snapshot import RECORDS, Recorded


def cached_folder(kind: str, key: object, make: Callable[[Path], None]) -> Path:
    """The folder for a key. `make` fills it when it is absent or damaged."""
    folder = cache_folder() / kind / short_digest(key)
    with one_maker(folder):
        with suppress(DamagedError):
            verify_manifest(folder)
            return folder
        with atomic_folder(folder) as draft:
            make(draft)
            write_manifest(draft)
    return folder


def one_maker(folder: Path) -> FileLock:
    """A second process that wants the folder waits, and then finds it made."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_suffix(".lock"))


def bundle_cache_path(snapshot: Recorded) -> Path:
    recipe = snapshot.hashed(without=RECORDS)
    return cache_folder() / "bundles" / short_digest([cookbook.__version__, recipe])
