"""Finding photo files under folders, without opening any."""

import os
import random
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from cookbook.core.errors import InputError, not_found
from cookbook.core.files import file_digest
from cookbook.inputs.metadata import Sidecars, find_sidecars
from cookbook.inputs.photos import PhotoError, check_file_size, load_photo
from cookbook.inputs.preprocessing import Preprocessing

SUFFIXES = (
    *(b".jpg", b".jpeg", b".jpe", b".jfif", b".mpo", b".png", b".apng", b".webp", b".gif"),
    *(b".bmp", b".heic", b".heif", b".hif", b".avif", b".tif", b".tiff"),
)
# Besides every name that starts with a dot: thumbnails and bins of Synology, QNAP and Windows.
_IGNORED = {
    *(b"@eadir", b"#recycle", b"#snapshot", b"@recycle", b"__macosx"),
    *(b"$recycle.bin", b"system volume information"),
}
_BATCH = 1024
_INT64 = 2**63 - 1

# A path, its stamp and its sidecars' stamp. A bare tuple, as a rescan makes one for every file.
Listed = tuple[bytes, int, int, int, str]
OnError = Callable[[str, OSError], None]


class Stamp(NamedTuple):
    """Changes when a file does. The change time catches editors that put mtime back."""

    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        # SQLite's integers end in 1677 and 2262, and Windows writes 1601 for an unknown time.
        times = (min(max(ns, -_INT64), _INT64) for ns in (status.st_mtime_ns, status.st_ctime_ns))
        return cls(status.st_size, *times)


class FoundFile(NamedTuple):
    path: str
    stamp: Stamp
    sidecars: Sidecars


def class_folders(folder: Path) -> list[str]:
    """Return the names of the folders in a folder, in the order that ImageFolder numbers them."""
    return sorted(each.name for each in folder.iterdir() if each.is_dir() and each.name[0] != ".")


def not_a_folder(path: Path) -> InputError:
    if path.exists():
        return InputError(f"{path} is a file.", "Name the folder that holds your photos.")
    return not_found("folder", path)


def no_photos(folders: Iterable[Path]) -> InputError:
    return InputError(
        f"Found no photos in {', '.join(map(str, folders))}.",
        "Name a folder with JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP files.",
    )


def require_photos(folder: Path) -> None:
    if not folder.is_dir():
        raise not_a_folder(folder)
    if not next(walk_photos([folder]), None):
        raise no_photos([folder])


def outermost(roots: Sequence[Path]) -> list[Path]:
    return [root for root in dict.fromkeys(roots) if set(roots).isdisjoint(root.parents)]


def walk_photos(
    roots: Iterable[Path], on_error: OnError = lambda path, error: None
) -> Iterator[FoundFile]:
    return (found_file(file) for files in list_photos(roots, on_error) for file in files)


def found_file(file: Listed) -> FoundFile:
    path = os.fsdecode(file[0])
    return FoundFile(path, Stamp(*file[1:4]), find_sidecars(path) if file[4] else Sidecars())


def list_photos(
    roots: Iterable[Path], on_error: OnError, excluded: Callable[[str], bool] | None = None
) -> Iterator[list[Listed]]:
    """Yield every regular file with a photo's suffix, in sorted batches from one folder each.

    Links are followed, and each folder is read once.
    """
    folders = deque(map(os.fsencode, roots))
    visited: set[tuple[int, int]] = set()
    while folders:
        folder = folders.popleft()
        try:
            status = os.stat(folder)  # noqa: PTH116  a Path takes no bytes
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            photos, inner, sidecars = _read_folder(folder, on_error, excluded)
        except OSError as error:
            on_error(os.fsdecode(folder), error)
            continue
        for path, is_link in inner:
            # Links wait until last, so that a folder is known by its real path.
            (folders.append if is_link else folders.appendleft)(path)
        for start in range(0, len(photos), _BATCH):
            if files := _stamped(folder, photos[start : start + _BATCH], sidecars, on_error):
                yield files


def _read_folder(
    folder: bytes, on_error: OnError, excluded: Callable[[str], bool] | None
) -> tuple[list[bytes], list[tuple[bytes, bool]], set[str]]:
    """Return the photos' names, the subfolders with whether each is a link, and the sidecars."""
    photos, inner, sidecars = [], [], set()
    with os.scandir(folder) as listing:
        for entry in listing:
            name = entry.name.lower()
            if name.startswith(b".") or name in _IGNORED:
                continue
            if excluded and excluded(os.fsdecode(entry.path)):
                continue
            try:
                if entry.is_dir():
                    inner.append((entry.path, entry.is_symlink()))
                elif name.endswith(SUFFIXES):
                    photos.append(entry.name)
                elif name.endswith(b".xmp"):
                    sidecars.add(os.fsdecode(entry.name))
            except OSError as error:
                on_error(os.fsdecode(entry.path), error)
    return sorted(photos), sorted(inner), sidecars


def _stamped(
    folder: bytes, names: list[bytes], sidecars: set[str], on_error: OnError
) -> list[Listed]:
    files: list[Listed] = []
    prefix = folder.rstrip(b"/") + b"/"
    for name in names:
        path = prefix + name
        try:
            status = os.stat(path)  # noqa: PTH116
        except FileNotFoundError:
            continue  # a dangling link, or deleted just now
        except OSError as error:
            on_error(os.fsdecode(path), error)
            continue
        if stat.S_ISREG(status.st_mode):
            beside = find_sidecars(os.fsdecode(path), among=sidecars).stamp if sidecars else ""
            mtime, ctime = status.st_mtime_ns, status.st_ctime_ns
            if not (0 <= mtime <= _INT64 and ctime >= 0):
                _, mtime, ctime = Stamp.of(status)
            files.append((path, status.st_size, mtime, ctime, beside))
    return files


def shuffled_photos(folder: Path, seed: int) -> Iterator[Path]:
    """Yield each content once, so that copies are not each other's nearest neighbours."""
    require_photos(folder)
    files = list(walk_photos([folder]))
    random.Random(seed).shuffle(files)
    seen = set()
    for file in files:
        try:
            check_file_size(file.stamp.size)
            digest = file_digest(Path(file.path))
        except (PhotoError, OSError):
            continue  # indexing names such files
        if digest not in seen:
            seen.add(digest)
            yield Path(file.path)


def decodable_photos(folder: Path, size: int, preprocessing: Preprocessing) -> list[Path]:
    def is_decodable(path: Path) -> bool:
        with suppress(InputError):  # indexing names such files
            return bool(load_photo(path, preprocessing))
        return False

    if not (readable := list(islice(filter(is_decodable, shuffled_photos(folder, 0)), size))):
        raise InputError(f"None of the photos in {folder} can be decoded.", "Name another folder.")
    return readable
