"""A seeded sample of a folder's photos."""

import random
from collections.abc import Iterator
from pathlib import Path

from cookbook.core.digests import file_digest
from cookbook.core.errors import InputError
from cookbook.core.snapshot import Preprocessing
from cookbook.inputs.photos import PhotoError, check_file_size, load_photo
from cookbook.library.walk import require_photos, walk_photos


def shuffled_photos(folder: Path, seed: int) -> Iterator[Path]:
    """Each content once, so that copies are not each other's nearest neighbours."""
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


def decodable_photos(folder: Path, size: int, recipe: Preprocessing) -> list[Path]:
    readable: list[Path] = []
    for path in shuffled_photos(folder, seed=0):
        try:
            load_photo(path, recipe)
        except InputError:
            continue  # indexing names such files
        readable.append(path)
        if len(readable) == size:
            break
    if not readable:
        raise InputError(f"None of the photos in {folder} can be decoded. Name another folder.")
    return readable
