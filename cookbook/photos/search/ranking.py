"""The arithmetic of reranking, on arrays with one entry a photo."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from cookbook.bundle.snapshot import Ranking, Weights

Values = NDArray[np.float64]

CONDITIONS = ("time", "location", "people")
SIGNALS = ("semantic", *CONDITIONS, "freshness", "words")
# In logits, and from the threshold of a fair match.
_WRITTEN_FLOOR, _SLOPE_BELOW_IT = -1.0, 0.05
_AVOIDED_FROM, _AVOIDED_SLOPE = -5.0, 1.5
_STEPS = 1000


def fit_of(conditions: Mapping[str, Values], weights: "Weights") -> Values:
    """Return how well each photo meets the sentence's date, place and people together."""
    fit: Values = np.sum([getattr(weights, name) * conditions[name] for name in CONDITIONS], axis=0)
    return fit


def levels_of(signals: Sequence[NDArray[Any]]) -> NDArray[np.int32]:
    """Number the photos, alike where all signals are. Each runs from 0 to 1, in few steps."""
    levels = np.zeros(len(signals[0]), np.int32)
    for signal in signals:
        if signal.min() < signal.max():
            at = np.flatnonzero(signal > 0)
            steps = np.rint(signal[at] * _STEPS).astype(np.int64)
            numbers = np.cumsum(np.bincount(steps) > 0)
            levels *= numbers[-1] + 1
            levels[at] += numbers[steps]
    return levels


def lifted(logits: Values, fair: float) -> Values:
    """Return the logits of photos whose owner wrote the sentence: at least just short of fair."""
    floor = fair + _WRITTEN_FLOOR
    return np.maximum(logits, floor + _SLOPE_BELOW_IT * (logits - floor))


def penalty_of(avoided: Values, fair: float) -> Values:
    """Return the logits that showing the avoided content costs. Surely lacking it earns nothing."""
    return _AVOIDED_SLOPE * np.maximum(avoided - (fair + _AVOIDED_FROM), 0)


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
    logits: Values | None, conditions: Mapping[str, Values], words: Values, ranking: "Ranking"
) -> dict[str, Values]:
    """Return each signal times its weight. With a file's freshness, their sum is its score."""
    fit = fit_of(conditions, ranking.weights)
    semantic = 0 * fit if logits is None else semantic_signal(logits, fit, ranking.semantic_span)
    signals = {"semantic": semantic, **conditions, "words": words}
    return {name: getattr(ranking.weights, name) * signal for name, signal in signals.items()}
