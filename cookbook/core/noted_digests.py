"""Digests of the host's large files, noted for an hour. One build asks for each many times."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cookbook.core.atomic import atomic_file
from cookbook.core.digests import file_digest, short_digest
from cookbook.core.locations import cache_folder

_LEAST_BYTES = 2**23
_TRUSTED_SECONDS = 3600  # a disk's own faults change no timestamp, and must still come to light
_SETTLED_SECONDS = 2  # within one tick of the coarsest file system, a write would leave no trace


def noted_digest(path: Path) -> str:
    """As `file_digest`. Any write to the file, even one that restores its date, voids the note."""
    status = path.stat()
    if status.st_size < _LEAST_BYTES:
        return file_digest(path)
    note = cache_folder() / "digests" / short_digest([status.st_dev, status.st_ino])
    with suppress(OSError, ValueError):
        stamp, digest = note.read_text("ascii").split()
        if stamp == _stamp(status) and 0 <= time.time() - note.stat().st_mtime < _TRUSTED_SECONDS:
            return digest
    digest = file_digest(path)
    if time.time() - status.st_ctime > _SETTLED_SECONDS:
        with suppress(OSError), atomic_file(note) as stream:  # the cache may be read-only
            stream.write(f"{_stamp(status)} {digest}".encode())
    return digest


def _stamp(status: os.stat_result) -> str:
    return short_digest([status.st_size, status.st_mtime_ns, status.st_ctime_ns])
