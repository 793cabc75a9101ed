"""95% intervals. Pairs that share an identity fail together, so identities are resampled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cookbook.inputs.scores import Pairs
from cookbook.matching.curves import Ranked, error_curve
from cookbook.measure.estimates import wilson
from cookbook.vectors.distances import Doubles

_WORK = 20_000_000  # pairs times rounds
Interval = tuple[float, float]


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
class Steadiness:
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


def steadiness(pairs: Pairs, seed: int) -> Steadiness:
    ranked, whole = Ranked(pairs.scores, pairs.same), error_curve(pairs.scores, pairs.same)
    eers, genuine, impostor = np.transpose(
        [
            (c.equal_error_rate(), np.abs(c.frr - whole.frr).max(), np.abs(c.far - whole.far).max())
            for c in map(ranked.curve, _resamples(pairs, seed))
            if c
        ]
    )
    interval = _middle(eers)
    if not interval[1]:  # no resample of no errors has any
        interval = wilson(0, int(min(pairs.same.sum(), (~pairs.same).sum())))
    return Steadiness(
        interval, float(np.quantile(genuine, 0.99)), float(np.quantile(impostor, 0.99))
    )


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
    """How often each pair is drawn: as often as its identity, or as the product of its two."""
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
