"""How unlike two looks are, on a scale that the video itself sets.

Two boxes in one frame are two objects. So each video brings its own impostor pairs, and no
threshold has to be carried from one model or scene to another.
"""

from collections import deque

import numpy as np

from cookbook.matching.assignment import iou
from cookbook.vectors.distances import Doubles, distances

_KEPT, _NEEDED = 2000, 10  # pairs of strangers
_ALIKE_FAR = 0.01  # the share of them that may pass as alike
_ROUNDING = 1e-6


class Strangers:
    def __init__(self) -> None:
        self._apart: deque[float] = deque(maxlen=_KEPT)
        self._sum: Doubles | float = 0.0
        self._count = 1  # one more than were seen, so that no unit vector equals the mean

    @property
    def known(self) -> bool:
        return len(self._apart) >= _NEEDED

    def meet(self, boxes: Doubles, looks: Doubles) -> None:
        self._sum, self._count = self._sum + looks.sum(axis=0), self._count + len(looks)
        self._apart.extend(self.distances(looks, looks)[np.triu(iou(boxes, boxes) == 0)].tolist())

    def distances(self, a: Doubles, b: Doubles) -> Doubles:
        """Cosine distances about the mean look, since what all objects share tells none apart."""
        mean = self._sum / self._count
        return distances(a - mean, b - mean)

    def marks(self) -> tuple[float, float]:
        """The distance below which two looks are alike, and the usual one between strangers."""
        alike, usual = np.quantile(self._apart, [_ALIKE_FAR, 0.5]) + _ROUNDING
        return alike, usual
