"""The vectors that a search draws from, and the best of them among any chosen photos."""

import numpy as np

from cookbook.photos.library.database import Ids
from cookbook.photos.library.store import Store
from cookbook.photos.search.matching import Mask
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery import Scan
from cookbook.vectors.gallery_file import Mapped


class Pool:
    """The galleries, and how their rows make up hits. Each array has an entry for each photo id."""

    def __init__(self, store: Store, galleries: list[Mapped], feature_version: str) -> None:
        self.galleries = galleries  # labelled with ascending photo ids
        size = 1 + int(store.value("SELECT coalesce(max(id), 0) FROM photos"))
        size = max(size, *(int(part.labels[-1]) + 1 for part in galleries if len(part.labels)), 1)

        def mapping(base: Ids, column: str, source: str) -> Ids:
            pairs = store.ids(f"photo_id || ',' || {column}", source).reshape(-1, 2)
            pairs = pairs[(pairs < size).all(axis=1)]
            base = base.copy()
            base[pairs[:, 0]] = pairs[:, 1]
            return base

        ids = np.arange(size)
        stills = mapping(ids, "leader", "stacks WHERE kind = 'companion'")
        self.owners = stills[mapping(ids, "video_id", "frames")]
        self.bursts = mapping(ids, "leader", "stacks WHERE kind = 'burst'")
        # A large library's main gallery may still hold a few photos that have left.
        self.is_stored = np.zeros(size, bool)
        is_current = len(galleries) == 1
        self.is_stored[
            galleries[0].labels if is_current else store.searchable_ids(feature_version)
        ] = True

    def __len__(self) -> int:
        return sum(len(part.labels) for part in self.galleries)

    def cosines(self, labels: Ids, vector: Floats) -> Floats:
        """Return exact cosines with either structure, so dates, places and people lose nothing."""
        cosines = np.zeros(len(labels), np.float32)
        for part in self.galleries:
            rows = np.searchsorted(part.labels, labels)
            held = rows < len(part.labels)
            held[held] = part.labels[rows[held]] == labels[held]
            cosines[held] = part.gallery._cosines(rows[held], vector)
        return cosines


class Drawing:
    """One vector's draws from a pool. They return labels: photo ids, and those of frames."""

    def __init__(self, pool: Pool, vector: Floats) -> None:
        self._parts = [
            (
                part.labels,
                pool.owners[part.labels],
                pool.is_stored[part.labels],
                Scan(part.gallery, vector),
            )
            for part in pool.galleries
        ]

    def best(self, among: Mask, count: int, *, roughly: bool = False) -> Ids:
        """With `roughly`, an approximate index may choose them, from all that are stored."""
        found = []
        for labels, owners, is_stored, scan in self._parts:
            chosen = among[owners] & is_stored
            if roughly and scan.is_approximate:
                rows = scan.shortlisted(count)
                found.append(labels[rows[is_stored[rows]]])
            else:
                found.append(labels[scan.best(np.flatnonzero(chosen), count)])
        return np.concatenate(found)

    def at_least(self, among: Mask, cosine: float, *, roughly: bool = False) -> Ids:
        found = []
        for labels, owners, is_stored, scan in self._parts:
            rows = np.flatnonzero(among[owners] & is_stored)
            if roughly and scan.is_approximate:
                rows = np.intersect1d(rows, scan.shortlisted_down_to(cosine))
            found.append(labels[scan.at_least(rows, cosine)])
        return np.concatenate(found)
