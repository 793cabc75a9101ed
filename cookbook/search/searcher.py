"""From a sentence or an example photo to ranked photos."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cookbook.core.errors import InputError
from cookbook.core.parallel import usable_cores
from cookbook.core.progress import announce
from cookbook.core.text import counted
from cookbook.inputs.photos import load_photo
from cookbook.library.folder import Library, empty_library, reading_library
from cookbook.library.store import Photo, Store
from cookbook.runtimes.encoders import TextEncoder
from cookbook.runtimes.loading import load_image_encoder, load_text_encoder
from cookbook.vectors.embeddings import Floats

SIGNALS = ("semantic", "time", "location", "people", "freshness")


@dataclass(frozen=True)
class Hit:
    photo: Photo
    signals: dict[str, float]  # each one's share of the score

    @property
    def score(self) -> float:
        return sum(self.signals.values())

    @property
    def why(self) -> list[str]:
        return [f"content matches with cosine {self.signals['semantic']:.3f}"]


class Searcher:
    """Answers from the library as it stood when this was made, even while it is being indexed."""

    def __init__(self, folder: Path, warn: Callable[[str], None] = announce) -> None:
        self._folder, self._warn = folder, warn
        # One transaction, so that the text tower and the vectors are of one version.
        with reading_library(folder) as library, library.store.transaction():
            active = library.active()
            self.bundle = library.open_bundle(active.bundle_id)
            dimension = self.bundle.snapshot.model.dimension
            self._gallery, self._photo_ids = library.gallery(active, dimension)
            if not len(self._gallery):
                raise _nothing_to_search(library)

    def __len__(self) -> int:
        return len(self._gallery)

    @cached_property
    def text_encoder(self) -> TextEncoder:
        return load_text_encoder(self.bundle, threads=min(usable_cores(), 4))

    def by_text(self, text: str, k: int) -> list[Hit]:
        tokens = self.text_encoder.tokenizer.encode(text)
        if not tokens.kept:
            raise InputError('The query has no words. Describe the photo, as in "a dog in snow".')
        if tokens.dropped:
            self._warn(
                f"The query is too long: the model reads its first {tokens.kept} tokens, "
                f"and the other {tokens.dropped} are cut."
            )
        if self.text_encoder.tokenizer.unknown_letters(text):
            self._warn(
                f"{self.bundle.snapshot.model.source} does not know some of these characters, "
                "so the hits may be poor. Try the query in English."
            )
        return self._search(self.text_encoder.embed_text(text), k)

    def by_example(self, photo: str | Path, k: int) -> list[Hit]:
        pixels = load_photo(Path(photo), self.bundle.snapshot.preprocessing).pixels
        encoder = load_image_encoder(self.bundle, threads=min(usable_cores(), 4))
        return self._search(encoder.embed_pixels(pixels), k)

    def _search(self, query: Floats, k: int) -> list[Hit]:
        if k < 1:
            raise InputError(f"Ask for 1 hit or more, not {k}.")
        with reading_library(self._folder) as library:
            return self._nearest(library.store, query, k)

    def _nearest(self, store: Store, query: Floats, k: int) -> list[Hit]:
        """The best `k` photos that are still on disk, looking deeper when some are not."""
        hits: list[Hit] = []
        seen = 0
        while len(hits) < k and seen < len(self._gallery):
            rows, cosines = self._gallery.search(query, max(k, 4 * seen))
            for row, cosine in zip(rows[seen:], cosines[seen:], strict=True):
                seen += 1
                if photo := _file_on_disk(store, int(self._photo_ids[row])):
                    hits.append(
                        Hit(photo, dict.fromkeys(SIGNALS, 0.0) | {"semantic": float(cosine)})
                    )
                if len(hits) == k:
                    break
        if not hits:
            raise InputError(
                "None of the library's photos is on disk. Plug the drive in or, if they have "
                "moved, run 'cookbook index' on their new folder."
            )
        if gone := seen - len(hits):
            self._warn(
                f"Left out {counted(gone, 'photo')} no longer on disk. "
                "Plug the drive in, or run 'cookbook index' again."
            )
        return hits


def _file_on_disk(store: Store, photo_id: int) -> Photo | None:
    # Path.exists would raise for a folder that may not be entered.
    return next((file for file in store.photos(photo_id) if os.path.exists(file.path)), None)  # noqa: PTH110


def _nothing_to_search(library: Library) -> InputError:
    if missing := library.store.count_files(missing=True):
        return InputError(
            f"All of the library's photos ({missing:,}) were missing when it was last indexed. "
            "Plug the drive in and run 'cookbook index' again; nothing needs embedding."
        )
    return empty_library(library.folder)
