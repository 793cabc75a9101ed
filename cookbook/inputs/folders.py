"""Finding photo files under folders, without opening any."""

import os
import random
import re
import stat
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from cookbook.core.errors import InputError, not_found
from cookbook.core.files import file_digest
from cookbook.inputs import sidecars
from cookbook.inputs.capture import INT64, FoundFile, Listed, Stamp
from cookbook.inputs.media import PHOTO_SUFFIXES
from cookbook.inputs.photos import PhotoError, check_file_size, load_photo
from cookbook.inputs.preprocessing import Preprocessing

# Besides every name that starts with a dot: thumbnails and bins of Synology, QNAP and Windows.
_IGNORED = {
    *(b"@eadir", b"#recycle", b"#snapshot", b"@recycle", b"__macosx"),
    *(b"$recycle.bin", b"system volume information", b"thumbs.db", b"desktop.ini"),
}
# What programs derive from the originals: QNAP's snapshots, and Apple's and Lightroom's previews.
DERIVED = re.compile(
    rb"/@recently-snapshot(?=/)|/[^/]+\.lrdata(?=/)"
    rb"|(?:(?<=\.photoslibrary)|(?<=\.aplibrary))/(?!(?:originals|masters)/)[^/]+(?=/)",
    re.IGNORECASE,
)
_BATCH = 1024

OnError = Callable[[str, OSError], None]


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


def outermost(roots: Iterable[Path]) -> list[Path]:
    unique = dict.fromkeys(roots)
    return [root for root in unique if not any(parent in unique for parent in root.parents)]


def walk_photos(
    roots: Iterable[Path], on_error: OnError = lambda path, error: None
) -> Iterator[FoundFile]:
    return (FoundFile.of(file) for files in Walk(on_error).batches(roots) for file in files)


@dataclass
class Walk:
    """Lists every regular file with one of the suffixes. Links are followed, but to no repeat."""

    on_error: OnError
    suffixes: tuple[bytes, ...] = PHOTO_SUFFIXES
    excluded: Callable[[str], bool] | None = None
    others: Counter[bytes] = field(default_factory=Counter)  # the files passed over, by suffix

    def batches(self, roots: Iterable[Path]) -> Iterator[list[Listed]]:
        """Yield sorted batches, from one folder each."""
        folders = deque(map(os.fsencode, roots))
        visited: set[tuple[int, int]] = set()
        while folders:
            folder = folders.popleft()
            try:
                status = os.stat(folder)  # noqa: PTH116  a Path takes no bytes
                if (status.st_dev, status.st_ino) in visited:
                    continue
                visited.add((status.st_dev, status.st_ino))
                photos, inner, names = self._read_folder(folder)
            except OSError as error:
                self.on_error(os.fsdecode(folder), error)
                continue
            for path, is_link in inner:
                # Links wait until last, so that a folder is known by its real path.
                (folders.append if is_link else folders.appendleft)(path)
            beside = sidecars.Sidecars(os.fsdecode(folder), names) if names else None
            for start in range(0, len(photos), _BATCH):
                if files := self._stamped(folder, photos[start : start + _BATCH], beside):
                    yield files
            if beside:
                self.others.update(_suffix(os.fsencode(name)) for name in names - beside.used)

    def _read_folder(self, folder: bytes) -> tuple[list[bytes], list[tuple[bytes, bool]], set[str]]:
        """Return the photos, the subfolders with whether each is a link, and the sidecars."""
        photos, inner, beside = [], [], set()
        with os.scandir(folder) as listing:
            for entry in listing:
                name = entry.name.lower()
                if name.startswith(b".") or name in _IGNORED:
                    continue
                if self.excluded and self.excluded(os.fsdecode(entry.path)):
                    continue
                try:
                    if entry.is_dir():
                        if not DERIVED.search(entry.path + b"/", len(folder.rstrip(b"/"))):
                            inner.append((entry.path, entry.is_symlink()))
                    elif name.endswith(self.suffixes):
                        photos.append(entry.name)
                    elif name.endswith(sidecars.SUFFIXES):
                        beside.add(os.fsdecode(entry.name))
                    else:
                        self.others[_suffix(name)] += 1
                except OSError as error:
                    self.on_error(os.fsdecode(entry.path), error)
        return sorted(photos), sorted(inner), beside

    def _stamped(
        self, folder: bytes, names: list[bytes], beside: sidecars.Sidecars | None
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
                self.on_error(os.fsdecode(path), error)
                continue
            if stat.S_ISREG(status.st_mode):
                stamps = beside.stamp_for(os.fsdecode(name)) if beside else ""
                mtime, ctime = status.st_mtime_ns, status.st_ctime_ns
                if not (0 <= mtime <= INT64 and ctime >= 0):
                    _, mtime, ctime = Stamp.of(status)
                files.append((path, status.st_size, mtime, ctime, stamps))
        return files


def _suffix(name: bytes) -> bytes:
    return name[name.rindex(b".") :].lower() if b"." in name else b""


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
