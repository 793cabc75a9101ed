"""Finding photo files under folders, without opening any."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from cookbook.core.errors import InputError
from cookbook.core.locations import similar_path
from cookbook.library.sidecars import Sidecars, find_sidecars

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp"),
    *(".heic", ".heif", ".hif", ".avif", ".tif", ".tiff"),
)
# Besides every name that starts with a dot: thumbnails and bins of Synology, QNAP and Windows.
_IGNORED = {
    *("@eadir", "#recycle", "#snapshot", "@recycle", "__macosx"),
    *("$recycle.bin", "system volume information"),
}


class Stamp(NamedTuple):
    """Changes when a file does. The change time catches editors that put mtime back."""

    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class FoundFile(NamedTuple):
    path: str
    stamp: Stamp
    sidecars: Sidecars


def not_a_folder(path: Path) -> InputError:
    if path.exists():
        return InputError(f"{path} is a file. Name the folder that holds your photos.")
    return InputError(f"There is no folder {path}.{similar_path(path) or ' Check the path.'}")


def no_photos(folders: Iterable[Path]) -> InputError:
    return InputError(
        f"Found no photos in {', '.join(map(str, folders))}. "
        "Name a folder with JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP files."
    )


def require_photos(folder: Path) -> None:
    if not folder.is_dir():
        raise not_a_folder(folder)
    if not next(walk_photos([folder]), None):
        raise no_photos([folder])


def walk_photos(
    roots: Iterable[Path], on_error: Callable[[str, OSError], None] = lambda path, error: None
) -> Iterator[FoundFile]:
    """Every regular file with a photo's suffix. Links are followed, and each folder read once."""
    folders = deque(map(str, roots))
    visited: set[tuple[int, int]] = set()
    while folders:
        folder = folders.popleft()
        try:
            status = Path(folder).stat()
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            on_error(folder, error)
            continue
        names = {entry.name for entry in entries}
        for entry in entries:
            name = entry.name.lower()
            if name.startswith(".") or name in _IGNORED:
                continue
            try:
                if entry.is_dir():
                    # Links wait until last, so that a folder is known by its real path.
                    (folders.append if entry.is_symlink() else folders.appendleft)(entry.path)
                elif name.endswith(_SUFFIXES) and stat.S_ISREG(entry.stat().st_mode):
                    sidecars = find_sidecars(entry.path, among=names)
                    yield FoundFile(entry.path, Stamp.of(entry.stat()), sidecars)
            except FileNotFoundError:
                continue  # a dangling link, or deleted just now
            except OSError as error:
                on_error(entry.path, error)
