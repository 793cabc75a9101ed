"""What notebooks measure with: shares and differences with intervals, cosines, and times."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cookbook.core.statistics import Estimate, mean_with_interval, proportion
from cookbook.core.timing import time_in_turns


def share(right: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Return the percentage of true values, with the `value`, `low` and `high` of a 95% interval.

    Items of one group, such as a photo's captions, count as succeeding and failing together.
    """
    found = np.asarray(right, bool)
    return proportion(found, _numbered(groups, len(found)))


def difference(new: ArrayLike, old: ArrayLike, groups: ArrayLike | None = None) -> Estimate:
    """Return the paired difference of two shares on the same items, in points, as `share` does."""
    changes = np.asarray(new, float) - np.asarray(old, float)
    return mean_with_interval(changes, _numbered(groups, len(changes)))


def cosines(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Return the cosine between each row of `a` and the same row of `b`."""
    first, second = (np.asarray(rows, float).reshape(len(np.asarray(rows)), -1) for rows in (a, b))
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.asarray((first * second).sum(axis=1) / np.maximum(lengths, 1e-300))


def timings(calls: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, list[float]]:
    """Return each call's milliseconds in each round. They take turns, so a slow spell hits all."""

    def ignoring_input(call: Callable[[], object]) -> Callable[[None], object]:
        return lambda _: call()

    return time_in_turns({name: ignoring_input(calls[name]) for name in calls}, [None], rounds)


def _numbered(groups: ArrayLike | None, count: int) -> list[int]:
    if groups is None:
        return list(range(count))
    return list(np.unique(np.asarray(groups), return_inverse=True)[1].tolist())
