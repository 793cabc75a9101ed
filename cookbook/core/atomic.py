"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".partial"


def _beside(path: Path, suffix: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}{suffix}")


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    draft = _beside(path, PARTIAL)
    try:
        with draft.open("wb") as stream:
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
