"""Recall@k of text-to-photo retrieval, with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        depth: _bootstrap((ranks <= depth).astype(float) - (reference <= depth), answers)
        for depth in DEPTHS
    }


def _proportion(found: NDArray[np.bool], answers: Sequence[int]) -> Estimate:
    # Resampling a perfect score gives it again, and claims certainty. Wilson's interval does not.
    photos = len(set(answers))
    margin = round(100 * _Z**2 / (photos + _Z**2), 2)
    if found.all():
        return Estimate(100.0, round(100 - margin, 2), 100.0)
    if not found.any():
        return Estimate(0.0, 0.0, margin)
    return _bootstrap(found.astype(float), answers)


def _bootstrap(values: NDArray[np.float64], answers: Sequence[int]) -> Estimate:
    """Resamples photos, not captions: the captions of one photo succeed and fail together."""
    _, groups = np.unique(answers, return_inverse=True)
    totals, sizes = np.bincount(groups, values), np.bincount(groups)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    means = [totals[draw].sum() / sizes[draw].sum() for draw in draws]
    low, high = np.percentile(means, [2.5, 97.5])
    return Estimate(*(round(100 * float(share), 2) for share in (values.mean(), low, high)))
