"""Keeping files whole: atomic writes, digests, and a folder's manifest of checksums.

Runtimes load a damaged file and answer wrongly without an error, so folders are verified first.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128

from cookbook.core.errors import DamagedError, InputError, newer_format
from cookbook.core.processes import parallel_map

PathLike = str | os.PathLike[str]
PARTIAL = ".partial"
FORMAT = 1
MANIFEST = "manifest.json"
FILE_IN_BUNDLE = "snapshot.json"


def to_path(path: PathLike) -> Path:
    """Return a caller's path with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a path, not a {type(path).__name__}.", "Pass a str or a Path.")
    if not os.fspath(path):  # an unset variable must not mean the current folder
        raise InputError("The path is empty.", "Name a file or a folder.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path raises for an unknown ~user


def _beside(path: Path, suffix: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:40]}.{os.urandom(4).hex()}{suffix}")


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    draft = _beside(path, PARTIAL)
    try:
        with draft.open("w+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` if the block succeeds."""
    path = path.resolve()
    draft = _beside(path, PARTIAL)
    draft.mkdir()
    try:
        yield draft
        for file in draft.rglob("*"):
            if file.is_file() and not file.is_symlink():
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
        _swap(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def remove_folder(path: Path) -> None:
    """Rename it first, so that a kill leaves a draft, and never half of it under its name."""
    shutil.rmtree(path.rename(_beside(path, PARTIAL)))


def _swap(draft: Path, path: Path) -> None:
    if not path.exists():
        draft.rename(path)
        return
    previous = path.rename(_beside(path, ".previous"))
    try:
        draft.rename(path)
    except OSError:
        previous.rename(path)
        raise
    shutil.rmtree(previous, ignore_errors=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fast_digest(path: Path) -> str:
    """Return a checksum that finds damage as surely as SHA-256 does, ten times as fast."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxh3_128).hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    return short_digest([file_digest(path) for path in paths])


def contents_digest(contents: Iterable[bytes]) -> str:
    return short_digest([hashlib.sha256(content).hexdigest() for content in contents])


def short_digest(value: object) -> str:
    """Return 16 hex digits for a JSON value. Stored identities depend on this exact spelling."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write_manifest(folder: Path) -> None:
    files = sorted(folder.iterdir())
    digests = dict(parallel_map(lambda file: (file.name, file_digest(file)), files))
    # By digest, so that a manifest whose digest was changed has no quick way past it.
    quick = {digests[file.name]: fast_digest(file) for file in files}
    text = json.dumps({"format": FORMAT, "sha256": digests, "xxh3_128": quick}, indent=2)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, str]:
    """Return the recorded digest of each file."""
    return _read_manifest(folder)[0]


def _read_manifest(folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format"]
        if version > FORMAT:
            raise newer_format(f"The bundle {folder}", version, FORMAT)
        digests, quick = dict(manifest["sha256"]), dict(manifest.get("xxh3_128", {}))
    except InputError:
        raise
    except FileNotFoundError as error:
        raise DamagedError(f"{MANIFEST} is missing") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{MANIFEST} cannot be read") from error
    if any(Path(str(name)).name != name for name in digests):
        raise DamagedError(f"{MANIFEST} names a file outside the folder")
    return digests, quick


def verify_manifest(
    folder: Path, unused: Collection[str] = (), *, only: Collection[str] | None = None
) -> dict[str, str]:
    """Check the files against their checksums, and return the digests of all."""
    digests, quick = _read_manifest(folder)
    for name in digests if only is None else only:
        if name in unused:
            continue
        if name not in digests or not (folder / name).is_file():
            raise DamagedError(f"{name} is missing")
        recorded = quick.get(str(digests[name]))
        is_whole = recorded and fast_digest(folder / name) == recorded
        if not is_whole and file_digest(folder / name) != digests[name]:
            raise DamagedError(f"{name} does not match its checksum")
    return digests


def check_replaceable_file(path: Path, kind: str, read: Callable[[Path], object]) -> None:
    """Refuse a path that holds anything but an empty file, or an older one that `read` takes."""
    try:
        if path.is_dir() or (path.exists() and path.stat().st_size):
            read(path)
    except InputError as error:
        cause = f"{path} would be lost: it is no {kind} that this release can read."
        raise InputError(cause, "Move it away, or choose another file.") from error
