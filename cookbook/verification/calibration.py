"""From scored pairs to a threshold, and the error rates that others can expect of it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cookbook.core.errors import InputError
from cookbook.verification.curves import (
    BootstrapIntervals,
    Curve,
    Rate,
    bootstrap_intervals,
    error_curve,
    error_rates,
)
from cookbook.verification.scores import Pairs

USUAL_FAR = 0.01
# With no error in n trials, a rate is below 3 / n at 95%. With 30 errors it is known to a third.
_LEAST_ERRORS, _AMPLE_ERRORS = 3, 30
_CHANCE_AREA = (0.4, 0.6)


@dataclass(frozen=True)
class Calibration:
    pairs: Pairs
    lower_is_closer: bool
    curve: Curve  # of all pairs, with its thresholds in the scores' own direction
    eer: float
    eer_threshold: float
    bootstrap_intervals: BootstrapIntervals
    target_far: float | None  # None where the threshold is that of equal errors
    threshold: float
    far: Rate
    frr: Rate
    identities: tuple[int, int] | None  # how many were fitted on, and how many reported on
    warnings: list[str]


def calibrate(
    pairs: Pairs, far: float | None = None, *, lower_is_closer: bool | None = None, seed: int = 0
) -> Calibration:
    """Fit a threshold. Without `far`, aim at 1%, or at equal errors if pairs are too few."""
    if far is not None and not 0 < far < 1:
        raise InputError(f"The false-accept rate {far} is not between 0 and 1.", "1% is 0.01.")
    if pairs.same.all() or not pairs.same.any():
        kind, lacking = ("genuine", "0") if pairs.same.any() else ("impostor", "1")
        raise InputError(
            f"There is only one class: all {len(pairs.same):,} pairs are {kind}. A threshold "
            "needs both.",
            f"Add pairs with the label {lacking}.",
        )
    warnings: list[str] = []
    lower_is_closer = _direction(pairs, lower_is_closer, warnings)
    sign = -1 if lower_is_closer else 1
    rising = replace(pairs, scores=sign * pairs.scores)
    rising = rising.where(np.lexsort((rising.same, rising.scores)))  # so no row order matters
    whole = error_curve(rising.scores, rising.same)

    halves = split_by_identity(rising, seed)
    if not halves:
        cause = "The identities are too few to split"
        if pairs.identities is None:
            cause = "There are no columns identity_a and identity_b"
        warnings.append(
            f"{cause}, so the rates are measured on the pairs that set the threshold, and are "
            "optimistic."
        )
    fit, held_out = halves or (rising, rising)
    target = _supported(far, int((~fit.same).sum()), warnings, halved=bool(halves))
    fitted = error_curve(fit.scores, fit.same)
    threshold = fitted.threshold_for(target) if target else fitted.equal_error_threshold()
    false_accepts, false_rejects = error_rates(held_out, threshold, seed)
    if threshold > fit.scores.max():
        warnings.append("Impostors have the closest scores, so at this rate nothing is accepted.")
    if target and false_accepts.interval[0] > target:
        warnings.append("On other identities the threshold misses the rate. Calibrate on more.")
    return Calibration(
        pairs,
        lower_is_closer,
        replace(whole, thresholds=sign * whole.thresholds),
        whole.equal_error_rate(),
        sign * whole.equal_error_threshold(),
        bootstrap_intervals(rising, seed),
        target,
        sign * threshold,
        false_accepts,
        false_rejects,
        (_count_identities(fit), _count_identities(held_out)) if halves else None,
        warnings,
    )


def split_by_identity(pairs: Pairs, seed: int) -> tuple[Pairs, Pairs] | None:
    """Two halves that share nobody, each with both kinds of pair. Pairs across are left out."""
    if pairs.identities is None:
        return None
    repeated = np.zeros(pairs.identities.max() + 1, bool)
    repeated[pairs.identities[pairs.same]] = True
    shuffled = np.random.default_rng(seed).permutation(len(repeated))
    # Dealt in turn, those with genuine pairs first, so that each half gets its share of them.
    fits = np.zeros_like(repeated)
    fits[shuffled[np.argsort(~repeated[shuffled], kind="stable")][::2]] = True
    first, second = fits[pairs.identities].T
    halves = pairs.where(first & second), pairs.where(~first & ~second)
    return halves if all(half.same.any() and not half.same.all() for half in halves) else None


def _count_identities(pairs: Pairs) -> int:
    assert pairs.identities is not None
    return len(np.unique(pairs.identities))


def _direction(pairs: Pairs, stated: bool | None, warnings: list[str]) -> bool:
    area = error_curve(pairs.scores, pairs.same).area()
    lower = area < _CHANCE_AREA[0]
    if not lower and area < _CHANCE_AREA[1]:
        warnings.append(
            f"These scores hardly tell the classes apart (ROC area {area:.2f}). Check the labels."
        )
    elif stated is None and lower:
        warnings.append(
            "Pairs labelled 1 score lower, so lower is taken to mean closer, as for a distance. "
            "Pass --closer lower to confirm it, or correct the labels."
        )
    elif stated is not None and stated != lower:
        raise InputError(
            f"Genuine pairs score {'lower' if lower else 'higher'} than impostors, which is the "
            "wrong way round.",
            "Check the labels, and --closer.",
        )
    return lower if stated is None else stated


def _supported(
    asked: float | None, impostors: int, warnings: list[str], *, halved: bool
) -> float | None:
    far = asked or USUAL_FAR
    needed = math.ceil(min(_LEAST_ERRORS / far, 1e18) - 1e-6)
    if impostors >= needed:
        if far * impostors < _AMPLE_ERRORS:
            warnings.append(
                f"The threshold rests on at most {int(far * impostors + 1e-6)} false accepts, so "
                f"its rate is rough. {math.ceil(_AMPLE_ERRORS / far):,} impostor pairs would do."
            )
        return far
    among = " among the half of the identities that it is fitted on" if halved else ""
    shortfall = (
        f"A false-accept rate of {far:g} needs at least {needed:,} impostor pairs, and there are "
        f"{impostors:,}{among}."
    )
    if asked is None:
        warnings.append(f"{shortfall} So the threshold is that of equal errors.")
        return None
    least = _LEAST_ERRORS / impostors
    step = 10.0 ** (math.floor(math.log10(least)) - 1)
    other = f", or ask for --far {math.ceil(least / step) * step:.2g} or more"
    raise InputError(shortfall, f"Add pairs{other if least < 0.99 else ''}.")
