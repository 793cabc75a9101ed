"""Recall@k of text-to-photo retrieval, with intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.vectors.embeddings import Embeddings

DEPTHS = (1, 5, 10)
_RESAMPLES = 2000
_Z = 1.96

Ranks = NDArray[np.int64]


@dataclass(frozen=True)
class Estimate:
    """In percentage points, with a 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} [{self.low:.2f}, {self.high:.2f}]"


def rank_answers(captions: Embeddings, photos: Embeddings, answers: Sequence[int]) -> Ranks:
    """Where each caption's photo comes among all photos, from 1. A tie counts against it."""
    ranks = []
    for start in range(0, len(captions), 1024):
        chunk = Embeddings(captions.vectors[start : start + 1024], captions.space)
        scores = chunk.similarities(photos)
        right = scores[np.arange(len(chunk)), answers[start : start + 1024]]
        ranks.append((scores >= right[:, None]).sum(axis=1))
    return np.concatenate(ranks)


def recall(ranks: Ranks, answers: Sequence[int]) -> dict[int, Estimate]:
    return {depth: _proportion(ranks <= depth, answers) for depth in DEPTHS}


def recall_change(ranks: Ranks, reference: Ranks, answers: Sequence[int]) -> dict[int, Estimate]:
    """The difference from a reference on the same captions: far tighter than two intervals."""
    return {
        depth: mean_with_interval((ranks <= depth).astype(float) - (reference <= depth), answers)
        for depth in DEPTHS
    }


def recall_tolerance(captions: int) -> float:
    """The points that a check allows: int8 on another CPU may flip two captions, or one in 100."""
    return round(max(250 / captions, 1.0), 2)


def _proportion(found: NDArray[np.bool_], answers: Sequence[int]) -> Estimate:
    """Wilson's interval, which holds near 100% too, at the sample size that the captions are worth.

    The captions of one photo tend to succeed and fail together, so that size lies between the
    number of photos and the number of captions.
    """
    totals, sizes = _by_photo(found.astype(float), answers)
    share = float(found.mean())
    variance = float(np.square(totals - share * sizes).sum()) / len(found) ** 2
    worth = min(share * (1 - share) / variance, len(found)) if variance > 1e-15 else len(sizes)
    middle = share + _Z**2 / (2 * worth)
    reach = _Z * math.sqrt(share * (1 - share) / worth + (_Z / (2 * worth)) ** 2)
    low, high = ((middle + side * reach) / (1 + _Z**2 / worth) for side in (-1, 1))
    return _in_points(share, max(low, 0.0), high)


def mean_with_interval(values: NDArray[np.float64], answers: Sequence[int]) -> Estimate:
    """Resamples photos, each with all its captions."""
    totals, sizes = _by_photo(values, answers)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    means = [totals[draw].sum() / sizes[draw].sum() for draw in draws]
    return _in_points(values.mean(), *np.percentile(means, [2.5, 97.5]))


def _by_photo(
    values: NDArray[np.float64], answers: Sequence[int]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each photo's total, and its number of captions."""
    _, groups = np.unique(answers, return_inverse=True)
    return np.bincount(groups, values), np.bincount(groups)


def _in_points(*shares: float) -> Estimate:
    return Estimate(*(round(100 * float(share), 2) for share in shares))
