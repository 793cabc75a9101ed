"""A tower together with its preprocessing: photos or sentences in, embeddings out."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.parallel import parallel_map
from cookbook.core.progress import track
from cookbook.core.snapshot import Snapshot
from cookbook.inputs.photos import Pixels, load_photo, to_tensor
from cookbook.inputs.tokens import Tokenizer
from cookbook.runtimes.runner import Runner, run_single
from cookbook.vectors.embeddings import Embeddings, Floats

Item = TypeVar("Item")


class _Encoder:
    """Always one input a run: dynamic int8 scales could span a batch and tie a vector to it."""

    def __init__(self, runner: Runner, snapshot: Snapshot) -> None:
        self._runner = runner
        self._snapshot = snapshot

    def _run(self, tensor: NDArray[Any]) -> Floats:
        vector: Floats = run_single(self._runner, tensor)[0]
        length = float(np.linalg.norm(vector))
        if not abs(length - 1) < 1e-3:
            raise InputError(
                f"The model returned a vector of length {length:.3g} where 1 was due, so it is "
                "broken on this machine. Build the bundle again, or try photo-search-fp32."
            )
        return vector

    def _embed_all(
        self, embed: Callable[[Item], Floats], items: Sequence[Item], label: str | None
    ) -> Embeddings:
        rows = list(track(parallel_map(embed, items), label, len(items)))
        shape = (len(rows), self._snapshot.model.dimension)
        return Embeddings(np.reshape(rows, shape), self._snapshot.space_id)


class ImageEncoder(_Encoder):
    def embed_pixels(self, pixels: Pixels) -> Floats:
        return self._run(to_tensor(pixels, self._snapshot.preprocessing))

    def embed_photo(self, path: Path) -> Floats:
        return self.embed_pixels(load_photo(path, self._snapshot.preprocessing).pixels)

    def embed_photos(self, paths: Sequence[Path], progress: str | None = None) -> Embeddings:
        return self._embed_all(self.embed_photo, paths, progress)


class TextEncoder(_Encoder):
    def __init__(self, runner: Runner, snapshot: Snapshot, vocabulary: bytes) -> None:
        super().__init__(runner, snapshot)
        self.tokenizer = Tokenizer(vocabulary, snapshot.tokenizer)

    def embed_text(self, text: str) -> Floats:
        return self._run(self.tokenizer.encode(text).ids)

    def embed_texts(self, texts: Sequence[str], progress: str | None = None) -> Embeddings:
        return self._embed_all(self.embed_text, texts, progress)
