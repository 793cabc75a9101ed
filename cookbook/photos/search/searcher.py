"""From a sentence or an example photo to ranked photos."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np

from cookbook.bundle.bundle import GAZETTEER
from cookbook.bundle.encoders import TextEncoder, load_image_encoder, load_text_encoder
from cookbook.bundle.snapshot import Ranking
from cookbook.core.errors import InputError
from cookbook.core.processes import usable_cores
from cookbook.core.progress import warn
from cookbook.core.text import has_han
from cookbook.inputs.clock import days_old
from cookbook.inputs.photos import load_photo
from cookbook.photos.library.facts import MonthDay
from cookbook.photos.library.folder import OpenLibrary, empty_library, reading_library
from cookbook.photos.library.galleries import open_galleries
from cookbook.photos.search import hits
from cookbook.photos.search.candidates import Match, Pool, condition_signals, find_matches
from cookbook.photos.search.hits import Hit
from cookbook.photos.search.parsing.query import Query, read_query
from cookbook.photos.search.ranking import SIGNALS, score_shares
from cookbook.photos.search.result import SearchResult
from cookbook.vectors.embeddings import Floats

_THREADS = min(usable_cores(), 4)


class Searcher:
    """Answers with the vectors as they stood at its last `refresh`, even during indexing."""

    def __init__(
        self,
        folder: Path,
        *,
        today: date | None = None,
        personal: Mapping[str, MonthDay] | None = None,
        exact: bool = False,
        prepack_weights: bool = True,
    ) -> None:
        """Open a library. Without `prepack_weights` it starts sooner, and answers slower."""
        self._folder, self._prepack = folder, prepack_weights
        self.fixed_today, self.personal = today, personal or {}
        self._bundle_id, self._state = "", ("", False)
        self.refresh(exact=exact)

    def refresh(self, *, exact: bool = False) -> None:
        """Catch up with the library. The bundle stays loaded unless it has changed."""
        # One transaction, so that the text tower and the vectors are of one version.
        with reading_library(self._folder) as library, library.store.transaction():
            active = library.active()
            if active.bundle_id != self._bundle_id:
                self.bundle = library.open_bundle(active.bundle_id, unused=[GAZETTEER])
                self._bundle_id = active.bundle_id
                self.unload()
            state = (f"{active.revision} {library.store.setting('structure')}", exact)
            if state != self._state:
                galleries = open_galleries(library, self.bundle.search_snapshot, exact=exact)
                self._pool, self._state = Pool(galleries), state
            if not len(self._pool):
                raise _nothing_to_search(library)

    def unload(self) -> None:
        vars(self).pop("text_encoder", None)

    def __len__(self) -> int:
        return len(self._pool)

    @property
    def today(self) -> date:
        return self.fixed_today or date.today()

    @cached_property
    def text_encoder(self) -> TextEncoder:
        return load_text_encoder(self.bundle, threads=_THREADS, prepack_weights=self._prepack)

    def by_text(
        self, text: str, k: int, ranking: Ranking | None = None, *, last: bool = False
    ) -> SearchResult:
        query = self.read(text)
        vector = self.embed(query)
        if last:  # so that the tower and the gallery are not in memory at once
            self.unload()
        return SearchResult(query, self.rank(query, vector, k, ranking), text)

    def read(self, text: str) -> Query:
        with reading_library(self._folder) as library:
            return read_query(text, library.store, self.today, self.personal)

    def embed(self, query: Query) -> Floats | None:
        """Return the query's vector, or None if it has only dates, places or people."""
        if query.has_conditions and not query.text:
            return None
        tokenizer = self.text_encoder.tokenizer
        tokens = tokenizer.encode(query.text)
        if not tokens.kept:
            raise InputError("The query has no words.", 'Describe the photo: "a dog in snow".')
        if tokens.dropped:
            warn(
                f"The query is too long: the model reads its first {tokens.kept} tokens, "
                f"and the other {tokens.dropped} are cut."
            )
        unknown = tokenizer.unknown_letters(query.text)
        if unknown and not tokenizer.reads_chinese:
            warn(
                f"{self.bundle.snapshot.model.source} does not read "
                f"{'Chinese' if has_han(unknown) else repr(unknown[:10])}, so the hits may be "
                "poor. Ask in English, or index with: --bundle photo-search-multilingual"
            )
        return self.text_encoder.embed_text(query.text)

    def rank(
        self, query: Query, vector: Floats | None, k: int, ranking: Ranking | None = None
    ) -> list[Hit]:
        """Return the best `k` hits, by the snapshot's ranking or by another to try."""
        snapshot = self.bundle.search_snapshot
        ranking = ranking or snapshot.ranking
        with reading_library(self._folder) as library, library.store.transaction():
            matches = find_matches(library.store, query)
            photo_ids, cosines, photos = self._pool.draw(library.store, vector, matches, k, ranking)
        logits = snapshot.model.logit_scale * cosines.astype(float) + snapshot.model.logit_bias
        ages = np.array([days_old(photo.mtime, self.today) for photo in photos], float)
        conditions = condition_signals(matches, photo_ids)
        shares = score_shares(None if vector is None else logits, conditions, ages, ranking)
        scores = sum(shares.values(), np.zeros(len(photos)))

        def hit(at: int) -> Hit:
            photo, match = photos[at], matches.get(int(photo_ids[at]), Match())
            signals = {name: float(share[at]) for name, share in shares.items()}
            why = hits.condition_reasons(query, match, photo)
            why += hits.freshness_reasons(signals["freshness"], ranking.weights.freshness)
            found = Hit(photo, signals, why, fits=hits.fits(query, match))
            if vector is None:
                return found
            strength = hits.strength_of(logits[at], snapshot.thresholds)
            why = [f"{strength} content match", *why]
            return replace(found, why=why, cosine=float(cosines[at]), content=strength)

        # A tie goes to the photo that was taken last, and then to the newer file.
        order = sorted(
            range(len(photos)),
            key=lambda at: (scores[at], photos[at].capture.taken_at or "", photos[at].mtime),
            reverse=True,
        )
        return [hit(at) for at in order[:k]]

    def by_example(self, photo: str | Path, k: int) -> SearchResult:
        """Rank by cosine alone, so that the example and its near copies come first."""
        pixels = load_photo(Path(photo), self.bundle.search_snapshot.preprocessing).pixels
        vector = load_image_encoder(self.bundle, threads=_THREADS).embed_pixels(pixels)
        with reading_library(self._folder) as library:
            _, cosines, files = self._pool.draw(library.store, vector, {}, k, Ranking(candidates=1))
        found, zeros = [], dict.fromkeys(SIGNALS, 0.0)
        for file, cosine in zip(files, cosines.tolist(), strict=True):
            why = [f"looks alike, with cosine {cosine:.3f}"]
            found.append(Hit(file, zeros | {"semantic": cosine}, why, cosine))
        found.sort(key=lambda hit: -hit.score)
        return SearchResult(Query(""), found[:k], f"Like {Path(photo).name}")


def _nothing_to_search(library: OpenLibrary) -> InputError:
    if missing := library.store.count_files(missing=True):
        return InputError(
            f"All of the library's photos ({missing:,}) were missing when it was last indexed.",
            "Plug the drive in and run 'cookbook index' again; their vectors are kept.",
        )
    return empty_library(library.folder)
