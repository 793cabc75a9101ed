"""From a sentence or an example photo to ranked photos."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cookbook.bundle.text_side import THREADS, TextSide
from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.core.text import counted, has_han
from cookbook.photos.faces.recognition import Recognition, recognising
from cookbook.photos.library.facts import MonthDay
from cookbook.photos.library.folder import (
    HeldLibrary,
    OpenLibrary,
    empty_library,
    reporting_damage,
)
from cookbook.photos.library.galleries import open_galleries
from cookbook.photos.library.schema import FORMAT
from cookbook.photos.search.answering import Answering, Vectors
from cookbook.photos.search.candidates import Pool
from cookbook.photos.search.parsing.query import Query, read_query
from cookbook.photos.search.result import SearchResult
from cookbook.vectors.embeddings import Floats

if TYPE_CHECKING:
    from cookbook.bundle.snapshot import Ranking


class Searcher:
    """Each answer comes from one view of the library, as it stands then. The model stays loaded."""

    side: TextSide

    def __init__(
        self,
        folder: Path,
        *,
        today: date | None = None,
        personal: Mapping[str, MonthDay] | None = None,
        exact: bool = False,
        prepack_weights: bool = True,
    ) -> None:
        """Without `prepack_weights` it starts sooner, and answers slower."""
        self._folder, self._prepack, self.exact = folder, prepack_weights, exact
        self.fixed_today, self.personal = today, personal or {}
        self._library = HeldLibrary(folder)
        self._bundle_id, self._has_warned = "", False
        self._pool: tuple[object, Pool] | None = None
        self._last: tuple[str, Floats] | None = None  # moving a slider runs no model

    @property
    def today(self) -> date:
        return self.fixed_today or date.today()

    def load(self) -> None:
        """Load the text tower now, so that a broken one is no fault of a query."""
        with self._view() as (library, _), reporting_damage(self.side.folder):
            self._current_pool(library, exact=self.exact)
            _ = self.side.runner, self.side.tokenizer

    def read(self, text: str) -> Query:
        with self._view() as (library, recognition):
            return read_query(text, library.store, self.today, self.personal, recognition.names())

    def search(
        self,
        text: str,
        k: int | None,
        *,
        like: Path | None = None,
        ranking: "Ranking | None" = None,
        vector: Floats | None = None,
        last: bool = False,
        without: Collection[str] = (),
    ) -> SearchResult:
        """Return the best `k` hits, or with None every match. `vector` is the content's, if known.

        With `last`, the tower is unloaded before the gallery is read, which lowers the peak.
        """
        if k is not None and k < 1:
            raise InputError(f"Ask for 1 hit or more, not {k}.")
        with self._view() as (library, recognition):
            store, snapshot = library.store, self.side.snapshot
            whole = read_query(text, store, self.today, self.personal, recognition.names())
            if (query := whole.without(without)) is not whole and not (query.parts() or like):
                return SearchResult(query, title=text, parts=whole.parts())
            with reporting_damage(self.side.folder):
                if vector is None and (query.text or not (query.has_conditions or like)):
                    vector = self._embed(query.text)
                avoided = self.side.embed(query.avoided) if query.avoided else None
                if last:
                    self.side.unload()
                vectors = Vectors(vector, avoided, self._example(library, like) if like else None)
            pool = self._current_pool(library, exact=self.exact or k is None)
            settings = ranking or snapshot.ranking
            answering = Answering(
                store, pool, snapshot, settings, query, vectors, self.today, recognition
            )
            hits, notes = answering.hits(k), []
            if (vector is not None or like) and (waiting := store.count_waiting()):
                notes.append(
                    f"{counted(waiting, 'file')} still to be embedded can be found only by date, "
                    "place and people. 'cookbook index' goes on with them."
                )
            title = f"Like {like.name} {text}".strip() if like else text
            return SearchResult(query, hits, title, answering.total(), tuple(notes), whole.parts())

    @contextmanager
    def _view(self) -> Iterator[tuple[OpenLibrary, Recognition]]:
        # One transaction, so that the text tower, the vectors and their ids are of one moment.
        with (library := self._library.current()).store.transaction():
            if (bundle_id := library.active().bundle_id) != self._bundle_id:
                with reporting_damage(folder := library.bundle_folder(bundle_id)):
                    self.side = TextSide(folder, prepack_weights=self._prepack)
                self._bundle_id, self._last = bundle_id, None
            if library.store.format < FORMAT and not self._has_warned:
                self._has_warned = True
                warn("To search by folders, keywords and stars too, run 'cookbook index' once.")
            with recognising(self._folder, library.store) as recognition:
                yield library, recognition

    def _current_pool(self, library: OpenLibrary, *, exact: bool) -> Pool:
        store, active = library.store, library.active()
        newest = store.value("SELECT max(id) FROM photos")
        state = (active, store.setting("structure"), store.setting("stacked"), newest, exact)
        if not self._pool or self._pool[0] != state:
            galleries = open_galleries(library, self.side.snapshot, exact=exact)
            self._pool = state, Pool(store, galleries, active.feature_version)
        if not len(self._pool[1]) and not store.count_waiting():
            raise _nothing_to_search(library)
        return self._pool[1]

    def _embed(self, text: str) -> Floats:
        tokenizer = self.side.tokenizer
        tokens = tokenizer.encode(text)
        if not tokens.kept:
            raise InputError("The query has no words.", 'Describe the photo: "a dog in snow".')
        if tokens.dropped:
            warn(
                f"The query is too long: the model reads its first {tokens.kept} tokens, "
                f"and the other {tokens.dropped} are cut."
            )
        unknown = tokenizer.unknown_letters(text)
        if unknown and not tokenizer.reads_chinese:
            warn(
                f"{self.side.snapshot.model.source} does not read "
                f"{'Chinese' if has_han(unknown) else repr(unknown[:10])}, so the hits may be "
                "poor. Ask in English, or index with: --bundle photo-search-multilingual"
            )
        if not self._last or self._last[0] != text:
            self._last = text, self.side.embed(text)
        return self._last[1]

    def _example(self, library: OpenLibrary, photo: Path) -> Floats:
        """Take an indexed photo's stored vector, which spares loading the image tower."""
        store, version = library.store, library.active().feature_version
        photo_id = store.id_if_unchanged(str(photo.absolute()))
        if photo_id and store.written_at(photo_id, version):
            stored: Floats = next(store.vectors_of(np.array([photo_id]), version))[1][0]
            return stored
        from cookbook.bundle.encoders import load_image_encoder
        from cookbook.inputs.media import load_medium

        bundle = self.side.open("image")
        pixels = load_medium(photo, bundle.search_snapshot.preprocessing).pixels
        return load_image_encoder(bundle, threads=THREADS).embed_pixels(pixels)


def _nothing_to_search(library: OpenLibrary) -> InputError:
    if missing := library.store.count_files(missing=True):
        return InputError(
            f"All of the library's photos ({missing:,}) were missing when it was last indexed.",
            "Plug the drive in and run 'cookbook index' again, or name their new folder if they "
            "moved. Their vectors are kept.",
        )
    return empty_library(library.folder)
