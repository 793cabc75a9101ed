"""Whether two photos are the same picture. Vectors alone say only that they show the same thing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cookbook.photos.library.database import Ids
from cookbook.photos.library.store import Store
from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Floats

SIDE = 16
_FLAT = 2  # levels of grey. A picture that varies by less is like no other


def fingerprint_of(pixels: NDArray[np.uint8]) -> bytes:
    return Image.fromarray(pixels).convert("L").resize((SIDE, SIDE), Image.Resampling.BOX).tobytes()


def patterns(fingerprints: Sequence[bytes]) -> Floats:
    """Return rows whose dot products are the pictures' correlations."""
    rows = np.frombuffer(b"".join(fingerprints), np.uint8).reshape(-1, SIDE**2).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    rows /= np.where(lengths < _FLAT * SIDE, np.inf, lengths)
    return rows


def cosines_of(store: Store, pairs: Ids, feature_version: str) -> Floats:
    """Return the cosine of each pair of photo ids."""
    cosines = np.zeros(len(pairs), np.float32)
    for start in range(0, len(pairs), CHUNK_ROWS):
        ids, places = np.unique(pairs[start : start + CHUNK_ROWS], return_inverse=True)
        vectors = np.concatenate([rows for _, rows in store.vectors_of(ids, feature_version)])
        one, other = vectors[places.reshape(-1, 2).T]
        cosines[start : start + CHUNK_ROWS] = np.einsum("ij,ij->i", one, other)
    return cosines


def leaders_of(pairs: Ids) -> dict[int, int]:
    """Join pairs into groups, and return each member with the least id of its group."""
    parents: dict[int, int] = {}

    def leader(member: int) -> int:
        while (parent := parents.setdefault(member, member)) != member:
            parents[member] = parents[parent]  # halves the way, for the next time
            member = parent
        return member

    for one, other in pairs.tolist():
        low, high = sorted((leader(one), leader(other)))
        parents[high] = low
    return {member: leader(member) for member in list(parents)}
