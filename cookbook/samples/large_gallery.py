"""Made-up galleries of any size, shaped like a real model's vectors."""

from pathlib import Path

import numpy as np

from cookbook.core.bundle import Bundle
from cookbook.core.cache import cached_folder
from cookbook.core.digests import files_digest
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.runtimes.loading import load_image_encoder, load_text_encoder
from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Embeddings, Floats, unit_rows


def real_vectors(
    bundle: Bundle, captioned: CaptionedPhotos, photos: int, queries: int
) -> tuple[Embeddings, Embeddings]:
    """Of the first photos, and of captions spread over all. They are cached."""
    paths = captioned.photos[:photos]
    captions = captioned.captions[:: max(len(captioned.captions) // queries, 1)][:queries]

    def embed(folder: Path) -> None:
        images = load_image_encoder(bundle).embed_photos(paths, "Photos")
        np.save(folder / "photos.npy", images.vectors)
        texts = load_text_encoder(bundle).embed_texts(captions, "Queries")
        np.save(folder / "queries.npy", texts.vectors)

    folder = cached_folder("vectors", [bundle.id, files_digest(paths), captions], embed)
    images, texts = (
        Embeddings(np.load(folder / f"{name}.npy"), bundle.snapshot.space_id)
        for name in ("photos", "queries")
    )
    return images, texts


def mix_gallery(real: Embeddings, rows: int, seed: int = 0, *, correlated: bool = False) -> Floats:
    """Each row is a random mix of three real vectors, plus noise.

    Real vectors crowd around their mean, which makes scores close and rankings fragile.
    Gaussian ones would flatter any approximate method. The noise has half of each dimension's
    spread or, if `correlated`, the real vectors' whole covariance.
    """
    random = np.random.default_rng(seed)
    spread = real.vectors.std(axis=0)
    root = _covariance_root(real.vectors) if correlated else None
    gallery = np.empty((rows, len(spread)), np.float32)
    for start in range(0, rows, CHUNK_ROWS):
        chunk = gallery[start : start + CHUNK_ROWS]
        parents = real.vectors[random.integers(len(real), size=(len(chunk), 3))]
        shares = random.dirichlet(np.ones(3), len(chunk))
        if root is None:
            noise = random.standard_normal(chunk.shape) * spread / 2
        else:
            noise = random.standard_normal(chunk.shape, np.float32) @ root
        chunk[:] = unit_rows(np.einsum("np,npd->nd", shares, parents) + noise, "gallery")
    return gallery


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
