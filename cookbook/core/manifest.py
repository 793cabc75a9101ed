"""A folder's list of checksums. Runtimes load a damaged file and answer wrongly without a word."""

import json
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from cookbook.core.errors import InputError, newer_format
from cookbook.core.locations import cache_folder
from cookbook.core.noted_digests import noted_digest
from cookbook.core.parallel import parallel_map

FORMAT = 1
MANIFEST = "manifest.json"


class DamagedError(InputError):
    """A file is missing, or is not the one that was written."""


def write_manifest(folder: Path) -> None:
    digest = _reader_for(folder)
    digests = {path.name: digest(path) for path in sorted(folder.iterdir())}
    text = json.dumps({"format": FORMAT, "sha256": digests}, indent=2)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, str]:
    """The recorded digest of each file."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format"]
        digests = dict(manifest["sha256"]) if version <= FORMAT else {}
    except FileNotFoundError as error:
        raise DamagedError(f"{MANIFEST} is missing") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{MANIFEST} cannot be read") from error
    if version > FORMAT:
        raise newer_format(f"The bundle {folder}", version, FORMAT)
    if any(Path(str(name)).name != name for name in digests):
        raise DamagedError(f"{MANIFEST} names a file outside the folder")
    return digests


def verify_manifest(folder: Path, unused: Collection[str] = ()) -> dict[str, str]:
    digests = read_manifest(folder)
    names = [name for name in digests if name not in unused]
    for name in names:
        if not (folder / name).is_file():
            raise DamagedError(f"{name} is missing")
    found = parallel_map(_reader_for(folder), [folder / name for name in names])
    for name, digest in zip(names, list(found), strict=True):
        if digest != digests[name]:
            raise DamagedError(f"{name} does not match its checksum")
    return digests


def _reader_for(folder: Path) -> Callable[[Path], str]:
    """Outside the cache, as on a device, each process reads every byte for itself."""
    is_cached = folder.resolve().is_relative_to(cache_folder().resolve())
    return partial(noted_digest, shared=is_cached)
