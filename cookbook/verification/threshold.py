"""A threshold as a file, which holds only for the features that it was calibrated on."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError, model_validator

from cookbook.bundle.face_settings import Matching
from cookbook.bundle.snapshot import FaceSnapshot
from cookbook.bundle.snapshot_file import strict_json
from cookbook.core.errors import InputError, newer_format
from cookbook.core.files import atomic_file, check_replaceable_file
from cookbook.core.schema import Section, first_problem
from cookbook.core.text import read_text
from cookbook.vectors.distances import Doubles
from cookbook.verification.calibration import Calibration

FORMAT = 1
Share = Annotated[float, Field(ge=0, le=1)]
ScoreMetric = Literal["cosine", "euclidean", "inner_product", "manhattan"]
DISTANCES = ("euclidean", "manhattan")  # lower is closer. A cosine may be given either way

_QUANTILES = np.linspace(0, 1, 41)
_LIMIT_MB = 1
LEAST_SCORES = 30
_KOLMOGOROV = 1.63  # over the root of n, the gap that 1 sample in 100 exceeds by chance
_FAR_LEEWAY = 5  # other people alone move the false-accept rate by a factor of a few
_LEAST_LIMIT = 0.05  # with millions of scores, any gap would be significant


class Scores(Section):
    """One class of the calibration's scores, for the monitor."""

    pairs: int = Field(ge=1)
    shares: tuple[Share, ...]  # at or below each of the threshold's `marks`
    wander: Share  # how far those move from one sample of identities to another


class Rule(Section):
    """What a decision needs of a threshold."""

    feature_version: str = Field(min_length=1)
    metric: ScoreMetric | None  # null for scores that were computed elsewhere
    lower_is_closer: bool
    threshold: float
    target_far: Share | None
    far: Share

    @classmethod
    def of_faces(cls, snapshot: FaceSnapshot, matching: Matching) -> "Rule":
        is_distance, limit = matching.metric == "euclidean", matching.same_person
        return Rule(
            feature_version=snapshot.feature_version,
            metric=matching.metric,
            lower_is_closer=is_distance,
            threshold=limit if is_distance else 1 - limit**2 / 2,
            target_far=None,
            far=matching.false_accept_rate,
        )

    def require(self, feature_version: str) -> None:
        if feature_version != self.feature_version:
            raise InputError(
                f"The threshold was calibrated for the feature version {self.feature_version}, "
                f"and these features have {feature_version or 'none'}. Its error rates do not "
                "carry over.",
                "Use the bundle that it was made with, or calibrate again.",
            )

    def accepts(self, scores: Doubles) -> NDArray[np.bool_]:
        return scores <= self.threshold if self.lower_is_closer else scores >= self.threshold


class Threshold(Rule):
    format: Literal[1]
    kind: Literal["threshold"]
    frr: Share
    marks: tuple[float, ...] = Field(min_length=1)
    genuine: Scores
    impostor: Scores

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len(self.marks) == len(self.genuine.shares) == len(self.impostor.shares):
            raise ValueError("each mark needs one share of each class")
        is_distance = self.metric in DISTANCES
        if self.metric not in (None, "cosine") and self.lower_is_closer != is_distance:
            raise ValueError(f"'lower_is_closer' does not fit the metric {self.metric}")
        return self

    @classmethod
    def of(cls, found: Calibration, feature_version: str, metric: ScoreMetric | None) -> Self:
        pairs, intervals = found.pairs, found.bootstrap_intervals
        classes = pairs.scores[pairs.same], pairs.scores[~pairs.same]
        marks = np.unique([np.quantile(scores, _QUANTILES, method="lower") for scores in classes])

        def summary(scores: Doubles, wander: float) -> Scores:
            shares = tuple(shares_up_to(marks, scores).round(5))
            return Scores(pairs=len(scores), shares=shares, wander=wander)

        return cls(
            format=1,
            kind="threshold",
            feature_version=feature_version,
            metric=metric,
            lower_is_closer=found.lower_is_closer,
            threshold=found.threshold,
            target_far=found.target_far,
            far=found.far.value,
            frr=found.frr.value,
            marks=tuple(marks),
            genuine=summary(classes[0], intervals.genuine_wander),
            impostor=summary(classes[1], intervals.impostor_wander),
        )


def shares_up_to(marks: Doubles, scores: Doubles) -> Doubles:
    return np.searchsorted(np.sort(scores), marks, "right") / len(scores)


def load_threshold(path: Path) -> Threshold:
    fields = strict_json(read_text(path, _LIMIT_MB), str(path))
    if not isinstance(fields, dict) or fields.get("kind") != "threshold":
        raise InputError(f"{path} is no threshold.", "Make one with: cookbook calibrate --out FILE")
    if type(found := fields.get("format")) is int and found > FORMAT:
        raise newer_format(f"The threshold {path}", found, FORMAT)
    try:
        return Threshold.model_validate_json(json.dumps(fields), strict=True)
    except ValidationError as error:
        problem = first_problem(error)
        raise InputError(f"{path} is damaged ({problem}).", "Calibrate again.") from error


def check_replaceable_threshold(path: Path) -> None:
    check_replaceable_file(path, "threshold", load_threshold)


def save_threshold(threshold: Threshold, path: Path) -> None:
    check_replaceable_threshold(path)
    head = {"format": threshold.format, "kind": threshold.kind}
    with atomic_file(path) as stream:
        stream.write(
            json.dumps(head | threshold.model_dump(mode="json"), indent=2).encode() + b"\n"
        )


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
    """Compare labelled scores with their class, and others with the mixture that fits best."""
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
            f"{len(scores)} scores are too few to show a shift.",
            f"Log {LEAST_SCORES} or more{'' if same is None else ' of one class'}.",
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
