"""Are these two the same (1:1), and who is this, if anyone (1:N)?"""

from dataclasses import dataclass

import numpy as np

from cookbook.core.errors import InputError
from cookbook.matching.identities import Enrolled, scores_between
from cookbook.matching.threshold import Threshold
from cookbook.vectors.distances import Doubles
from cookbook.vectors.embeddings import Floats


@dataclass(frozen=True)
class Identified:
    identity: str | None  # None is "unknown"
    nearest: str
    score: float


class Matcher:
    """It exists only for the features that its threshold was calibrated on."""

    def __init__(self, threshold: Threshold, feature_version: str) -> None:
        threshold.require(feature_version)
        if threshold.metric is None:
            raise InputError(
                "The threshold does not say how its scores were computed. Calibrate again with "
                "--metric."
            )
        self.threshold, self._metric = threshold, threshold.metric

    def verify(self, a: Floats, b: Floats) -> tuple[bool, float]:
        score = self._scores(a[None], b[None])
        return bool(self.threshold.accepts(score).item()), score.item()

    def identify(self, vectors: Floats, gallery: Enrolled) -> list[Identified]:
        self.threshold.require(gallery.feature_version)
        scores = self._scores(vectors, gallery.vectors)
        rows = (np.argmin if self.threshold.lower_is_closer else np.argmax)(scores, axis=1)
        best = scores[np.arange(len(rows)), rows]
        return [
            Identified(gallery.names[row] if known else None, gallery.names[row], float(score))
            for row, score, known in zip(rows, best, self.threshold.accepts(best), strict=True)
        ]

    def stranger_risk(self, gallery: Enrolled) -> float:
        """The chance that a stranger gets a name, if each photo were a chance of its own."""
        far = max(self.threshold.far, self.threshold.target_far or 0)
        return 1 - (1 - far) ** len(gallery.names)

    def _scores(self, a: Floats, b: Floats) -> Doubles:
        return scores_between(a, b, self._metric, lower_is_closer=self.threshold.lower_is_closer)
