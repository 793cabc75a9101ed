"""What a bundle's outputs mean: classes, an embedding, or boxes after non-maximum suppression."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.graph import Arrays
from cookbook.bundle.snapshot import Task
from cookbook.core.display import Blocks, Report, Table

Doubles = NDArray[np.float64]
LEAST_SCORE = 0.5
_SAME_OBJECT = 0.5  # the IoU at which two models' boxes match
_MOST_CANDIDATES = 1000
_SSD_WEIGHTS = np.array([10, 10, 5, 5])  # torchvision's BoxCoder divides the offsets by these
_LARGEST_GROWTH = np.log(1000 / 16)
_NUMBERS_SHOWN = 4


class Prediction(NamedTuple):
    """One class of a classifier's answer.

    Attributes:
        label: The class's name, or its number as text where the bundle has no names.
        score: Its probability, from 0 to 1.
    """

    label: str
    score: float


class Detection(NamedTuple):
    """One object of a detector's answer.

    Attributes:
        label: The class's name, or its number as text where the bundle has no names.
        score: Its probability, from 0 to 1.
        box: Left, top, right and bottom, in the pixels of the photo as it is displayed.
    """

    label: str
    score: float
    box: tuple[float, ...]


class Predictions(list[Prediction], Report):
    """A list of `Prediction`, best first."""

    def as_json(self) -> dict[str, Any]:
        return {"top": [prediction._asdict() for prediction in self]}

    def blocks(self) -> Blocks:
        yield Table([(label, f"{score:.4f}") for label, score in self], ("label", "score"))


class Detections(list[Detection], Report):
    """A list of `Detection`, best first."""

    def as_json(self) -> dict[str, Any]:
        return {"boxes": [found._asdict() for found in self]}

    def blocks(self) -> Blocks:
        rows = [(label, f"{score:.4f}", *map(round, box)) for label, score, box in self]
        header = ("label", "score", "left", "top", "right", "bottom")
        yield Table(rows, header) if rows else "No object is found."


class Embedding(list[float], Report):
    """A vector, as a list of its numbers."""

    def as_json(self) -> dict[str, Any]:
        return {"embedding": list(self)}

    def blocks(self) -> Blocks:
        first = ", ".join(f"{value:.4f}" for value in self[:_NUMBERS_SHOWN])
        yield f"{len(self)} numbers: {first}, ... (--json has all)"


def softmax(logits: NDArray[Any]) -> Doubles:
    raised = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


class Boxes(NamedTuple):
    """A detector's objects, best first, with corners as shares of its input's width and height."""

    corners: Doubles
    scores: Doubles
    classes: NDArray[np.intp]


def decode_boxes(
    outputs: Arrays, task: Task, anchors: NDArray[Any] | None, least: float = LEAST_SCORE
) -> Boxes:
    """Turn a detector's logits and raw boxes into the objects that score at least `least`."""
    logits, raw = (values[0].astype(np.float64) for values in outputs.values())
    scores = softmax(logits)
    if task.decoder == "detr":
        centres, sizes, scores = raw[:, :2], raw[:, 2:], scores[:, :-1]  # the last is "no object"
    else:
        assert anchors is not None
        offsets, spans = raw / _SSD_WEIGHTS, anchors[:, 2:] - anchors[:, :2]
        centres = anchors[:, :2] + spans * (0.5 + offsets[:, :2])
        sizes = spans * np.exp(np.minimum(offsets[:, 2:], _LARGEST_GROWTH))
        scores[:, 0] = -1  # the background
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)
    rows, classes = np.nonzero(scores >= least)
    best = np.argsort(-scores[rows, classes], kind="stable")[:_MOST_CANDIDATES]
    found = Boxes(corners[rows[best]], scores[rows[best], classes[best]], classes[best])
    kept = suppress(found, task.nms_iou) if task.nms_iou else slice(None)
    return Boxes(found.corners[kept], found.scores[kept], found.classes[kept])


def suppress(found: Boxes, most_iou: float) -> list[int]:
    """Return the boxes that no better one of their class overlaps by more than `most_iou`."""
    rivals = _class_iou(found, found) > most_iou
    kept: list[int] = []
    for at in range(len(rivals)):
        if not rivals[at, kept].any():
            kept.append(at)
    return kept


def boxes_in_common(expected: Sequence[Boxes], found: Sequence[Boxes]) -> list[tuple[int, int]]:
    """For each picture, count the pairs of boxes that match, and the boxes of both sides."""
    counts = []
    for theirs, ours in zip(expected, found, strict=True):
        overlaps, pairs = _class_iou(theirs, ours), 0
        for row in overlaps if overlaps.size else ():
            if row[best := row.argmax()] >= _SAME_OBJECT:
                overlaps[:, best], pairs = 0, pairs + 1
        counts.append((pairs, len(theirs.scores) + len(ours.scores)))
    return counts


def _class_iou(a: Boxes, b: Boxes) -> Doubles:
    """Return each pair's IoU, or 0 where their classes differ."""
    first, second = a.corners[:, None], b.corners[None]
    starts = np.maximum(first[..., :2], second[..., :2])
    shared = (np.minimum(first[..., 2:], second[..., 2:]) - starts).clip(0).prod(axis=-1)
    areas = sum((side[..., 2:] - side[..., :2]).prod(axis=-1) for side in (first, second))
    return np.asarray(
        shared / np.maximum(areas - shared, 1e-12) * (a.classes[:, None] == b.classes)
    )
