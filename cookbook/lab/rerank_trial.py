"""Captioned photos with made-up stamps, indexed, and questions with known answers about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_text_encoder
from cookbook.core.errors import InputError
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.lab.datasets import library_folder
from cookbook.lab.stamping import BIRTHDAY, TODAY, Stamp, make_up_stamps, stamped_copies
from cookbook.library import Library
from cookbook.photos.library.folder import reading_library
from cookbook.photos.search.ranking import freshness_signal
from cookbook.photos.search.searcher import Searcher
from cookbook.toolchain.demo import captioned_photos
from cookbook.toolchain.evaluation.recall import Ranks
from cookbook.vectors.embeddings import Floats

_VAGUE = "something colourful"
_DEPTH = 10
# The demo's evenings, on the birthdays of several years, and other photos of one of those days.
_BIRTHDAYS = {
    "classification-26.jpg": 2024,
    "classification-46.jpg": 2024,
    "segmentation-0.jpg": 2024,
    "classification-19.jpg": 2024,
    "classification-91.jpg": 2023,
    "classification-2.jpg": 2022,
}

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Questions:
    """One row a question, one column a photo. The signals come from the stamps, not a parser."""

    sentences: list[str]
    answers: list[int]
    cosines: Matrix  # of the caption alone
    time: Matrix
    location: Matrix
    freshness: Matrix


def stamped_photos(count: int = 230) -> Path:
    """Return a folder of about so many demo photos, with made-up dates, places and names."""
    return stamped_copies(_stamps(captioned_photos("", count, also=_BIRTHDAYS), 0))[0].parents[1]


def _stamps(data: CaptionedPhotos, seed: int) -> dict[Path, Stamp]:
    birthdays = {name: date(year, *BIRTHDAY) for name, year in _BIRTHDAYS.items()}
    return make_up_stamps(data.photos, seed, birthdays)


class Album:
    """Captioned photos with made-up dates, places, names and folders, in a library under `out`.

    They are those of the CSV `captions`, or else about `count` demo photos.

    Attributes:
        library: The `Library`.
        data: The originals' `photos`, with their `captions` and `answers`.
        days: The made-up `today` and `birthday`, as keywords for `Library.search`.
    """

    def __init__(
        self, bundle: Bundle, out: str, *, captions: str = "", count: int = 230, seed: int = 0
    ) -> None:
        self.data = captioned_photos(captions, count, also=_BIRTHDAYS)
        stamps = _stamps(self.data, seed)
        self._stamps, self.photos = list(stamps.values()), stamped_copies(stamps)
        folder = self.photos[0].parents[1]
        self.library = Library(library_folder(folder / bundle.snapshot.feature_version, out))
        self.library.index(folder, bundle=bundle)
        self.days = {"today": TODAY, "birthday": "{:02}-{:02}".format(*BIRTHDAY)}
        self.searcher = Searcher(self.library.folder, today=TODAY, personal={"birthday": BIRTHDAY})
        self._encoder, self._ranking = load_text_encoder(bundle), bundle.search_snapshot.ranking
        self._vectors: dict[bytes, Floats] = {}

    def questions(self, captions_per_photo: int) -> dict[str, Questions]:
        """Return questions with known answers, of four kinds.

        Each kind has `sentences` and `answers`, and the true `cosines`, `time`, `location` and
        `freshness`, with a row for each question and a column for each photo.
        """
        if captions_per_photo < 1:
            raise InputError(f"captions_per_photo must be 1 or more, not {captions_per_photo}.")
        by_photo: dict[int, list[str]] = {}
        for caption, answer in zip(self.data.captions, self.data.answers, strict=True):
            by_photo.setdefault(answer, []).append(caption)
        asked = [(c, at) for at, some in by_photo.items() for c in some[:captions_per_photo]]
        # These turn on near ties, and need no caption, so every photo gets one.
        vague = [(_VAGUE, at) for at in range(len(self.photos))]
        return {
            "caption": self._questions(asked),
            "caption and year": self._questions(asked, when=lambda s: f"in {s.taken_at.year}"),
            "caption and city": self._questions(asked, where=lambda s: f"in {s.city}"),
            "vague word and day": self._questions(vague, when=lambda s: f"on {s.taken_at.date()}"),
        }

    def read(self, sentence: str) -> dict[str, str]:
        """Return whichever of `content`, `dates`, `places` and `people` a search reads in it."""
        return self.searcher.read(sentence).described()

    def searched(self, questions: Questions, **weights: float) -> Ranks:
        """Return each answer's rank in a search, from 1 to 11, with any weights changed."""
        ranking = self._ranking.changed(weights=self._ranking.weights.changed(**weights))
        queries = [self.searcher.read(sentence) for sentence in questions.sentences]
        vectors = self._embed([query.text for query in queries])
        ranks = []
        for text, vector, answer in zip(
            questions.sentences, vectors, questions.answers, strict=True
        ):
            paths = [
                hit.photo.path
                for hit in self.searcher.search(text, _DEPTH, ranking=ranking, vector=vector).hits
            ]
            ranks.append([*paths, str(self.photos[answer])].index(str(self.photos[answer])) + 1)
        return np.array(ranks)

    def _questions(
        self,
        asked: list[tuple[str, int]],
        when: Callable[[Stamp], str] | None = None,
        where: Callable[[Stamp], str] | None = None,
    ) -> Questions:
        answers = [answer for _, answer in asked]

        def same(phrase: Callable[[Stamp], str] | None) -> Matrix:
            said = np.array([phrase(stamp) if phrase else "" for stamp in self._stamps])
            return np.array((said[answers, None] == said) & bool(phrase), float)

        phrase = when or where
        sentences = [
            f"{caption.rstrip(' .。')} {phrase(self._stamps[at])}" if phrase else caption
            for caption, at in asked
        ]
        cosines = self._embed([caption for caption, _ in asked]) @ self._photo_vectors.T
        ages = np.array([stamp.age_days for stamp in self._stamps], float)
        half_life = self._ranking.freshness_half_life_days
        signals = same(when), same(where), freshness_signal(ages, half_life)
        return Questions(sentences, answers, cosines.astype(float), *signals)

    @cached_property
    def _photo_vectors(self) -> Floats:
        with reading_library(self.library.folder) as library:
            chunks = list(library.store.searchable_vectors(library.active().feature_version))
            stored = {
                photo.path: vector
                for ids, vectors in chunks
                for photo_id, vector in zip(ids, vectors, strict=True)
                for photo in library.store.photos(photo_id)
            }
        if skipped := [photo for photo in self.photos if str(photo) not in stored]:
            raise InputError(f"{skipped[0]} could not be indexed.", "Leave its original out.")
        return np.stack([stored[str(photo)] for photo in self.photos])

    def _embed(self, texts: Sequence[str]) -> Floats:
        """Embed texts, running each distinct token sequence through the tower once."""
        keys = [self._encoder.tokenizer.encode(text).ids.tobytes() for text in texts]
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self._vectors}
        label = "Captions" if len(new) > _DEPTH else None
        vectors = self._encoder.embed_texts(list(new.values()), label).vectors
        self._vectors |= dict(zip(new, vectors, strict=True))
        return np.stack([self._vectors[key] for key in keys])
