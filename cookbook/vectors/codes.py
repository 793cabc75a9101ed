"""Int8 codes for unit vectors. kernels/top_k.h says how a scan uses them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.vectors.embeddings import Floats

CHUNK_ROWS = 1024


class Frame(NamedTuple):
    """A model's vectors share a large offset and a few outlier dimensions, which waste bits."""

    center: Floats
    spread: Floats


class CodedRows(NamedTuple):
    vectors: Floats
    codes: NDArray[np.int8]
    scales: Floats
    residuals: Floats


def row_layout(rows: int, dimension: int) -> list[tuple[tuple[int, ...], str]]:
    """Return the shape and type of each array in `CodedRows`."""
    matrix = (rows, dimension)
    return [(matrix, "<f4"), (matrix, "i1"), ((rows,), "<f4"), ((rows,), "<f4")]


def fit_frame(chunks: Iterable[Floats], dimension: int) -> Frame:
    count, total, squares = 0, np.zeros(dimension), np.zeros(dimension)
    for chunk in chunks:
        count += len(chunk)
        total += chunk.sum(axis=0, dtype=np.float64)
        squares += np.square(chunk, dtype=np.float64).sum(axis=0)
    center = total / max(count, 1)
    spread = np.sqrt(np.maximum(squares / max(count, 1) - center**2, 1e-12))
    return Frame(center.astype(np.float32), spread.astype(np.float32))


def encode(vectors: Floats, frame: Frame) -> CodedRows:
    centered = vectors - frame.center
    whitened = centered / frame.spread
    scales = np.maximum(np.abs(whitened).max(axis=1, keepdims=True) / 127, np.float32(1e-20))
    codes = np.rint(whitened / scales)
    residuals = np.linalg.norm(centered - codes * scales * frame.spread, axis=1)
    return CodedRows(vectors, codes.astype(np.int8), scales[:, 0], residuals)


def uncoded(vectors: Floats) -> CodedRows:
    """Codes that rule nothing out, so that the kernel scores every row in float."""
    nothing = np.zeros(len(vectors), np.float32)
    return CodedRows(vectors, np.zeros(vectors.shape, np.int8), nothing, nothing + np.inf)
