"""Shares and means with their 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Z_95 = 1.959964
_RESAMPLES = 2000
Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Estimate:
    """In percentage points, with a 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} [{self.low:.2f}, {self.high:.2f}]"


def wilson(hits: float, count: float) -> tuple[float, float]:
    centre = hits + Z_95**2 / 2
    half = Z_95 * (hits * (count - hits) / count + Z_95**2 / 4) ** 0.5
    low, high = ((centre + side * half) / (count + Z_95**2) for side in (-1, 1))
    return (low if hits else 0.0), (high if hits < count else 1.0)


def proportion(found: NDArray[np.bool_], groups: Sequence[int]) -> Estimate:
    """Wilson's interval, which holds near 100% too, at the sample size that the items are worth.

    The items of a group, such as one photo's captions, tend to succeed and fail together. So that
    size lies between the number of groups and the number of items.
    """
    totals, sizes = _by_group(found.astype(float), groups)
    share = float(found.mean())
    variance = float(np.square(totals - share * sizes).sum()) / len(found) ** 2
    worth = min(share * (1 - share) / variance, len(found)) if variance > 1e-15 else len(sizes)
    return _in_points(share, *wilson(share * worth, worth))


def mean_with_interval(values: NDArray[np.float64], groups: Sequence[int]) -> Estimate:
    """Resamples groups, each with all its items."""
    totals, sizes = _by_group(values, groups)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    means = [totals[draw].sum() / sizes[draw].sum() for draw in draws]
    return _in_points(values.mean(), *np.percentile(means, [2.5, 97.5]))


def _by_group(
    values: NDArray[np.float64], groups: Sequence[int]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each group's total, and its number of items."""
    _, numbers = np.unique(groups, return_inverse=True)
    return np.bincount(numbers, values), np.bincount(numbers)


def _in_points(*shares: float) -> Estimate:
    return Estimate(*(round(100 * float(share), 2) for share in shares))


def share_found(found: Sequence[Ids], exact: Sequence[Ids]) -> Estimate:
    """Return recall, given a row of ids a query. The interval treats a query as one group."""
    hits = [np.isin(true, got) for got, true in zip(found, exact, strict=True)]
    queries = np.repeat(np.arange(len(hits)), [len(row) for row in hits])
    return proportion(np.concatenate(hits), queries.tolist())
