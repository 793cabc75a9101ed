"""Vectors that are finite, of unit length, and know which model made them."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cookbook.core.errors import InputError

Floats = NDArray[np.float32]


def real_array(values: ArrayLike, what: str) -> NDArray[np.number]:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"The {what} must be a rectangular array of numbers.") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"The {what} must hold real numbers, not {array.dtype}.")
    return array


def unit_rows(rows: NDArray[np.number], what: str, first_row: int = 0) -> Floats:
    """Return a float32 copy of a matrix, with each row scaled to length 1."""
    wide = rows.astype(np.float64, order="C")
    peaks = np.abs(wide).max(axis=1, keepdims=True)
    usable = np.isfinite(peaks) & (peaks > 0)
    if not usable.all():
        row = int(usable.argmin())
        fault = "is all zeros" if peaks[row, 0] == 0 else "holds NaN or infinity"
        raise InputError(
            f"Row {first_row + row} of the {what} {fault}, so it has no direction.",
            "Leave it out, or check the model that made it.",
        )
    wide /= peaks  # the squares of very large or small numbers would leave float64's range
    wide /= np.sqrt(np.einsum("ij,ij->i", wide, wide))[:, None]
    return wide.astype(np.float32)


def paired_cosines(one: ArrayLike, other: ArrayLike) -> NDArray[np.float64]:
    """Return the cosine of each pair of rows, flattened. A row of zeros gives 0."""
    a, b = (np.asarray(side, np.float64) for side in (one, other))
    a, b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.asarray(np.einsum("ij,ij->i", a, b) / np.where(lengths > 0, lengths, 1)).clip(-1, 1)


class Embeddings:
    """An `(n, d)` array of unit vectors in the space that a snapshot's `space_id` names."""

    def __init__(self, vectors: ArrayLike, space: str) -> None:
        array = real_array(vectors, "embeddings")
        if array.ndim != 2 or not array.shape[1]:
            raise InputError(f"Embeddings must have the shape (n, d), not {array.shape}.")
        self.vectors = unit_rows(array, "embeddings")
        self.vectors.flags.writeable = False
        self.space = space

    def __len__(self) -> int:
        return len(self.vectors)

    def similarities(self, other: Self) -> Floats:
        """Return the cosine of each row with each of the other's."""
        self._check_space(other)
        return self.vectors @ other.vectors.T

    def cosines(self, other: Self) -> Floats:
        """Return the cosine of each row with the other's row of the same number."""
        self._check_space(other)
        if len(self) != len(other):
            raise InputError(f"Cannot pair {len(self)} embeddings with {len(other)}.")
        return paired_cosines(self.vectors, other.vectors).astype(np.float32)

    def _check_space(self, other: Self) -> None:
        if self.space != other.space:
            raise InputError(
                f"These embeddings come from different models (spaces {self.space} and "
                f"{other.space}), so their cosines mean nothing.",
                "Embed both with one model.",
            )
