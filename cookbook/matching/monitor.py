"""Whether logged scores are still distributed as the calibration's were."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.matching.threshold import Threshold, shares_up_to
from cookbook.vectors.distances import Doubles

LEAST_SCORES = 30
_KOLMOGOROV = 1.63  # over the root of n, the gap that 1 sample in 100 exceeds by chance
_FAR_LEEWAY = 5  # other people alone move the false-accept rate by a factor of a few
_LEAST_LIMIT = 0.05  # with millions of scores, any gap would be significant


@dataclass(frozen=True)
class Shift:
    scores: int
    accepted: float
    expected_accepted: float
    genuine_share: float
    gap: float  # the largest between the two cumulative distributions
    limit: float
    shifted: bool


def monitor(
    threshold: Threshold, scores: Doubles, same: NDArray[np.bool_] | None = None
) -> dict[str, Shift]:
    """Labelled scores are held against their class. Others, against the mixture that fits best."""
    groups = {"all": (scores, np.linspace(0, 1, 501))}
    if same is not None:
        groups = {"genuine": (scores[same], np.ones(1)), "impostor": (scores[~same], np.zeros(1))}
    shifts = {
        name: _shift(threshold, logged, mixtures)
        for name, (logged, mixtures) in groups.items()
        if len(logged) >= LEAST_SCORES
    }
    if not shifts:
        raise InputError(
            f"{len(scores)} scores are too few to show a shift. Log {LEAST_SCORES} or more"
            f"{'' if same is None else ' of one class'}."
        )
    return shifts


def _shift(threshold: Threshold, scores: Doubles, mixtures: Doubles) -> Shift:
    genuine, impostor = threshold.genuine, threshold.impostor
    expected = np.outer(mixtures, genuine.shares) + np.outer(1 - mixtures, impostor.shares)
    gaps = np.abs(expected - shares_up_to(np.array(threshold.marks), scores)).max(axis=1)
    share = float(mixtures[gaps.argmin()])
    # The log is of other identities, so both sides wander.
    wander = math.sqrt(2) * (share * genuine.wander + (1 - share) * impostor.wander)
    limit = max(_LEAST_LIMIT, math.hypot(wander, _KOLMOGOROV / math.sqrt(len(scores))))
    accepted = float(threshold.accepts(scores).mean())
    due = share * (1 - threshold.frr) + (1 - share) * threshold.far
    shifted = bool(gaps.min() > limit)
    if not mixtures.any():  # false accepts lie in a tail that is too thin to show in the gap
        rate = max(threshold.far, threshold.target_far or 0, 1 / impostor.pairs)
        usual = _FAR_LEEWAY * rate * len(scores)
        shifted |= accepted * len(scores) > usual + 3 * math.sqrt(usual) + 1
    return Shift(len(scores), accepted, due, share, float(gaps.min()), limit, shifted)
