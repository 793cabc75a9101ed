"""What pairs a track with a detection: overlap, predicted motion, appearance, and the solvers."""

from collections import deque
from collections.abc import Callable

import numpy as np

from cookbook.core.errors import needs_extra
from cookbook.vectors.distances import Doubles, distances

with needs_extra("track", "Tracking"):
    from scipy.optimize import linear_sum_assignment

Pairs = list[tuple[int, int]]
UNPAIRED = 1.0  # the cost of leaving a row and a column alone. A gate sets a cost to infinity
# DeepSORT's, for a frame at 30 a second. As shares of the box, they hold at any resolution.
_POSITION_NOISE, _VELOCITY_NOISE, _FPS = 1 / 20, 1 / 160, 30
SIMILAR_HEIGHT = 0.3  # as the logarithm of a ratio
_MATCH_IOU = 0.3
_VOTERS = 24  # the largest boxes, which bounds the search in a crowd
_LEAST_GAIN = 0.1  # in IoU a box, which the detector's own jitter seldom offers
_KEPT, _NEEDED = 2000, 10  # impostor pairs
_ALIKE_FAR = 0.01  # the share of them that may pass as alike
_ROUNDING = 1e-6


def iou(a: Doubles, b: Doubles) -> Doubles:
    """Return the IoU of `(..., m, 4)` and `(n, 4)` boxes, as left, top, width and height."""
    a = a[..., None, :]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[:, :2] + b[:, 2:])
    shared = (ends - np.maximum(a[..., :2], b[:, :2])).clip(0).prod(axis=-1)
    overlap: Doubles = shared / (a[..., 2:].prod(axis=-1) + b[:, 2:].prod(axis=-1) - shared)
    return overlap


def centres(boxes: Doubles) -> Doubles:
    return boxes[..., :2] + boxes[..., 2:] / 2


def hungarian(costs: Doubles) -> Pairs:
    """Match for the least total cost. Gating comes first, so it breaks up no good pair."""
    rows, columns = linear_sum_assignment(np.minimum(costs, UNPAIRED))
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if costs[r, c] < UNPAIRED]


def greedy(costs: Doubles) -> Pairs:
    """Match by repeatedly taking the cheapest pair that is left."""
    allowed = np.argwhere(costs < UNPAIRED)
    pairs: dict[int, int] = {}
    for row, column in allowed[np.argsort(costs[costs < UNPAIRED], kind="stable")].tolist():
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return sorted(pairs.items())


SOLVERS: dict[str, Callable[[Doubles], Pairs]] = {"hungarian": hungarian, "greedy": greedy}


class BoxFilter:
    """A Kalman filter at constant velocity, for each of centre x, centre y, width and height.

    Their noises all scale with the box, so the four share one 2 x 2 covariance.
    """

    def __init__(self, box: Doubles, fps: float) -> None:
        step = _FPS / fps
        self._state = np.stack([_centred(box), np.zeros(4)])
        self._covariance = np.diag([2 * _POSITION_NOISE, 10 * _VELOCITY_NOISE]) ** 2
        self._transition = np.array([[1, step], [0, 1]])
        self._drift = step * np.diag([_POSITION_NOISE, _VELOCITY_NOISE]) ** 2

    @property
    def box(self) -> Doubles:
        centre, size = self._state[0, :2], self._state[0, 2:]
        return np.concatenate([centre - size / 2, size])

    def predict(self, *, seen: bool) -> None:
        next_size = self._state[0, 2:] + self._transition[0, 1] * self._state[1, 2:]
        if not seen or (next_size <= 0).any():
            self._state[1, 2:] = 0  # a hidden box would shrink to nothing
        self._state = self._transition @ self._state
        self._covariance = self._transition @ self._covariance @ self._transition.T + self._drift

    def shift(self, offset: Doubles) -> None:
        self._state[0, :2] += offset

    def correct(self, box: Doubles) -> None:
        gain = self._covariance[:, 0] / (self._covariance[0, 0] + _POSITION_NOISE**2)
        self._state += np.outer(gain, _centred(box) - self._state[0])
        self._covariance -= np.outer(gain, self._covariance[0])


def camera_shift(predicted: Doubles, found: Doubles) -> Doubles:
    """Find the offset that lays most predictions on detections, or none if it gains little.

    Each pair of similar height proposes its own offset, so it needs no pixels.
    """
    still = np.zeros(2)
    predicted, found = (
        b[np.argsort(-b[:, 3], kind="stable")[:_VOTERS]] for b in (predicted, found)
    )
    if not len(predicted) or not len(found):
        return still
    offsets, heights = centres(found) - centres(predicted)[:, None], predicted[:, 3:]
    # A lone box has no witness, so a long jump is more likely another object.
    reach = np.median(heights) * (1 if min(len(predicted), len(found)) > 1 else 0.3)
    is_similar = np.abs(np.log(found[:, 3] / heights)) < SIMILAR_HEIGHT
    proposals = np.vstack([still, offsets[is_similar & (reach > np.hypot(*offsets.T).T)]])
    overlaps = iou(predicted + np.pad(proposals, [(0, 0), (0, 2)])[:, None], found)
    support = np.minimum(overlaps.max(axis=1).sum(axis=1), overlaps.max(axis=2).sum(axis=1))
    best = int(support.argmax())
    pairs = hungarian(np.where(overlaps[best] > _MATCH_IOU, 1 - overlaps[best], np.inf))
    if not pairs or support[best] - support[0] < _LEAST_GAIN * len(pairs):
        return still
    if len(pairs) == 1 and support[0] > _MATCH_IOU:  # more likely its own motion
        return still
    shift: Doubles = np.median([offsets[pair] for pair in pairs], axis=0)
    return shift


def _centred(box: Doubles) -> Doubles:
    return np.concatenate([centres(box), box[2:]])


class ImpostorStats:
    """How unlike two embeddings are, on a scale that the video itself sets.

    Two boxes in one frame are two objects. So each video brings its own impostor pairs, and no
    threshold has to be carried from one model or scene to another.
    """

    def __init__(self) -> None:
        self._apart: deque[float] = deque(maxlen=_KEPT)
        self._sum: Doubles | float = 0.0
        self._count = 1  # one more than were seen, so that no unit vector equals the mean

    @property
    def known(self) -> bool:
        return len(self._apart) >= _NEEDED

    def update(self, boxes: Doubles, embeddings: Doubles) -> None:
        self._sum, self._count = self._sum + embeddings.sum(axis=0), self._count + len(embeddings)
        self._apart.extend(
            self.distances(embeddings, embeddings)[np.triu(iou(boxes, boxes) == 0)].tolist()
        )

    def distances(self, a: Doubles, b: Doubles) -> Doubles:
        """Return cosine distances about the mean: what all objects share tells none apart."""
        mean = self._sum / self._count
        return distances(a - mean, b - mean)

    def marks(self) -> tuple[float, float]:
        """Return the distance below which two crops are alike, and the usual impostor distance."""
        alike, usual = np.quantile(self._apart, [_ALIKE_FAR, 0.5]) + _ROUNDING
        return alike, usual
