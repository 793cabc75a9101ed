"""Recall@k of text-to-photo retrieval, with intervals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cookbook.measure.estimates import Estimate, mean_with_interval, proportion
from cookbook.vectors.embeddings import Embeddings

DEPTHS = (1, 5, 10)

Ranks = NDArray[np.int64]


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
    return {depth: proportion(ranks <= depth, answers) for depth in DEPTHS}


def recall_change(ranks: Ranks, reference: Ranks, answers: Sequence[int]) -> dict[int, Estimate]:
    """The difference from a reference on the same captions: far tighter than two intervals."""
    return {
        depth: mean_with_interval((ranks <= depth).astype(float) - (reference <= depth), answers)
        for depth in DEPTHS
    }


def recall_tolerance(captions: int) -> float:
    """The points that a check allows: int8 on another CPU may flip two captions, or one in 100."""
    return round(max(250 / captions, 1.0), 2)
