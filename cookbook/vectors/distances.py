"""Five metrics, as SciPy defines them: for a pair, for one against many, and for many."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cookbook.core.errors import InputError, check_choice
from cookbook.vectors import _distances
from cookbook.vectors.embeddings import real_array

__all__ = ["distance", "distances", "nearest"]

Metric = Literal["euclidean", "cosine", "inner_product", "manhattan", "hamming"]
METRICS: tuple[Metric, ...] = get_args(Metric)  # in the order of the kernel's enum
MAX_PAIRS = 2**28
Doubles = NDArray[np.float64]

_BITS = len(METRICS)


def distance(a: ArrayLike, b: ArrayLike, metric: Metric = "cosine") -> float:
    """Return the distance between two vectors.

    Sums are in float64, with the same bits on x86-64 and Arm. Booleans are compared 64 at a time.

    Args:
        a: A vector of `d` numbers.
        b: Another.
        metric: `euclidean`, `cosine` (1 minus the cosine), `manhattan` or `hamming` (the share that
            differs), as in SciPy. Or `inner_product`, for which higher is closer.

    Raises:
        InputError: A shape is wrong, or a vector holds NaN or infinity, or for `cosine` only zeros.

    Example:
        distance([0, 0], [3, 4], "euclidean")
    """
    first, second = _array(a, "first vector", 1), _array(b, "second vector", 1)
    return float(_matrix({"first vector": first, "second vector": second}, metric)[0, 0])


def distances(queries: ArrayLike, rows: ArrayLike, metric: Metric = "cosine") -> Doubles:
    """Return the `distance` of each query to each row.

    Args:
        queries: An `(m, d)` array.
        rows: An `(n, d)` array.
        metric: As for `distance`.

    Returns:
        An `(m, n)` array, of up to 2^28 values.

    Example:
        distances(np.eye(3), np.ones((5, 3)))
    """
    sides = {"queries": _array(queries, "queries", 2), "rows": _array(rows, "rows", 2)}
    return _matrix(sides, metric)


def nearest(
    query: ArrayLike, rows: ArrayLike, k: int, metric: Metric = "cosine"
) -> tuple[NDArray[np.intp], Doubles]:
    """Find the rows that are closest to a query. Ties go to the lower row.

    Args:
        query: A vector of `d` numbers.
        rows: An `(n, d)` array.
        k: How many rows to return, at most.
        metric: As for `distance`.

    Returns:
        The row numbers and their values, closest first.

    Example:
        ids, values = nearest([1, 0, 0], np.eye(3), k=2)
    """
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k must be a whole number, 1 or more, not {k!r}.")
    sides = {"query": _array(query, "query", 1), "rows": _array(rows, "rows", 2)}
    (values,) = _matrix(sides, metric)
    keys = -values if metric == "inner_product" else values
    ids = np.arange(len(keys))
    if k < len(keys):
        ids = np.flatnonzero(keys <= np.partition(keys, k - 1)[k - 1])
    ids = ids[np.argsort(keys[ids], kind="stable")[:k]]
    return ids, values[ids]


def _array(values: ArrayLike, what: str, axes: int) -> NDArray[Any]:
    array = real_array(values, what)
    if array.ndim != axes or not array.shape[-1]:
        shape = "(d,)" if axes == 1 else "(n, d)"
        cause = f"The {what} must have the shape {shape} with d above 0, not {array.shape}."
        raise InputError(cause, "Reshape it.")
    return array


def _matrix(sides: dict[str, NDArray[Any]], metric: Metric) -> Doubles:
    check_choice("metric", metric, METRICS)
    queries, rows = (np.atleast_2d(side) for side in sides.values())
    if (dim := queries.shape[1]) != rows.shape[1]:
        raise InputError(
            f"Cannot compare vectors of {dim} numbers with vectors of {rows.shape[1]}.",
            "Make both with the same model.",
        )
    if len(queries) * len(rows) > MAX_PAIRS:
        raise InputError(f"That is over the limit of {MAX_PAIRS:,} pairs.", "Pass fewer at a time.")
    out = np.empty((len(queries), len(rows)))
    if not out.size:
        return out
    if metric == "hamming" and queries.dtype == rows.dtype == bool:
        queries, rows = _words(queries), _words(rows)
        _distances.fill(_BITS, queries.shape[1], 8, queries, rows, out)
        out /= dim
        return out

    kind = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    rows = np.require(rows, kind, ["C", "A"])
    queries = np.require(queries, np.float64, ["C", "A"])
    _distances.fill(METRICS.index(metric), dim, rows.itemsize, queries, rows, out)
    # A bad vector shows in the result, which spares good ones a pass. Only Hamming hides it.
    if metric == "hamming" or not np.isfinite(out).all():
        for what, side in sides.items():
            _check(side, what, metric)
        if metric != "hamming":
            raise InputError("These numbers are too large or small to square.", "Scale them first.")
    return out


def _words(bits: NDArray[Any]) -> NDArray[np.uint64]:
    packed = np.zeros((len(bits), (bits.shape[1] + 63) // 64 * 8), np.uint8)
    packed[:, : (bits.shape[1] + 7) // 8] = np.packbits(bits, axis=1)
    return packed.view(np.uint64)


def _check(side: NDArray[Any], what: str, metric: Metric) -> None:
    faults = {"holds NaN or infinity": ~np.isfinite(side).all(axis=-1)}
    if metric == "cosine":
        faults["is all zeros, so it has no direction"] = ~side.any(axis=-1)
    for fault, found in faults.items():
        if found.any():
            which = f"Row {found.argmax()} of the" if side.ndim == 2 else "The"
            raise InputError(f"{which} {what} {fault}.", "Leave it out, or check its model.")
