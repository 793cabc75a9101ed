"""Drawing the photos that are worth reranking."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.snapshot import Ranking
from cookbook.core.text import counted
from cookbook.inputs.metadata import DATE_SOURCES
from cookbook.library.store import Photo, Store
from cookbook.search.matches import Match, condition_signals
from cookbook.search.ranking import best_of_each_fit, fit_of
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery import Gallery

Integers = NDArray[np.int64]


class Candidates(NamedTuple):
    photo_ids: Integers
    cosines: Floats  # zeros for a query without content
    photos: list[Photo]


@dataclass(frozen=True)
class Pool:
    gallery: Gallery
    photo_ids: Integers  # of the gallery's rows, ascending
    warn: Callable[[str], None]

    def __len__(self) -> int:
        return len(self.gallery)

    def draw(
        self,
        store: Store,
        vector: Floats | None,
        matches: dict[int, Match],
        k: int,
        recipe: Ranking,
    ) -> Candidates:
        """The best of all photos by content, and the best of each group that fits equally well."""
        if k < 1:
            raise InputError(f"Ask for 1 hit or more, not {k}.")
        matching = self._rows_of(matches)
        photo_ids = self.photo_ids[matching]
        fit = fit_of(condition_signals(matches, photo_ids), recipe.weights)
        if vector is None:  # the latest, for want of a best
            days = [matches[photo_id].taken_at or "NaT" for photo_id in photo_ids.tolist()]
            merit = np.array(days, "datetime64[s]").astype(np.int64).astype(float)
        else:
            merit = self.gallery._cosines(matching, vector).astype(float)

        def best(count: int) -> Integers:
            if vector is None:
                others = np.arange(max(len(self) - count, 0), len(self))
            else:
                others = self.gallery.search(vector, count)[0]
            return np.union1d(matching[best_of_each_fit(merit, fit, count)], others)

        files = self._on_disk(store, best, k, max(k, recipe.candidates))
        rows = np.array(list(files))
        cosines = np.zeros(len(rows), np.float32)
        if vector is not None:
            cosines = self.gallery._cosines(rows, vector)
        return Candidates(self.photo_ids[rows], cosines, list(files.values()))

    def _rows_of(self, matches: dict[int, Match]) -> Integers:
        """A photo that was indexed after the gallery was opened has no row."""
        wanted = np.array(sorted(matches), np.int64)
        rows = np.minimum(np.searchsorted(self.photo_ids, wanted), len(self) - 1)
        return np.extract(self.photo_ids[rows] == wanted, rows)

    def _on_disk(
        self, store: Store, best: Callable[[int], Integers], k: int, count: int
    ) -> dict[int, Photo]:
        """The file of each row that still has one, drawing deeper while too many have none."""
        files: dict[int, Photo | None] = {}
        while True:
            for row in best(count).tolist():
                if row not in files:
                    files[row] = _file_on_disk(store, int(self.photo_ids[row]))
            there = {row: file for row, file in files.items() if file}
            gone = len(files) - len(there)
            if count - gone >= k or count >= len(self):
                break
            count *= 4
        if not there:
            raise InputError(
                "None of the library's photos is on disk. Plug the drive in or, if they have "
                "moved, run 'cookbook index' on their new folder."
            )
        if gone:
            self.warn(
                f"Left out {counted(gone, 'photo')} no longer on disk. "
                "Plug the drive in, or run 'cookbook index' again."
            )
        return there


def _file_on_disk(store: Store, photo_id: int) -> Photo | None:
    """Of a photo's copies, the one that knows most about it."""

    def ignorance(file: Photo) -> tuple[int, int]:
        source = file.capture.taken_at_source
        return DATE_SOURCES.index(source or DATE_SOURCES[-1]), -len(file.capture.people)

    files = sorted(store.photos(photo_id), key=ignorance)
    # Path.exists would raise for a folder that may not be entered.
    return next((file for file in files if os.path.exists(file.path)), None)  # noqa: PTH110
