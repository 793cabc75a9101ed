"""The arithmetic of reranking, on arrays with one entry a photo."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cookbook.bundle.snapshot import Ranking, Weights

Values = NDArray[np.float64]

SIGNALS = tuple(Weights.model_fields)
CONDITIONS = ("time", "location", "people")


def fit_of(conditions: Mapping[str, Values], weights: Weights) -> Values:
    """Return how well each photo meets the sentence's date, place and people together."""
    fit: Values = np.sum([getattr(weights, name) * conditions[name] for name in CONDITIONS], axis=0)
    return fit


def best_of_each_fit(logits: Values, fit: Values, count: int) -> NDArray[np.int64]:
    """Pick candidates. A photo competes on content only with those that fit just as well."""
    order = np.lexsort((-logits, fit))
    place_in_group = np.arange(len(order)) - np.searchsorted(fit[order], fit[order])
    return np.sort(order[place_in_group < count])


def semantic_signal(logits: Values, fit: Values, span: float) -> Values:
    """1 for the best content, less by 1 for each `span` logits below it.

    "Best" is among the photos that fit at least as well. Otherwise one striking photo from the
    wrong year would push all those of the right year down with it.
    """
    order = np.lexsort((-logits, -fit))
    best = np.empty_like(logits)
    best[order] = np.maximum.accumulate(logits[order])
    return 1 - (best - logits) / span


def freshness_signal(age_days: Values, half_life_days: float) -> Values:
    return np.exp2(-np.maximum(age_days, 0) / half_life_days)


def score_shares(
    logits: Values | None, conditions: Mapping[str, Values], age_days: Values, ranking: Ranking
) -> dict[str, Values]:
    """Return each signal times its weight. A photo's score is their sum."""
    fit = fit_of(conditions, ranking.weights)
    semantic = 0 * fit if logits is None else semantic_signal(logits, fit, ranking.semantic_span)
    freshness = freshness_signal(age_days, ranking.freshness_half_life_days)
    signals = {"semantic": semantic, **conditions, "freshness": freshness}
    return {name: getattr(ranking.weights, name) * signals[name] for name in SIGNALS}
