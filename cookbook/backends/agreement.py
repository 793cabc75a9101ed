"""Whether two graphs give the same outputs, and the tolerance at which they would."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.config import Precision, RuntimeConfig
from cookbook.backends.graph import Arrays
from cookbook.core.display import abridged
from cookbook.vectors.embeddings import Embeddings, paired_cosines


class Tolerance(NamedTuple):
    cosine: float  # the least
    error: float  # the most, as a share of an output's largest value


class Limits(NamedTuple):
    """What rounding alone may do at one precision."""

    outputs: Tolerance  # against the source model
    layer_error: float  # of one layer, as a share of its length
    # Against the graph's own outputs on another CPU. In int8, one last bit that differs flips a
    # rounding, and that grows to the size of the quantization noise.
    replay_cosine: float


LIMITS: dict[Precision, Limits] = {
    "float32": Limits(Tolerance(0.9999, 0.001), 1e-4, 0.9999),
    "float16": Limits(Tolerance(0.999, 0.05), 0.02, 0.999),
    "bfloat16": Limits(Tolerance(0.99, 0.2), 0.05, 0.99),
    "int8": Limits(Tolerance(0.99, 0.25), 0.05, 0.99),
    "int4": Limits(Tolerance(0.99, 0.25), 0.05, 0.999),
}
_REPLAY_COSINE_WITH_MERGES = 0.98  # a last bit can also change which tokens merge
# As shares of an output's largest value: below the first is noise, and the second can hide.
_NOISE, _HIDDEN = 1e-4, 0.02
_LOST = 0.5  # a channel's error, as a share of its length
_FEWEST = 8  # values in a channel
SPLIT_THE_OUTPUT = "Split the output, so that its small values get a scale of their own."


def tolerance_for(settings: RuntimeConfig) -> Tolerance:
    """Return how far a graph may be from its source. Approximating GELU counts as float16."""
    approximate = "approximate-gelu" in (settings.rewrites or ())
    floor = LIMITS["float16" if approximate else "float32"]
    return min(LIMITS[settings.precision].outputs, floor.outputs)


def replay_tolerance(settings: RuntimeConfig) -> Tolerance:
    """Return how far a graph may be from the outputs that it gave at build time."""
    least = LIMITS[settings.precision].replay_cosine
    return Tolerance(_REPLAY_COSINE_WITH_MERGES if settings.merges else least, math.inf)


@dataclass(frozen=True)
class Agreement:
    """The worst of all outputs and samples. Where one is NaN or infinite, nothing passes.

    Attributes:
        cosine_min: The least cosine between an output and its reference.
        max_abs_error: The largest difference of any value.
        relative_error: That difference as a share of the output's largest value.
    """

    cosine_min: float
    max_abs_error: float
    relative_error: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.max_abs_error)

    def within(self, tolerance: Tolerance) -> bool:
        return self.cosine_min >= tolerance.cosine and self.relative_error <= tolerance.error

    def passing_tolerance(self) -> Tolerance | None:
        if not self.is_finite:
            return None
        error = self.relative_error
        step = 10.0 ** (math.floor(math.log10(error)) - 1) if error else 1
        rounded_up = float(f"{math.ceil(error / step + 1e-9 * bool(error)) * step:.2g}")
        return Tolerance(math.floor(self.cosine_min * 1e6) / 1e6, rounded_up)

    def as_json(self) -> dict[str, float | None]:
        return {name: value if self.is_finite else None for name, value in vars(self).items()}

    def __str__(self) -> str:
        if not self.is_finite:
            return "NaN or infinity"
        return f"cosine {self.cosine_min:.6f}, error {self.relative_error:.2g} of the largest value"


def measure_agreement(expected: Sequence[Arrays], found: Sequence[Arrays]) -> Agreement:
    """Return the worst agreement of any output of any sample. Outputs are paired by their order."""
    pairs = (zip(a.values(), b.values(), strict=True) for a, b in zip(expected, found, strict=True))
    return worst_of([_agreement(*pair) for outputs in pairs for pair in outputs])


def dead_channels(expected: Sequence[Arrays], found: Sequence[Arrays]) -> str:
    """Name the channels of an output that are lost, or return "".

    Where boxes in pixels and scores up to 1 share a tensor, its cosine sees only the boxes. So each
    slice along each axis is judged alone, if it has enough values and is no rounding noise.
    """
    sides = (zip(*(row.values() for row in rows), strict=True) for rows in (expected, found))
    for name, theirs, ours in zip(expected[0], *sides, strict=True):
        a, b = (np.nan_to_num(np.stack(side), posinf=0, neginf=0) for side in (theirs, ours))
        for axis in range(1, a.ndim) if a.dtype.kind == "f" else ():
            rows = [np.moveaxis(side, axis, 0).reshape(a.shape[axis], -1) for side in (a, b)]
            peaks = np.abs(rows[0]).max(axis=1)
            is_small = (peaks > _NOISE * peaks.max()) & (peaks < _HIDDEN * peaks.max())
            is_dense = np.count_nonzero(rows[0], axis=1) >= max(_FEWEST, rows[0].shape[1] / 2)
            errors = np.linalg.norm(rows[0] - rows[1], axis=1)
            is_lost = errors > _LOST * np.linalg.norm(rows[0], axis=1)
            if len(lost := np.flatnonzero(is_small & is_dense & is_lost)):
                listed = abridged([str(at) for at in lost])
                return f"'{name}' has lost its channels {listed} of axis {axis - 1}"
    return ""


def worst_of(agreements: Sequence[Agreement]) -> Agreement:
    cosines, errors, shares = zip(*(vars(one).values() for one in agreements), strict=True)
    return Agreement(min(cosines), max(errors), max(shares))


def _agreement(expected: NDArray[Any], found: NDArray[Any]) -> Agreement:
    a, b = (np.asarray(side, np.float64).ravel() for side in (expected, found))
    masked = np.isinf(a) & (a == b)  # as masked logits are, on purpose
    a, b = a[~masked], b[~masked]
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return Agreement(-1.0, math.inf, math.inf)
    if np.array_equal(a, b):
        return Agreement(1.0, 0.0, 0.0)
    error, cosine = float(np.abs(a - b).max()), _cosine(a, b)
    # An index that is off by one is wrong, however large it is.
    share = error / float(np.abs(a).max() or error) if expected.dtype.kind == "f" else max(error, 1)
    return Agreement(round(cosine, 8), float(f"{error:.3g}"), float(f"{share:.3g}"))


@dataclass(frozen=True)
class Parity:
    """The agreement of two batches of embeddings, with its mean."""

    samples: int
    cosine_mean: float
    cosine_min: float
    max_abs_error: float


def measure_parity(reference: Embeddings, candidate: Embeddings) -> Parity:
    cosines = reference.cosines(candidate)
    return Parity(
        samples=len(cosines),
        cosine_mean=round(min(float(cosines.mean(dtype=np.float64)), 1.0), 6),
        cosine_min=round(min(float(cosines.min()), 1.0), 6),
        max_abs_error=float(f"{np.abs(reference.vectors - candidate.vectors).max():.2g}"),
    )


def sample_cosines(found: Sequence[Arrays], expected: Sequence[Arrays]) -> NDArray[np.float64]:
    """Return each sample's mean cosine over its outputs, so a large output hides no small one."""
    rows = zip(found, expected, strict=True)
    return np.array([np.mean(list(map(_cosine, a.values(), b.values()))) for a, b in rows])


def cosine_loss(found: Sequence[Arrays], expected: Sequence[Arrays]) -> float:
    """Return 1 minus the mean cosine. The losses of separate layers nearly add up."""
    return float(f"{max(1 - sample_cosines(found, expected).mean(), 0):.3g}")


def _cosine(one: NDArray[Any], other: NDArray[Any]) -> float:
    if np.array_equal(one, other):
        return 1.0
    finite = (np.nan_to_num(v[None], posinf=0, neginf=0) for v in (one, other))
    return float(paired_cosines(*finite)[0])
