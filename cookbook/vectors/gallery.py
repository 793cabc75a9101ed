"""Exact cosine search: an int8 scan, then float rescoring of whatever could still win."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cookbook.core.errors import InputError
from cookbook.core.parallel import usable_cores
from cookbook.vectors import _scan
from cookbook.vectors.codes import CHUNK_ROWS, CodedRows, Frame, encode, fit_frame, row_layout
from cookbook.vectors.embeddings import Floats, real_array, unit_rows

_MAX_DIMENSION = 65_536
# Below this many bytes of codes, a shard's scan is too short to repay starting its thread.
_SHARD_BYTES = 16 * 2**20
_KERNEL = _scan.kernels()[0]

Ranking = tuple[NDArray[np.int64], Floats]


class Gallery:
    """Vectors to search by cosine. It keeps its own normalised copy, and is thread-safe."""

    def __init__(self, vectors: ArrayLike) -> None:
        array = real_array(vectors, "vectors")
        if array.ndim != 2 or not 1 <= array.shape[1] <= _MAX_DIMENSION:
            raise InputError(
                f"The vectors must have the shape (n, d), with d from 1 to {_MAX_DIMENSION:,}, "
                f"not {array.shape}."
            )
        rows = CodedRows(*(np.empty(shape, kind) for shape, kind in row_layout(*array.shape)))
        chunks = [slice(start, start + CHUNK_ROWS) for start in range(0, len(array), CHUNK_ROWS)]
        for chunk in chunks:
            rows.vectors[chunk] = unit_rows(array[chunk], "vectors", chunk.start)
        frame = fit_frame((rows.vectors[chunk] for chunk in chunks), array.shape[1])
        for chunk in chunks:
            coded = encode(rows.vectors[chunk], frame)
            rows.codes[chunk], rows.scales[chunk], rows.residuals[chunk] = coded[1:]
        self._rows, self._frame = rows, frame

    @classmethod
    def _over(cls, rows: CodedRows, frame: Frame) -> Self:
        gallery = cls.__new__(cls)
        gallery._rows, gallery._frame = rows, frame
        return gallery

    def __len__(self) -> int:
        return len(self._rows.vectors)

    def search(self, query: ArrayLike, k: int, *, threads: int | None = None) -> Ranking:
        """The row numbers and cosines of the best `k` vectors, best first.

        Ties go to the lower row. A large gallery is split over at most `threads` threads,
        by default one for each core, with the same result.
        """
        unit = self._unit_query(query)
        if not isinstance(k, int | np.integer) or k < 0:
            raise InputError(f"k must be a whole number, 0 or more, not {k!r}.")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}.")
        if k == 0 or len(self) == 0:
            return np.empty(0, np.int64), np.empty(0, np.float32)

        shards = min(threads or usable_cores(), self._rows.codes.nbytes // _SHARD_BYTES)
        if shards <= 1:
            return self._scan_rows(unit, k, 0, len(self))
        first, *others = pairwise(len(self) * shard // shards for shard in range(shards + 1))
        with ThreadPoolExecutor(len(others)) as pool:
            running = [pool.submit(self._scan_rows, unit, k, *span) for span in others]
            parts = [self._scan_rows(unit, k, *first), *(part.result() for part in running)]
        ids, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
        best = np.lexsort((ids, -scores))[:k]
        return ids[best], scores[best]

    def _cosines(self, rows: NDArray[np.int64], query: ArrayLike) -> Floats:
        """Of chosen rows. Row by row, so that a cosine does not depend on the others asked for."""
        unit, cosines = self._unit_query(query)[0], np.empty(len(rows), np.float32)
        for start in range(0, len(rows), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            cosines[chunk] = np.einsum("ij,j->i", self._rows.vectors[rows[chunk]], unit)
        return cosines

    def _unit_query(self, query: ArrayLike) -> Floats:
        array = real_array(query, "query")
        dimension = len(self._frame.center)
        if array.shape not in ((dimension,), (1, dimension)):
            raise InputError(
                f"The query must be one vector of {dimension} numbers, like the gallery's, "
                f"but its shape is {array.shape}."
            )
        return unit_rows(array.reshape(1, dimension), "query")

    def _scan_rows(self, query: Floats, k: int, start: int, stop: int) -> Ranking:
        count = min(k, stop - start)
        ids, scores = np.empty(count, np.int64), np.empty(count, np.float32)
        rows = CodedRows._make(array[start:stop] for array in self._rows)
        _scan.top_k(_KERNEL, *rows, *self._frame, query, ids, scores)
        return ids + start, scores
