"""Error rates at every threshold. A higher score is closer, and one at the threshold passes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cookbook.vectors.distances import Doubles


@dataclass(frozen=True)
class Curve:
    """From the strictest threshold, which lets nothing pass, down to the lowest score."""

    thresholds: Doubles
    far: Doubles  # the share of impostor pairs that pass
    frr: Doubles  # the share of genuine pairs that do not

    def equal_error_rate(self) -> float:
        """Where the line between two neighbouring points has both rates equal."""
        gap = self.far - self.frr
        after = int(np.argmax(gap >= 0))
        return float(np.interp(0, gap[after - 1 : after + 1], self.far[after - 1 : after + 1]))

    def equal_error_threshold(self) -> float:
        return float(self.thresholds[1 + np.abs(self.far - self.frr)[1:].argmin()])

    def threshold_for(self, far: float) -> float:
        """The most lenient that keeps to the rate."""
        return float(self.thresholds[np.searchsorted(self.far, far, "right") - 1])

    def area(self) -> float:
        """Under the ROC curve: the chance that a genuine pair outscores an impostor pair."""
        return float(np.diff(self.far) @ (1 - (self.frr[1:] + self.frr[:-1]) / 2))

    def thinned(self, points: int = 200) -> "Curve":
        """For a plot, with the rare errors at both ends kept."""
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
        """None, unless there are pairs of both kinds."""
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
