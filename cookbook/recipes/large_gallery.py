"""Made-up galleries of any size, shaped like a real model's vectors."""

import numpy as np

from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Embeddings, Floats, unit_rows


def mix_gallery(real: Embeddings, rows: int, seed: int = 0) -> Floats:
    """Each row is a random mix of three real vectors, plus noise of half their spread.

    Real vectors crowd around their mean, which makes scores close and rankings fragile.
    Gaussian ones would flatter any approximate method.
    """
    random = np.random.default_rng(seed)
    spread = real.vectors.std(axis=0)
    gallery = np.empty((rows, len(spread)), np.float32)
    for start in range(0, rows, CHUNK_ROWS):
        chunk = gallery[start : start + CHUNK_ROWS]
        parents = real.vectors[random.integers(len(real), size=(len(chunk), 3))]
        mixed = np.einsum("np,npd->nd", random.dirichlet(np.ones(3), len(chunk)), parents)
        chunk[:] = unit_rows(mixed + random.standard_normal(chunk.shape) * spread / 2, "gallery")
    return gallery
