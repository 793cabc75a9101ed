"""The one cache of built folders, and where the default library and the shipped files are."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import platformdirs

from cookbook.core.errors import InputError, needs_extra
from cookbook.core.files import (
    atomic_folder,
    files_digest,
    short_digest,
    verify_manifest,
    write_manifest,
)

_APP = "edge-cookbook"
_PACKAGE = Path(__file__).resolve().parents[1]

Opened = TypeVar("Opened")


def cache_folder() -> Path:
    chosen = os.environ.get("COOKBOOK_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path(_APP)


def default_library() -> Path:
    chosen = os.environ.get("COOKBOOK_LIBRARY")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path(_APP) / "library"


def shipped(folder: str) -> Path:
    """Locate a top-level folder, such as `notebooks`, in an installed package or a checkout."""
    installed = _PACKAGE / "shipped" / folder
    return installed if installed.is_dir() else _PACKAGE.parent / folder


def cached(
    folder: Path, make: Callable[[Path], object], open_folder: Callable[[Path], Opened]
) -> Opened:
    """Open a folder of the cache, first making it if it is absent or fails to open."""
    with suppress(InputError):  # before locking, since the cache may be read-only
        return open_folder(folder)
    with cache_lock(folder):
        with suppress(InputError):  # another process made it while this one waited
            return open_folder(folder)
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
    return open_folder(folder)


def cached_folder(kind: str, key: object, fill: Callable[[Path], None]) -> Path:
    """Return the folder of plain files for a key. `fill` writes them if they are not whole."""

    def make(folder: Path) -> None:
        with atomic_folder(folder) as draft:
            fill(draft)
            write_manifest(draft)

    cached(folder := cache_path(kind, key), make, verify_manifest)
    return folder


def cache_path(kind: str, key: object) -> Path:
    """Return the path for a JSON key, which must cover everything that shapes the content."""
    return cache_folder() / kind / short_digest(key)


def cache_lock(folder: Path) -> AbstractContextManager[object]:
    from filelock import FileLock  # slow to import, and a search never needs it

    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.with_suffix(".lock"))


@cache
def source_digest(*patterns: str) -> str:
    """Digest the package's own source files, so that changed code retires what it cached."""
    return files_digest(sorted(file for pattern in patterns for file in _PACKAGE.glob(pattern)))


def package_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the version of each package that is installed."""
    from importlib import metadata

    versions = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def package_file(package: str, name: str, extra: str, purpose: str) -> Path:
    """Locate data inside an installed package, without importing it."""
    from importlib import metadata

    with needs_extra(extra, purpose):
        return Path(str(metadata.distribution(package).locate_file(name)))


def fresh_log(key: object) -> Path:
    log = cache_path("logs", key).with_suffix(".log")
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")
    return log
