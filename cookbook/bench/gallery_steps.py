"""Steps of `bench gallery` that need a process of their own, for their memory or a cold start."""

import sys
import time
from pathlib import Path

import numpy as np

from cookbook.core.processes import release_large_blocks_at_once
from cookbook.vectors.gallery import Gallery
from cookbook.vectors.gallery_file import open_gallery

GALLERY, INDEX, QUERIES = "gallery.bin", "approximate.bin", "queries.npy"


def open_in(folder: Path, structure: str) -> Gallery:
    mapped = open_gallery(folder / GALLERY)
    assert mapped
    if structure == "approximate":
        from cookbook.vectors.shortlist import Shortlister

        with (folder / INDEX).open("rb") as stream:
            mapped.gallery._shortlister = Shortlister.read(stream, "")
    return mapped.gallery


def _build(folder: Path) -> None:
    from cookbook.vectors.shortlist import Shortlister

    release_large_blocks_at_once()  # as `cookbook index` does
    with (folder / INDEX).open("wb") as stream:
        Shortlister.build(open_in(folder, "exact")._in_bulk).write(stream, "")


def _search(folder: Path, structure: str, count: int) -> None:
    """Prints the milliseconds that opening and `count` searches for 100 candidates took."""
    queries, start = np.load(folder / QUERIES), time.perf_counter()
    gallery = open_in(folder, structure)
    for query in queries[:count]:
        gallery.search(query, 100)
    print((time.perf_counter() - start) * 1e3)


if __name__ == "__main__":
    if sys.argv[2] == "build":
        _build(Path(sys.argv[1]))
    else:
        _search(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
