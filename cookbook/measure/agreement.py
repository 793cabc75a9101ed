"""Whether two graphs give the same outputs, and the tolerance at which they would."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.core.tower import Precision, Tower
from cookbook.runtimes.runner import Arrays


class Tolerance(NamedTuple):
    cosine: float  # the least
    error: float  # the most, as a share of an output's largest value


TOLERANCES: dict[Precision, Tolerance] = {
    "float32": Tolerance(0.9999, 0.001),
    "float16": Tolerance(0.999, 0.05),
    "bfloat16": Tolerance(0.99, 0.2),
    "int8": Tolerance(0.99, 0.25),
    "int4": Tolerance(0.99, 0.25),
}


def tolerance_for(settings: Tower) -> Tolerance:
    """Approximating GELU is a change that was asked for, of about float16's size."""
    approximate = "approximate-gelu" in (settings.rewrites or ())
    return min(TOLERANCES[settings.precision], TOLERANCES["float16" if approximate else "float32"])


@dataclass(frozen=True)
class Agreement:
    """The worst of all outputs and samples. Where one is NaN or infinite, nothing passes."""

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
    """Outputs are paired by their order."""
    pairs = (zip(a.values(), b.values(), strict=True) for a, b in zip(expected, found, strict=True))
    return worst_of([_agreement(*pair) for outputs in pairs for pair in outputs])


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
    error, lengths = float(np.abs(a - b).max()), np.linalg.norm(a) * np.linalg.norm(b)
    cosine = min(float(a @ b / lengths), 1.0) if lengths else 0.0
    # An index that is off by one is wrong, however large it is.
    share = error / float(np.abs(a).max() or error) if expected.dtype.kind == "f" else max(error, 1)
    return Agreement(round(cosine, 8), float(f"{error:.3g}"), float(f"{share:.3g}"))
