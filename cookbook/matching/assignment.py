"""Overlap of boxes, and two ways to pair the rows of a cost matrix with its columns."""

from collections.abc import Callable

import numpy as np

from cookbook.core.errors import needs_extra
from cookbook.vectors.distances import Doubles

with needs_extra("track", "Tracking"):
    from scipy.optimize import linear_sum_assignment

Pairs = list[tuple[int, int]]
UNPAIRED = 1.0  # the cost of leaving a row and a column alone. A gate sets a cost to infinity


def iou(a: Doubles, b: Doubles) -> Doubles:
    """Of boxes as left, top, width and height: `(..., m, 4)` and `(n, 4)` give `(..., m, n)`."""
    a = a[..., None, :]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[:, :2] + b[:, 2:])
    shared = (ends - np.maximum(a[..., :2], b[:, :2])).clip(0).prod(axis=-1)
    overlap: Doubles = shared / (a[..., 2:].prod(axis=-1) + b[:, 2:].prod(axis=-1) - shared)
    return overlap


def centres(boxes: Doubles) -> Doubles:
    return boxes[..., :2] + boxes[..., 2:] / 2


def hungarian(costs: Doubles) -> Pairs:
    """The least total. Gating comes first, so that no good pair is broken up for a gated one."""
    rows, columns = linear_sum_assignment(np.minimum(costs, UNPAIRED))
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if costs[r, c] < UNPAIRED]


def greedy(costs: Doubles) -> Pairs:
    """The cheapest pair that is left, again and again."""
    allowed = np.argwhere(costs < UNPAIRED)
    pairs: dict[int, int] = {}
    for row, column in allowed[np.argsort(costs[costs < UNPAIRED], kind="stable")].tolist():
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return sorted(pairs.items())


SOLVERS: dict[str, Callable[[Doubles], Pairs]] = {"hungarian": hungarian, "greedy": greedy}
