"""A library on disk: the database, its own copies of bundles, and its gallery files."""

import fcntl
import os
import shlex
import shutil
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cookbook.core.errors import DamagedError, InputError, similar_path
from cookbook.core.files import FILE_IN_BUNDLE, PARTIAL
from cookbook.inputs.capture import Stamp
from cookbook.photos.library.database import BUNDLES, bundle_copies
from cookbook.photos.library.store import Active, Store

if TYPE_CHECKING:
    from cookbook.bundle.bundle import Bundle

_DATABASE = "library.sqlite"
_LOCK = "writer.lock"
_GLANCE_S = 0.3  # a writer waits so long, since `is_being_written` holds the lock for a moment
_ANOTHER = "Choose another --library."
CHECKED = "checked"  # the digest that the database had when it was last found whole
THUMBNAILS = "thumbnails.sqlite"
GALLERY_FILES = ("gallery.bin", "recent.bin", "approximate.bin")


@dataclass
class OpenLibrary:
    """A library's folder, with its database open."""

    folder: Path
    store: Store

    def active(self) -> Active:
        if active := self.store.active():
            return active
        raise empty_library(self.folder)

    def bundle_folder(self, bundle_id: str) -> Path:
        return self.folder / BUNDLES / bundle_id

    def open_bundle(self, bundle_id: str) -> "Bundle":
        from cookbook.bundle.bundle import Bundle  # slow to import, and a search can do without

        with reporting_damage(folder := self.bundle_folder(bundle_id)):
            return Bundle.open(folder)


def keep_copy(bundle: "Bundle", folder: Path) -> None:
    """Copy a bundle into a library, unless a whole copy is there already."""
    if folder.resolve() == bundle.folder.resolve():
        return
    try:
        bundle.open(folder)
    except InputError:
        bundle.copy_to(folder)


@contextmanager
def reporting_damage(copy: Path) -> Iterator[None]:
    """Say how to restore the library's copy of a bundle, if it proves damaged or gone."""
    try:
        yield
    except InputError as error:
        if copy.is_dir() and not isinstance(error, DamagedError):
            raise
        cause = error.__cause__ if isinstance(error.__cause__, DamagedError) else error
        raise InputError(
            f"The library's bundle {copy} is damaged: "
            f"{cause if copy.is_dir() else 'it is missing'}. The vectors are safe.",
            "Restore it with: cookbook index --bundle BUNDLE (the default is named photo-search)",
        ) from cause


def empty_library(folder: Path) -> InputError:
    return InputError(
        f"The library {folder} has no photos.",
        f"Add some with: cookbook index FOLDER --library {shlex.quote(str(folder))}",
    )


def is_library(folder: Path) -> bool:
    return (folder / _DATABASE).is_file()


def has_bundle(folder: Path) -> bool:
    if not is_library(folder):
        return False
    with closing(Store(folder / _DATABASE)) as store:
        return store.active() is not None


@contextmanager
def reading_library(folder: Path) -> Iterator[OpenLibrary]:
    _require_library(folder)
    with closing(Store(folder / _DATABASE)) as store:
        yield OpenLibrary(folder, store)


class HeldLibrary:
    """For many searches: the database stays open, with its caches, until its file changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: tuple[object, OpenLibrary] | None = None

    def current(self) -> OpenLibrary:
        _require_library(self._folder)
        status = (self._folder / _DATABASE).stat()
        stamp = os.getpid(), status.st_ino, Stamp.of(status)  # a fork must not share a connection
        if not self._held or self._held[0] != stamp:
            library = OpenLibrary(self._folder, Store(self._folder / _DATABASE))
            weakref.finalize(library, library.store.close)
            self._held = stamp, library
        return self._held[1]


@contextmanager
def writing_library(folder: Path, *, create: bool = False) -> Iterator[OpenLibrary]:
    """Open a library as its only writer. The lock ends with the process."""
    from filelock import FileLock, Timeout  # slow to import, and a search never needs it

    if not create:
        _require_library(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a library is a folder.", _ANOTHER)
    if (folder / _LOCK).exists() and bundle_copies(folder) and not is_library(folder):
        raise InputError(
            f"The library {folder} has lost its {_DATABASE}.",
            "Restore that from a backup, or index into a new --library.",
        )
    if (folder / FILE_IN_BUNDLE).exists() and not is_library(folder):
        raise InputError(f"{folder} holds a {FILE_IN_BUNDLE} of its own.", _ANOTHER)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=_GLANCE_S)
    except Timeout as error:
        cause = f"Another 'cookbook index' is writing to {folder}."
        raise InputError(cause, "Wait for it to finish.") from error
    with lock, closing(Store(folder / _DATABASE, write=True)) as store:
        _sweep_drafts(folder)
        for name in GALLERY_FILES if store.was_migrated else ():  # they have no checksum
            (folder / name).unlink(missing_ok=True)
        yield OpenLibrary(folder, store)


def is_being_written(folder: Path) -> bool:
    try:
        with (folder / _LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _require_library(folder: Path) -> None:
    if not is_library(folder):
        raise InputError(
            f"There is no library at {folder}.{'' if folder.exists() else similar_path(folder)}",
            "Make one with 'cookbook index FOLDER', or name another with --library.",
        )


def _sweep_drafts(folder: Path) -> None:
    """Remove what a killed process left half-written."""
    for name in (*GALLERY_FILES, FILE_IN_BUNDLE, CHECKED):
        for draft in folder.glob(f".{name}.*{PARTIAL}"):
            draft.unlink(missing_ok=True)
    for draft in (d for at in ("", "faces/") for d in folder.glob(f"{at}bundles/.*{PARTIAL}")):
        shutil.rmtree(draft, ignore_errors=True)
