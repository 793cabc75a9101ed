"""Made-up galleries of any size, shaped like a real model's vectors."""

from collections.abc import Iterator

import numpy as np

from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Embeddings, Floats, unit_rows


def mix_gallery(real: Embeddings, rows: int, seed: int = 0, *, correlated: bool = False) -> Floats:
    """Each row is a random mix of three real vectors, plus noise.

    Real vectors crowd around their mean, which makes scores close and rankings fragile.
    Gaussian ones would flatter any approximate method. The noise has half of each dimension's
    spread or, if `correlated`, the real vectors' whole covariance.
    """
    gallery = np.empty((rows, real.vectors.shape[1]), np.float32)
    for at, chunk in enumerate(mixed_chunks(real, rows, seed, correlated=correlated)):
        gallery[at * CHUNK_ROWS :][: len(chunk)] = chunk
    return gallery


def mixed_chunks(real: Embeddings, rows: int, seed: int, *, correlated: bool) -> Iterator[Floats]:
    random = np.random.default_rng(seed)
    spread = real.vectors.std(axis=0)
    root = _covariance_root(real.vectors) if correlated else None
    for start in range(0, rows, CHUNK_ROWS):
        shape = (min(CHUNK_ROWS, rows - start), len(spread))
        parents = real.vectors[random.integers(len(real), size=(shape[0], 3))]
        shares = random.dirichlet(np.ones(3), shape[0])
        if root is None:
            noise = random.standard_normal(shape) * spread / 2
        else:
            shares, noise = shares.astype(np.float32), random.standard_normal(shape, "f4") @ root
        yield unit_rows(np.einsum("np,npd->nd", shares, parents) + noise, "gallery")


def _covariance_root(vectors: Floats) -> Floats:
    """Of the covariance with oracle-approximating shrinkage (Chen et al., 2010).

    A few hundred vectors span only as many dimensions, and PCA would then lose nothing.
    """
    count, dimension = vectors.shape
    centered = vectors - vectors.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centered.T @ centered / count)
    squares, total = float(np.square(variances).sum()), float(variances.sum())
    excess = (count + 1) * (squares - total**2 / dimension)
    shrink = min((squares + total**2) / excess, 1.0) if excess > 0 else 1.0
    shrunk = (1 - shrink) * variances.clip(0) + shrink * total / dimension
    root: Floats = ((axes * np.sqrt(shrunk)) @ axes.T).astype(np.float32)
    return root
