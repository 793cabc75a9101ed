"""Tracing a graph's layers, and finding the first at which two graphs diverge.

Converters rename, fuse and transpose layers, so they are paired by their values, not their names.
A layer without a partner may only be one that the other graph fused away. It has drifted if
nothing that depends on it has a partner either.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.agreement import LIMITS
from cookbook.backends.graph import Arrays, Graph
from cookbook.core.errors import InputError
from cookbook.core.processes import CrashError, isolated, usable_cores

PROFILED_RUNS = 10
_RIVALS = 8  # a drifted layer's partner is among the reference's first unpaired ones


@dataclass(frozen=True)
class Layer:
    name: str
    operator: str
    sources: tuple[int, ...]  # the places in the list of the layers that it read
    values: NDArray[Any]


class Step(NamedTuple):
    """A layer as a runtime's tracer reports it, with its tensors under any keys."""

    name: str
    operator: str
    reads: Sequence[object]
    writes: Sequence[tuple[object, NDArray[Any]]]


class Timing(NamedTuple):
    name: str
    operator: str
    ms: float


def slowest_operator(graph: Graph, arrays: Arrays) -> str:
    """Say which operator takes the most time, or nothing if the runtime gives no times."""
    if not graph.runtime.has("tracer"):
        return ""
    totals: dict[str, float] = defaultdict(float)
    for timing in graph.runtime.module("tracer", "Profiling").timings(graph, arrays, 1) or ():
        totals[" ".join(timing.operator.split())] += timing.ms
    if not (whole := sum(totals.values())):
        return ""
    worst = max(totals, key=totals.__getitem__)
    return f"{totals[worst] / whole:.0%} of its time is in {worst}"


def trace(graph: Graph, arrays: Arrays) -> list[Layer]:
    """Run the graph, and return its layers with their values, in the order that they ran."""
    layers: list[Layer] = []
    producers: dict[object, int] = {}
    for step in _tracer(graph).steps(graph, arrays):
        sources = tuple(producers[key] for key in step.reads if key in producers)
        for key, values in step.writes:
            producers[key] = len(layers)
            layers.append(Layer(step.name, step.operator, sources, values))
    return layers


def profile(graph: Graph, arrays: Arrays, threads: int) -> list[Timing] | None:
    """Return each operator's median time, or None where the runtime does not tell."""
    timings: list[Timing] | None = _tracer(graph).timings(graph, arrays, threads)
    return timings


def _tracer(graph: Graph) -> ModuleType:
    return graph.runtime.module("tracer", f"Tracing layers on {graph.settings.runtime}")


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
        after = f", after {self.after}" if self.after else ""
        return f"{self.name} ({self.operator}) {how}{by}{after}"


def first_drifting(reference: list[Layer], layers: list[Layer], limit: float) -> Drifting | None:
    """Return the first layer whose relative L2 error to the reference is over `limit`."""
    by_size = defaultdict(list)
    for at, layer in enumerate(reference):
        if _is_measurable(layer):
            by_size[layer.values.size].append(at)
    lengths = [_length(layer.values) if _is_measurable(layer) else 0 for layer in reference]
    paired, theirs_paired = set(), set()
    for at, layer in enumerate(layers):
        length = _length(layer.values) if _is_measurable(layer) else np.nan
        for other in by_size[layer.values.size]:
            near = abs(length - lengths[other]) <= limit * lengths[other]
            if near and _error(reference[other].values, layer.values) <= limit:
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
    """Describe the drift, or return None if no unpaired reference layer has this size."""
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
    floats = (at for at, layer in enumerate(layers) if layer.values.dtype.kind == "f")
    return [at for at in floats if at not in cleared]


def _is_measurable(layer: Layer) -> bool:
    """Rule out a constant tensor, such as a dead layer's zeros, which would pair with any other."""
    values = layer.values
    if values.dtype.kind != "f" or not values.size or not np.isfinite(values).all():
        return False
    return bool(values.max() != values.min() or (values.size == 1 and values.any()))


def _length(values: NDArray[Any]) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).sum()))


def _error(reference: NDArray[Any], values: NDArray[Any]) -> float:
    """Return the least relative error over all possible layouts, such as NCHW and NHWC."""
    reference, values = reference.squeeze(), values.squeeze()
    layouts = [values.reshape(reference.shape)]
    if 1 < values.ndim <= 5:
        turned = (values.transpose(order) for order in permutations(range(values.ndim)))
        layouts += [layout for layout in turned if layout.shape == reference.shape]
    return min(_length(layout - reference) for layout in layouts) / (_length(reference) or 1)


def run_graph(graph: Graph, samples: list[Arrays]) -> list[Arrays]:
    runner = graph.open(usable_cores())
    return [runner.run(sample) for sample in samples]


def locate_drift(reference: Graph, graph: Graph, theirs: Arrays, ours: Arrays) -> Drifting | None:
    tolerance = max(LIMITS[side.settings.precision].layer_error for side in (reference, graph))
    return first_drifting(trace(reference, theirs), trace(graph, ours), tolerance)


def locate_crash(graph: Graph, arrays: Arrays) -> str | None:
    """Name the layer that crashes, if the runtime's tracer has `print_each_layer`."""
    try:
        isolated(_tracer(graph).print_each_layer, graph, arrays)
    except CrashError as crash:
        return next(reversed(re.findall("^running (.+)", crash.printed.text, re.M)), None)
    except (AttributeError, InputError):
        pass
    return None
