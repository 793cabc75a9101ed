"""From a sentence or an example photo to ranked photos."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np

from cookbook.core.bundle import GAZETTEER
from cookbook.core.errors import InputError
from cookbook.core.names import has_han
from cookbook.core.parallel import usable_cores
from cookbook.core.progress import announce
from cookbook.core.snapshot import Ranking
from cookbook.inputs.clock import days_old
from cookbook.inputs.photos import load_photo
from cookbook.library.facts import MonthDay
from cookbook.library.folder import Library, empty_library, reading_library
from cookbook.library.galleries import open_galleries
from cookbook.runtimes.encoders import TextEncoder
from cookbook.runtimes.loading import load_image_encoder, load_text_encoder
from cookbook.search import hits, ranking
from cookbook.search.candidates import Pool
from cookbook.search.hits import Answer, Hit
from cookbook.search.matches import Match, condition_signals, find_matches
from cookbook.search.parsing.query import Query, read_query
from cookbook.vectors.embeddings import Floats


class Searcher:
    """Answers with the vectors as they stood when this was made, even during indexing."""

    def __init__(
        self,
        folder: Path,
        warn: Callable[[str], None] = announce,
        *,
        today: date | None = None,
        personal: Mapping[str, MonthDay] | None = None,
        exact: bool = False,
        brief: bool = False,
    ) -> None:
        """`brief` starts sooner, and answers a little slower."""
        self._folder, self._warn, self._brief = folder, warn, brief
        self._today, self._personal = today, personal or {}
        # One transaction, so that the text tower and the vectors are of one version.
        with reading_library(folder) as library, library.store.transaction():
            active = library.active()
            self.bundle = library.open_bundle(active.bundle_id, unused=[GAZETTEER])
            self._pool = Pool(open_galleries(library, self.bundle.snapshot, exact=exact), warn)
            if not len(self._pool):
                raise _nothing_to_search(library)

    def __len__(self) -> int:
        return len(self._pool)

    @property
    def today(self) -> date:
        return self._today or date.today()

    @cached_property
    def text_encoder(self) -> TextEncoder:
        return load_text_encoder(self.bundle, threads=min(usable_cores(), 4), brief=self._brief)

    def by_text(
        self, text: str, k: int, recipe: Ranking | None = None, *, last: bool = False
    ) -> Answer:
        query = self.read(text)
        vector = self.embed(query)
        if last:  # so that the tower and the gallery are not in memory at once
            vars(self).pop("text_encoder", None)
        return Answer(query, self.rank(query, vector, k, recipe))

    def read(self, text: str) -> Query:
        with reading_library(self._folder) as library:
            return read_query(text, library.store, self.today, self._personal)

    def embed(self, query: Query) -> Floats | None:
        """None for a sentence that has only dates, places or people, and so needs no model."""
        if query.has_conditions and not query.text:
            return None
        tokenizer = self.text_encoder.tokenizer
        tokens = tokenizer.encode(query.text)
        if not tokens.kept:
            raise InputError('The query has no words. Describe the photo, as in "a dog in snow".')
        if tokens.dropped:
            self._warn(
                f"The query is too long: the model reads its first {tokens.kept} tokens, "
                f"and the other {tokens.dropped} are cut."
            )
        unknown = tokenizer.unknown_letters(query.text)
        if unknown and not tokenizer.reads_chinese:
            self._warn(
                f"{self.bundle.snapshot.model.source} does not read "
                f"{'Chinese' if has_han(unknown) else repr(unknown[:10])}, so the hits may be "
                "poor. Ask in English, or index with: --bundle photo-search-multilingual"
            )
        return self.text_encoder.embed_text(query.text)

    def rank(
        self, query: Query, vector: Floats | None, k: int, recipe: Ranking | None = None
    ) -> list[Hit]:
        """By the snapshot's ranking, unless `recipe` is another to try."""
        snapshot = self.bundle.snapshot
        recipe = recipe or snapshot.ranking
        with reading_library(self._folder) as library, library.store.transaction():
            matches = find_matches(library.store, query)
            photo_ids, cosines, photos = self._pool.draw(library.store, vector, matches, k, recipe)
        logits = snapshot.model.logit_scale * cosines.astype(float) + snapshot.model.logit_bias
        ages = np.array([days_old(photo.mtime, self.today) for photo in photos], float)
        conditions = condition_signals(matches, photo_ids)
        shares = ranking.shares(None if vector is None else logits, conditions, ages, recipe)
        scores = sum(shares.values(), np.zeros(len(photos)))

        def hit(at: int) -> Hit:
            photo, match = photos[at], matches.get(int(photo_ids[at]), Match())
            signals = {name: float(share[at]) for name, share in shares.items()}
            why = hits.condition_reasons(query, match, photo)
            why += hits.freshness_reasons(signals["freshness"], recipe.weights.freshness)
            found = Hit(photo, signals, why, fits=hits.fits(query, match))
            if vector is None:
                return found
            strength = hits.strength_of(logits[at], snapshot.thresholds)
            why = [f"{strength} content match", *why]
            return replace(found, why=why, cosine=float(cosines[at]), strength=strength)

        # A tie goes to the photo that was taken last, and then to the newer file.
        order = sorted(
            range(len(photos)),
            key=lambda at: (scores[at], photos[at].capture.taken_at or "", photos[at].mtime),
            reverse=True,
        )
        return [hit(at) for at in order[:k]]

    def by_example(self, photo: str | Path, k: int) -> Answer:
        """By cosine alone, so that the example and its near copies come first."""
        pixels = load_photo(Path(photo), self.bundle.snapshot.preprocessing).pixels
        encoder = load_image_encoder(self.bundle, threads=min(usable_cores(), 4))
        vector = encoder.embed_pixels(pixels)
        with reading_library(self._folder) as library:
            _, cosines, photos = self._pool.draw(
                library.store, vector, {}, k, Ranking(candidates=1)
            )
        found = [
            Hit(
                photo,
                dict.fromkeys(ranking.SIGNALS, 0.0) | {"semantic": cosine},
                [f"looks alike, with cosine {cosine:.3f}"],
                cosine,
            )
            for photo, cosine in zip(photos, cosines.tolist(), strict=True)
        ]
        return Answer(Query(""), sorted(found, key=lambda hit: -hit.score)[:k])


def _nothing_to_search(library: Library) -> InputError:
    if missing := library.store.count_files(missing=True):
        return InputError(
            f"All of the library's photos ({missing:,}) were missing when it was last indexed. "
            "Plug the drive in and run 'cookbook index' again; their vectors are kept."
        )
    return empty_library(library.folder)
