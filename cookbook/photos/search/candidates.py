"""The vectors that a search draws from, and the best of them among any chosen photos."""

import numpy as np

from cookbook.photos.library.database import Ids
from cookbook.photos.library.store import Store
from cookbook.photos.search.matching import Mask
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery import Scan
from cookbook.vectors.gallery_file import Mapped


class _Rows:
    """One gallery's rows, and the photos that they stand for."""

    def __init__(self, labels: Ids, owners: Ids, is_stored: Mask) -> None:
        self.labels, self._owners, self.is_stored = labels, owners[labels], is_stored[labels]
        self._stored = np.flatnonzero(self.is_stored)

    def among(self, photos: Mask) -> Ids:
        if photos.all():  # as for most sentences
            return self._stored
        return np.flatnonzero(photos[self._owners] & self.is_stored)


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
        self.rows = [_Rows(part.labels, self.owners, self.is_stored) for part in galleries]
        self.is_stacked = np.zeros(size, bool)
        for leaders in (self.owners, self.bursts):
            members = np.flatnonzero(leaders != ids)
            self.is_stacked[members] = self.is_stacked[leaders[members]] = True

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
            (rows, Scan(part.gallery, vector))
            for rows, part in zip(pool.rows, pool.galleries, strict=True)
        ]

    def best(self, among: Mask, count: int, *, roughly: bool = False) -> Ids:
        """With `roughly`, an approximate index may choose them, from all that are stored."""
        found = []
        for rows, scan in self._parts:
            if roughly and scan.is_approximate:
                listed = scan.shortlisted(count)
                found.append(rows.labels[listed[rows.is_stored[listed]]])
            else:
                found.append(rows.labels[scan.best(rows.among(among), count)])
        return np.concatenate(found)

    def at_least(self, among: Mask, cosine: float, *, roughly: bool = False) -> Ids:
        found = []
        for rows, scan in self._parts:
            chosen = rows.among(among)
            if roughly and scan.is_approximate:
                chosen = np.intersect1d(chosen, scan.shortlisted_down_to(cosine))
            found.append(rows.labels[scan.at_least(chosen, cosine)])
        return np.concatenate(found)
