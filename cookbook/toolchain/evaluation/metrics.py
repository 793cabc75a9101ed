"""What a quantized model is judged by. Every metric is in points, and higher is better."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.agreement import sample_cosines
from cookbook.backends.graph import Arrays
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.predictions import boxes_in_common
from cookbook.bundle.snapshot import NETWORK
from cookbook.core.errors import InputError
from cookbook.core.statistics import Estimate, mean_with_interval
from cookbook.core.user_code import load_function, users_code
from cookbook.toolchain.evaluation.recall import rank_answers
from cookbook.vectors.embeddings import Embeddings

Outputs = Mapping[str, Sequence[Arrays]]  # for each graph of a bundle, those of every sample
Shares = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    name: str
    # From a model's outputs and the float model's, each item's score, where 1 is 100 points.
    items: Callable[[Outputs, Outputs], Shares]
    groups: Sequence[int] | None = None  # items of one group succeed and fail together
    chance: float = -math.inf  # the score of a model that ignores its input

    def score(self, outputs: Outputs, reference: Outputs) -> float:
        return round(100 * float(self.items(outputs, reference).mean()), 4)

    def drop(self, outputs: Outputs, reference: Outputs) -> float:
        """Return the points lost. A model that gives NaN has lost everything."""
        rows = (row for part in outputs.values() for row in part)
        if any(np.isnan(values).any() for row in rows for values in row.values()):
            return math.inf
        return round(self.score(reference, reference) - self.score(outputs, reference), 4)

    def drop_interval(self, outputs: Outputs, reference: Outputs) -> Estimate | None:
        lost = self.items(reference, reference) - self.items(outputs, reference)
        return mean_with_interval(lost, self.groups or range(len(lost))) if len(lost) > 1 else None


def _all_cosines(outputs: Outputs, reference: Outputs) -> Shares:
    return np.concatenate([sample_cosines(outputs[part], reference[part]) for part in outputs])


def _first(rows: Sequence[Arrays]) -> NDArray[Any]:
    return np.stack([next(iter(row.values())).ravel() for row in rows])


def _classes(outputs: Outputs) -> NDArray[np.intp]:
    (rows,) = outputs.values()
    return np.asarray(_first(rows).argmax(axis=1))


COSINE = Metric("cosine", _all_cosines)
AGREEMENT = Metric("agreement", lambda a, b: np.equal(_classes(a), _classes(b)).astype(np.float64))


def top_1(answers: Sequence[frozenset[int]]) -> Metric:
    """Return top-1 accuracy. An answer is a set, because two classes may share a name."""

    def right(outputs: Outputs, _: Outputs) -> Shares:
        pairs = zip(_classes(outputs).tolist(), answers, strict=True)
        return np.array([found in wanted for found, wanted in pairs], np.float64)

    counts = Counter(answers)
    commonest = 100 * max(counts.values()) / len(answers) if len(counts) > 1 else 0
    return Metric("top-1", right, chance=commonest)


def same_boxes(bundle: Bundle) -> Metric:
    """Return the share of both models' boxes that match, by class and at an IoU of a half."""

    def shares(outputs: Outputs, reference: Outputs) -> Shares:
        sides = ([bundle.boxes(row) for row in side[NETWORK]] for side in (reference, outputs))
        pairs, boxes = np.array(boxes_in_common(*sides), float).T
        if not boxes.any():
            raise InputError(
                "The float model finds no object in these photos, so its boxes cannot be compared.",
                "Give photos that show its classes, or --metric cosine.",
            )
        return np.asarray(np.where(boxes > 0, 2 * pairs / np.maximum(boxes, 1), 1))

    return Metric("boxes", shares)


def recall_at_1(answers: Sequence[int]) -> Metric:
    def first(outputs: Outputs, _: Outputs) -> Shares:
        captions, photos = (Embeddings(_first(outputs[side]), "") for side in ("text", "image"))
        return np.asarray(rank_answers(captions, photos, answers) == 1, np.float64)

    return Metric("recall", first, answers)


def users_metric(metric: str | Callable[..., float], files: Sequence[Path | None]) -> Metric:
    """Wrap a function, or `file.py:function`. Photo search passes "image" and "text" outputs."""
    function = metric if callable(metric) else load_function(metric)
    reference = metric if isinstance(metric, str) else getattr(metric, "__name__", "metric")

    def copied(outputs: Outputs) -> object:
        parts = {
            part: [{name: values.copy() for name, values in row.items()} for row in rows]
            for part, rows in outputs.items()
        }
        return parts if len(parts) > 1 else next(iter(parts.values()))

    def call(outputs: Outputs, expected: Outputs) -> Shares:
        with users_code(reference):
            points = float(function(copied(outputs), copied(expected), list(files)))
        if not math.isfinite(points):
            raise InputError(f"{reference} returned {points}.", "Make it return a finite number.")
        return np.array([points / 100])

    return Metric(reference, call)
