"""Copies and near copies. Nothing is ever deleted."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.core.display import Blocks, Report
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.photos.library.database import Ids
from cookbook.photos.library.likeness import SIDE, cosines_of, leaders_of, patterns
from cookbook.photos.library.store import HAS_VECTOR, Store
from cookbook.vectors.embeddings import Floats

_CORRELATION, _COSINE = 0.97, 0.8
_SORTINGS, _BITS, _NEIGHBOURS = 24, 32, 3
_CHUNK = 2048


@dataclass(frozen=True)
class Duplicates(Report):
    """The files that hold the same picture.

    Attributes:
        groups: A dict for each picture, with its `paths`, the one of most pixels first, and
            `exact`, which is true where all of them have the same bytes.
    """

    groups: list[dict[str, Any]]

    def blocks(self) -> Blocks:
        for group in self.groups:
            yield "Copies" if group["exact"] else "Near copies"
            yield from (*(f"  {path}" for path in group["paths"]), "")
        yield f"{counted(len(self.groups), 'group')}. Nothing was deleted."


def find_duplicates(store: Store, version: str) -> Duplicates:
    # A video's first frame says little of the rest, and a RAW file is no copy of its JPEG.
    query = f"""SELECT id, fingerprint FROM photos WHERE duration IS NULL AND EXISTS
        (SELECT 1 FROM files WHERE photo_id = id AND NOT missing AND {HAS_VECTOR})
        AND id NOT IN (SELECT photo_id FROM stacks WHERE kind = 'companion')"""
    rows = store.rows(query, version)
    if unseen := sum(fingerprint is None for _, fingerprint in rows):
        warn(f"Near copies of {counted(unseen, 'photo')} are not known yet. Run 'cookbook index'.")
    rows = [row for row in rows if row[1]]
    ids = np.array([photo_id for photo_id, _ in rows], np.int64)
    pairs = ids[_alike_rows(patterns([fingerprint for _, fingerprint in rows]))]
    leaders = leaders_of(pairs[cosines_of(store, pairs, version) >= _COSINE])

    files: dict[int, list[tuple[int, bytes, int]]] = defaultdict(list)
    query = """SELECT -width * height, path, id FROM files JOIN photos ON id = photo_id
        WHERE NOT (missing OR waiting)"""
    for row in store.rows(query):
        files[leaders.get(row[2], row[2])].append(row)
    groups = []
    for group in (group for group in files.values() if len(group) > 1):
        # A link is no second copy, and deleting what it leads to would lose the photo.
        links_first = sorted(group, key=lambda row: not Path(os.fsdecode(row[1])).is_symlink())
        there = {_inode(row[1]): row for row in links_first}
        there.pop(None, None)
        if len(kept := sorted(there.values())) > 1:
            paths = [os.fsdecode(path) for _, path, _ in kept]
            groups.append({"paths": paths, "exact": len({row[2] for row in kept}) == 1})
    return Duplicates(sorted(groups, key=lambda group: group["paths"]))


def _alike_rows(looks: Floats) -> Ids:
    """Return pairs of rows that correlate, without comparing each with each.

    Sorted by the side of some random planes that they lie on, alike rows are often neighbours.
    """
    random, found = np.random.default_rng(0), [np.empty((0, 2), np.int64)]
    for _ in range(_SORTINGS if len(looks) > 1 else 0):
        planes = random.standard_normal((SIDE**2, _BITS), np.float32)
        order = np.argsort(np.packbits(looks @ planes > 0, axis=1).view(">u4")[:, 0], kind="stable")
        for start in range(0, len(order), _CHUNK):
            rows = order[start : start + _CHUNK + _NEIGHBOURS]
            near = looks[rows]
            for gap in range(1, _NEIGHBOURS + 1):
                (at,) = np.nonzero(np.einsum("ij,ij->i", near[:-gap], near[gap:]) >= _CORRELATION)
                found.append(np.sort(np.stack([rows[at], rows[at + gap]], axis=1), axis=1))
    return np.unique(np.concatenate(found), axis=0)


def _inode(path: bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116  a Path takes no bytes
    except OSError:
        return None
    return status.st_dev, status.st_ino
