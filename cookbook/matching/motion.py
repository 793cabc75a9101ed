"""Where a box will be: by its own velocity, and by the camera's."""

import numpy as np

from cookbook.matching.assignment import centres, hungarian, iou
from cookbook.vectors.distances import Doubles

# DeepSORT's, for a frame at 30 a second. As shares of the box, they hold at any resolution.
_POSITION_NOISE, _VELOCITY_NOISE, _FPS = 1 / 20, 1 / 160, 30
SIMILAR_HEIGHT = 0.3  # as the logarithm of a ratio
_MATCH_IOU = 0.3
_VOTERS = 24  # the largest boxes, which bounds the search in a crowd
_LEAST_GAIN = 0.1  # in IoU a box, which the detector's own jitter seldom offers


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
        if (
            not seen
            or (self._state[0, 2:] + self._transition[0, 1] * self._state[1, 2:] <= 0).any()
        ):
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
    """The one offset that lays most predictions on detections, or none if that gains little.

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
    plausible = (np.abs(np.log(found[:, 3] / heights)) < SIMILAR_HEIGHT) & (
        reach > np.hypot(*offsets.T).T
    )
    proposals = np.vstack([still, offsets[plausible]])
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
