"""Error rates at every threshold. A higher score is closer, and one at the threshold passes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cookbook.core.statistics import wilson
from cookbook.vectors.distances import Doubles
from cookbook.verification.scores import Pairs

_WORK = 20_000_000  # pairs times rounds
Interval = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    """From the strictest threshold, which lets nothing pass, down to the lowest score."""

    thresholds: Doubles
    far: Doubles  # the share of impostor pairs that pass
    frr: Doubles  # the share of genuine pairs that do not

    def equal_error_rate(self) -> float:
        """Find where both rates are equal, interpolating between two points."""
        gap = self.far - self.frr
        after = int(np.argmax(gap >= 0))
        return float(np.interp(0, gap[after - 1 : after + 1], self.far[after - 1 : after + 1]))

    def equal_error_threshold(self) -> float:
        return float(self.thresholds[1 + np.abs(self.far - self.frr)[1:].argmin()])

    def threshold_for(self, far: float) -> float:
        """Return the most lenient threshold that keeps to a false-accept rate."""
        return float(self.thresholds[np.searchsorted(self.far, far, "right") - 1])

    def area(self) -> float:
        """Return the ROC AUC: the chance that a genuine pair outscores an impostor pair."""
        return float(np.diff(self.far) @ (1 - (self.frr[1:] + self.frr[:-1]) / 2))

    def thinned(self, points: int = 200) -> "Curve":
        """Return fewer points for a plot, keeping the rare errors at both ends."""
        steps = np.geomspace(1e-7, 1, points // 2)
        rising = (np.searchsorted(self.far, steps), np.searchsorted(-self.frr, -steps))
        kept = np.unique(np.concatenate([[0, len(self.far) - 1], *rising]))
        return Curve(self.thresholds[kept], self.far[kept], self.frr[kept])


class Ranked:
    """Scores sorted once, so that each resample costs one pass."""

    def __init__(self, scores: Doubles, same: NDArray[np.bool_]) -> None:
        values, places = np.unique(-scores, return_inverse=True)
        self._bins = 2 * (places + 1) + same
        self._thresholds = np.append(np.nextafter(-values[0], np.inf), -values)

    def curve(self, weights: Doubles | None = None) -> Curve | None:
        """Return the error curve, or None unless there are pairs of both kinds."""
        counts = np.bincount(self._bins, weights, 2 * len(self._thresholds)).reshape(-1, 2)
        impostors, genuine = counts.cumsum(axis=0).T
        if not (impostors[-1] and genuine[-1]):
            return None
        frr = (genuine[-1] - genuine) / genuine[-1]
        return Curve(self._thresholds, impostors / impostors[-1], frr)


def error_curve(scores: Doubles, same: NDArray[np.bool_]) -> Curve:
    curve = Ranked(scores, same).curve()
    assert curve, "both kinds of pair are needed"
    return curve


@dataclass(frozen=True)
class Rate:
    errors: int
    pairs: int
    interval: Interval

    @property
    def value(self) -> float:
        return self.errors / self.pairs

    def __str__(self) -> str:
        return f"{percent(self.value, self.interval)}, {self.errors:,} of {self.pairs:,} pairs"


@dataclass(frozen=True)
class BootstrapIntervals:
    eer: Interval
    # How far the distribution of scores moves, in 99 of 100 resamples.
    genuine_wander: float
    impostor_wander: float


def percent(value: float, interval: Interval) -> str:
    return "{:.3g}% [{:.3g}, {:.3g}]".format(*(100 * share for share in (value, *interval)))


def error_rates(pairs: Pairs, threshold: float, seed: int = 0) -> tuple[Rate, Rate]:
    """False accepts and false rejects. A higher score is closer."""
    impostors, genuine = pairs.where(~pairs.same), pairs.where(pairs.same)
    return (
        _rate(impostors, impostors.scores >= threshold, seed),
        _rate(genuine, genuine.scores < threshold, seed),
    )


def bootstrap_intervals(pairs: Pairs, seed: int) -> BootstrapIntervals:
    ranked, whole = Ranked(pairs.scores, pairs.same), error_curve(pairs.scores, pairs.same)
    eers, gaps = [], []
    for curve in filter(None, map(ranked.curve, _resamples(pairs, seed))):
        eers.append(curve.equal_error_rate())
        gaps.append((np.abs(curve.frr - whole.frr).max(), np.abs(curve.far - whole.far).max()))
    interval = _middle(np.array(eers))
    if not interval[1]:  # no resample of no errors has any
        interval = wilson(0, int(min(pairs.same.sum(), (~pairs.same).sum())))
    return BootstrapIntervals(interval, *np.quantile(gaps, 0.99, axis=0).tolist())


def _rate(pairs: Pairs, wrong: NDArray[np.bool_], seed: int) -> Rate:
    """Never narrower than if the pairs were independent, which matters where errors are few."""
    errors, count = int(wrong.sum()), len(wrong)
    low, high = wilson(errors, count)
    if pairs.identities is not None:
        rates = [w[wrong].sum() / total for w in _resamples(pairs, seed) if (total := w.sum())]
        least, most = _middle(np.array(rates))
        low, high = min(low, least), max(high, most)
    return Rate(errors, count, (low, high))


def _resamples(pairs: Pairs, seed: int) -> Iterator[Doubles]:
    """Draw bootstrap weights: a pair counts as its identity does, or as both multiplied."""
    random, count = np.random.default_rng(seed), len(pairs.scores)
    units = np.arange(count)[:, None] if pairs.identities is None else pairs.identities
    present, numbers = np.unique(units, return_inverse=True)
    first, second = numbers.reshape(units.shape).T[[0, -1]]
    second = np.where(first == second, len(present), second)  # a place that always holds 1
    for _ in range(np.clip(_WORK // count, 100, 1000)):
        drawn = np.bincount(random.integers(len(present), size=len(present)), None, len(present))
        times = np.append(drawn, 1.0)
        yield times[first] * times[second]


def _middle(values: Doubles) -> Interval:
    low, high = np.quantile(values, [0.025, 0.975]).tolist()
    return low, high
