"""A threshold as a file, which holds only for the features that it was calibrated on."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError, model_validator

from cookbook.core.atomic import atomic_file
from cookbook.core.errors import InputError, newer_format
from cookbook.core.section import Section
from cookbook.core.snapshot_file import strict_json
from cookbook.core.text import read_text
from cookbook.matching.calibration import Calibration
from cookbook.vectors.distances import Doubles

FORMAT = 1
Share = Annotated[float, Field(ge=0, le=1)]
ScoreMetric = Literal["cosine", "euclidean", "inner_product", "manhattan"]
DISTANCES = ("euclidean", "manhattan")  # lower is closer. A cosine may be given either way

_QUANTILES = np.linspace(0, 1, 41)
_LIMIT_MB = 1


class Scores(Section):
    """One class of the calibration's scores, for the monitor."""

    pairs: int = Field(ge=1)
    shares: tuple[Share, ...]  # at or below each of the threshold's `marks`
    wander: Share  # how far those move from one sample of identities to another


class Threshold(Section):
    format: Literal[1]
    kind: Literal["threshold"]
    feature_version: str = Field(min_length=1)
    metric: ScoreMetric | None  # null for scores that were computed elsewhere
    lower_is_closer: bool
    threshold: float
    target_far: Share | None
    far: Share
    frr: Share
    marks: tuple[float, ...] = Field(min_length=1)
    genuine: Scores
    impostor: Scores

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len(self.marks) == len(self.genuine.shares) == len(self.impostor.shares):
            raise ValueError("each mark needs one share of each class")
        if self.metric not in (None, "cosine") and self.lower_is_closer != (
            self.metric in DISTANCES
        ):
            raise ValueError(f"'lower_is_closer' does not fit the metric {self.metric}")
        return self

    @classmethod
    def of(cls, found: Calibration, feature_version: str, metric: ScoreMetric | None) -> Self:
        pairs, steadiness = found.pairs, found.steadiness
        classes = pairs.scores[pairs.same], pairs.scores[~pairs.same]
        marks = np.unique([np.quantile(scores, _QUANTILES, method="lower") for scores in classes])
        genuine, impostor = (
            Scores(
                pairs=len(scores), shares=tuple(shares_up_to(marks, scores).round(5)), wander=wander
            )
            for scores, wander in zip(
                classes, (steadiness.genuine_wander, steadiness.impostor_wander), strict=True
            )
        )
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
            genuine=genuine,
            impostor=impostor,
        )

    def require(self, feature_version: str) -> None:
        if feature_version != self.feature_version:
            raise InputError(
                f"The threshold was calibrated for the feature version {self.feature_version}, "
                f"and these features have {feature_version or 'none'}. Its error rates do not "
                "carry over: use the bundle that it was made with, or calibrate again."
            )

    def accepts(self, scores: Doubles) -> NDArray[np.bool_]:
        return scores <= self.threshold if self.lower_is_closer else scores >= self.threshold


def shares_up_to(marks: Doubles, scores: Doubles) -> Doubles:
    return np.searchsorted(np.sort(scores), marks, "right") / len(scores)


def load_threshold(path: Path) -> Threshold:
    fields = strict_json(read_text(path, _LIMIT_MB), str(path))
    if not isinstance(fields, dict) or fields.get("kind") != "threshold":
        raise InputError(f"{path} is no threshold. Make one with: cookbook calibrate --out FILE")
    if type(found := fields.get("format")) is int and found > FORMAT:
        raise newer_format(f"The threshold {path}", found, FORMAT)
    try:
        return Threshold.model_validate_json(json.dumps(fields), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"])) or "its fields"
        raise InputError(
            f"{path} is damaged ({key}: {problem['msg']}). Calibrate again."
        ) from error


def check_replaceable_threshold(path: Path) -> None:
    if path.is_dir() or (path.exists() and path.stat().st_size):
        try:
            load_threshold(path)
        except InputError as error:
            raise InputError(
                f"{path} would be lost: it is no threshold that this release can read. "
                "Choose another file for --out."
            ) from error


def save_threshold(threshold: Threshold, path: Path) -> None:
    check_replaceable_threshold(path)
    with atomic_file(path) as stream:
        stream.write(threshold.model_dump_json(indent=2).encode() + b"\n")
