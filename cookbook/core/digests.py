"""SHA-256 of files and of JSON values."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    return short_digest([file_digest(path) for path in paths])


def contents_digest(contents: Iterable[bytes]) -> str:
    return short_digest([hashlib.sha256(content).hexdigest() for content in contents])


def short_digest(value: object) -> str:
    """16 hex digits for a JSON value. Stored identities depend on this exact spelling."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
