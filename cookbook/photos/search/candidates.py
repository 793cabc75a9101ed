"""Which photos meet a query's dates, places and people, and by what."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cookbook.bundle.snapshot import Ranking
from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.inputs.metadata import DATE_SOURCES
from cookbook.photos.library import facts
from cookbook.photos.library.database import Database
from cookbook.photos.library.store import Photo, Store
from cookbook.photos.search.parsing.query import Query
from cookbook.photos.search.ranking import CONDITIONS, Values, best_of_each_fit, fit_of
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery_file import Mapped

# Copying and downloading set a file's mtime, so such a date counts for less.
_TRUST_IN_MTIME = 0.5
Integers = NDArray[np.int64]


@dataclass
class Match:
    """One photo's signals from 0 to 1, with the facts behind them."""

    time: float = 0.0
    location: float = 0.0
    people: float = 0.0
    taken_at: str | None = None
    place: facts.KnownPlace | None = None
    names: list[str] = field(default_factory=list)


Matches = dict[int, Match]  # by photo id


def find_matches(library: Database, query: Query) -> Matches:
    """Return the photos that meet any of the query's conditions."""
    matches: Matches = {}
    for days in query.dates:
        for photo_id, taken_at, source in facts.taken_between(library, *days):
            match = matches.setdefault(photo_id, Match())
            match.time, match.taken_at = _TRUST_IN_MTIME if source == "mtime" else 1.0, taken_at
    for place in sorted(query.places, key=lambda place: place.kind != "town"):
        for photo_id, closeness in facts.taken_in(library, place):
            match = matches.setdefault(photo_id, Match())
            if closeness > match.location:
                match.location, match.place = closeness, place
    for group in query.people:
        shown = {photo_id: name for name in group for photo_id in facts.showing(library, name)}
        for photo_id, name in shown.items():
            match = matches.setdefault(photo_id, Match())
            match.names.append(name)
            match.people = len(match.names) / len(query.people)
    return matches


def condition_signals(matches: Matches, photo_ids: Integers) -> dict[str, Values]:
    nothing = Match()
    rows = [matches.get(photo_id, nothing) for photo_id in photo_ids.tolist()]
    return {name: np.array([getattr(row, name) for row in rows], float) for name in CONDITIONS}


@dataclass(frozen=True)
class Pool:
    """The galleries to search. A large library's may still hold a few photos that have left."""

    galleries: list[Mapped]  # labelled with ascending photo ids

    def __len__(self) -> int:
        return sum(len(part.labels) for part in self.galleries)

    def draw(
        self, store: Store, vector: Floats | None, matches: Matches, k: int, ranking: Ranking
    ) -> tuple[Integers, Floats, list[Photo]]:
        """Return the best photos by content, overall and in each group that fits equally well.

        They come as ids, cosines and files. A query without content has cosines of zero.
        """
        if k < 1:
            raise InputError(f"Ask for 1 hit or more, not {k}.")
        # A photo that was indexed after the galleries were opened has no row.
        wanted = np.array(sorted(matches), np.int64)
        photo_ids = wanted[np.any([_rows_of(part, wanted)[1] for part in self.galleries], axis=0)]
        fit = fit_of(condition_signals(matches, photo_ids), ranking.weights)
        if vector is None:  # the latest, for want of a best
            days = [matches[photo_id].taken_at or "NaT" for photo_id in photo_ids.tolist()]
            merit = np.array(days, "datetime64[s]").astype(np.int64).astype(float)
        else:
            merit = self._cosines(photo_ids, vector).astype(float)

        def best(count: int) -> Integers:
            others = [
                part.labels[-count:]
                if vector is None
                else part.labels[part.gallery.search(vector, count)[0]]
                for part in self.galleries
            ]
            overall = np.concatenate(others)
            if len(others) > 1:
                worth = overall if vector is None else self._cosines(overall, vector)
                overall = overall[np.lexsort((overall, -worth))[:count]]
            return np.union1d(photo_ids[best_of_each_fit(merit, fit, count)], overall)

        files = self._on_disk(store, best, k, max(k, ranking.candidates))
        drawn = np.array(list(files))
        cosines = np.zeros(len(drawn), np.float32)
        if vector is not None:
            cosines = self._cosines(drawn, vector)
        return drawn, cosines, list(files.values())

    def _cosines(self, photo_ids: Integers, vector: Floats) -> Floats:
        """Return exact cosines with either structure, so dates, places and people lose nothing."""
        cosines = np.zeros(len(photo_ids), np.float32)
        for part in self.galleries:
            rows, held = _rows_of(part, photo_ids)
            cosines[held] = part.gallery._cosines(rows[held], vector)
        return cosines

    def _on_disk(
        self, store: Store, best: Callable[[int], Integers], k: int, count: int
    ) -> dict[int, Photo]:
        """Return the file of each photo that has one, drawing deeper while too many have none."""
        files: dict[int, Photo | None] = {}
        unnoticed = 0  # by the last `index`
        while True:
            for photo_id in best(count).tolist():
                if photo_id not in files:
                    copies = store.photos(photo_id)
                    files[photo_id] = _file_on_disk(copies)
                    unnoticed += bool(copies and not files[photo_id])
            there = {photo_id: file for photo_id, file in files.items() if file}
            gone = len(files) - len(there)
            if count - gone >= k or count >= len(self):
                break
            count *= 4
        if not there:
            raise InputError(
                "None of the library's photos is on disk.",
                "Plug the drive in or, if they moved, run 'cookbook index' on their new folder.",
            )
        if unnoticed:
            warn(
                f"Left out {counted(unnoticed, 'photo')} no longer on disk. "
                "Plug the drive in, or run 'cookbook index' again."
            )
        return there


def _rows_of(part: Mapped, photo_ids: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Return where each photo is in a gallery, and whether it is there at all."""
    rows = np.searchsorted(part.labels, photo_ids)
    held = rows < len(part.labels)
    held[held] = part.labels[rows[held]] == photo_ids[held]
    return rows, held


def _file_on_disk(copies: list[Photo]) -> Photo | None:
    """Return the existing copy of a photo that has the best metadata."""

    def ignorance(file: Photo) -> tuple[int, int]:
        source = file.capture.taken_at_source
        return DATE_SOURCES.index(source or DATE_SOURCES[-1]), -len(file.capture.people)

    files = sorted(copies, key=ignorance)
    # Path.exists would raise for a folder that may not be entered.
    return next((file for file in files if os.path.exists(file.path)), None)  # noqa: PTH110
