"""Digests of large files, noted for an hour. One build or chapter asks for each many times."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cookbook.core.atomic import atomic_file
from cookbook.core.digests import file_digest, short_digest
from cookbook.core.locations import cache_folder

_LEAST_BYTES = 2**23
_TRUSTED_SECONDS = 3600  # a disk's own faults change no timestamp, and must still come to light
_NOTES: dict[str, str] = {}


def noted_digest(path: Path, *, shared: bool = False) -> str:
    """As `file_digest`. Any write to the file, even one that restores its date, voids the note.

    A `shared` note is kept in the cache, for other processes. The rest end with this one.
    """
    status = path.stat()
    if status.st_size < _LEAST_BYTES:
        return file_digest(path)
    name, stamp = short_digest([status.st_dev, status.st_ino]), _stamp(status)
    stored = cache_folder() / "digests" / name
    with suppress(OSError, ValueError, KeyError):
        noted, when, digest = (stored.read_text("ascii") if shared else _NOTES[name]).split()
        if noted == stamp and 0 <= time.time() - float(when) < _TRUSTED_SECONDS:
            return digest
    digest = file_digest(path)
    if _has_settled(status):
        _NOTES[name] = f"{stamp} {time.time()} {digest}"
        if shared:
            with suppress(OSError), atomic_file(stored) as stream:  # the cache may be read-only
                stream.write(_NOTES[name].encode())
    return digest


def _stamp(status: os.stat_result) -> str:
    return short_digest([status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def _has_settled(status: os.stat_result) -> bool:
    """A second write within one tick of the file system's clock would leave no trace."""
    is_coarse = status.st_ctime_ns % 10**6 == 0  # as on FAT, whose tick is two seconds
    return time.time() - status.st_ctime > (2 if is_coarse else 0.03)
