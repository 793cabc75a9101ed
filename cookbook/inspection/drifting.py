"""Finding the first layer at which two graphs part ways.

Converters rename, fuse and transpose layers, so they are paired by their values, not their names.
A layer without a partner may only be one that the other graph fused away. It has drifted if
nothing that depends on it has a partner either.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.inspection.layers import Layer

_RIVALS = 8  # a drifted layer's partner is among the reference's first unpaired ones


@dataclass(frozen=True)
class Drifting:
    name: str
    operator: str
    after: str | None  # the layer that it read, whose values were still right
    partner: str | None = None  # the same layer in the reference, where one can be told
    error: float | None = None  # to that partner, as a share of its length
    is_finite: bool = True

    def __str__(self) -> str:
        how = "turns NaN or infinite" if not self.is_finite else "is the first to drift"
        by = f", by {self.error:.2g} from {self.partner}" if self.error else ""
        return f"{self.name} ({self.operator}) {how}{by}" + (
            f", after {self.after}" if self.after else ""
        )


def first_drifting(
    reference: list[Layer], layers: list[Layer], tolerance: float
) -> Drifting | None:
    """`tolerance` is on the length of a difference, as a share of the reference's length."""
    by_size = defaultdict(list)
    for at, layer in enumerate(reference):
        if _is_measurable(layer):
            by_size[layer.values.size].append(at)
    lengths = [_length(layer.values) if _is_measurable(layer) else 0 for layer in reference]
    paired, theirs_paired = set(), set()
    for at, layer in enumerate(layers):
        length = _length(layer.values) if _is_measurable(layer) else np.nan
        for other in by_size[layer.values.size]:
            near = abs(length - lengths[other]) <= tolerance * lengths[other]
            if near and _error(reference[other].values, layer.values) <= tolerance:
                paired.add(at)
                theirs_paired.add(other)

    rivals = [reference[at] for at in _unpaired_to_the_end(reference, theirs_paired)]
    for at in _unpaired_to_the_end(layers, paired):
        if found := _blame(layers[at], layers, rivals):
            return found
    # A layer that does nothing pairs with the one before it, so only the reference shows the gap.
    lacking = (_drifting(rival, reference) for rival in rivals if _is_measurable(rival))
    return next(lacking, None)


def _drifting(layer: Layer, layers: list[Layer]) -> Drifting:
    after = layers[layer.sources[0]].name if layer.sources else None
    return Drifting(layer.name, layer.operator, after)


def _blame(layer: Layer, layers: list[Layer], rivals: list[Layer]) -> Drifting | None:
    """None for a layer that has nothing of its size among the reference's unpaired ones."""
    found = _drifting(layer, layers)
    if np.isnan(layer.values).any() or np.isposinf(layer.values).any():
        return replace(found, is_finite=False)
    alike = [r for r in rivals if r.values.size == layer.values.size and _is_measurable(r)]
    if not alike or not np.isfinite(layer.values).all():
        return None
    error, partner = min((_error(r.values, layer.values), r.name) for r in alike[:_RIVALS])
    return replace(found, partner=partner, error=float(f"{error:.3g}")) if error < 1 else found


def _unpaired_to_the_end(layers: list[Layer], paired: set[int]) -> list[int]:
    cleared = set(paired)
    for at in reversed(range(len(layers))):
        if at in cleared:
            cleared.update(layers[at].sources)
    return [
        at
        for at, layer in enumerate(layers)
        if at not in cleared and layer.values.dtype.kind == "f"
    ]


def _is_measurable(layer: Layer) -> bool:
    """A tensor of one repeated value, such as a dead layer's zeros, would pair with any other."""
    values = layer.values
    if values.dtype.kind != "f" or not values.size or not np.isfinite(values).all():
        return False
    return bool(values.max() != values.min() or (values.size == 1 and values.any()))


def _length(values: NDArray[Any]) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).sum()))


def _error(reference: NDArray[Any], values: NDArray[Any]) -> float:
    """The least over the layouts that the values could have: NCHW and NHWC, for one."""
    reference, values = reference.squeeze(), values.squeeze()
    layouts = [values.reshape(reference.shape)]
    if 1 < values.ndim <= 5:
        turned = (values.transpose(order) for order in permutations(range(values.ndim)))
        layouts += [layout for layout in turned if layout.shape == reference.shape]
    return min(_length(layout - reference) for layout in layouts) / (_length(reference) or 1)
