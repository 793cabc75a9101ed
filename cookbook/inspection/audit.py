"""What makes a graph slow, or hard for a runtime or an NPU to take."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from cookbook.inspection.layers import Layer, Timing, profile, trace
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays

COSTLIEST = 20
_MEANS = {"ReduceMean", "Reduction", "MEAN"}
# The mean, the centring, perhaps a square and changes of layout, and then the second mean.
_NORM_STEPS = 3
_PASSING = {"Split", "Raster", "RESHAPE", "Reshape"}


@dataclass(frozen=True)
class Audit:
    operators: dict[str, int]
    timings: list[Timing] | None  # the costliest first; None where the runtime gives none
    largest: list[tuple[str, str, int]]  # by the number of values written
    dynamic_shapes: dict[str, list[int | None]]
    above_four_dimensions: dict[str, list[int]]
    decomposed: dict[str, list[str]]

    def as_json(self) -> dict[str, Any]:
        total = sum(timing.ms for timing in self.timings or ())
        if self.timings:
            costliest = [
                {"name": name, "operator": kind, "ms": round(ms, 4), "share": round(ms / total, 4)}
                for name, kind, ms in self.timings[:COSTLIEST]
            ]
        else:
            costliest = [
                {"name": name, "operator": kind, "ms": None, "values": size}
                for name, kind, size in self.largest
            ]
        return {
            "costliest": costliest,
            "total_ms": round(total, 3) or None,
            "operators": self.operators,
            "dynamic_shapes": self.dynamic_shapes,
            "above_four_dimensions": self.above_four_dimensions,
            "decomposed": self.decomposed,
        }


def audit_graph(graph: Graph, arrays: Arrays, threads: int) -> Audit:
    layers, timings = trace(graph, arrays), profile(graph, arrays, threads)
    specs = graph.open(threads).inputs
    shapes = {name: array.shape for name, array in arrays.items()}
    shapes |= {layer.name: layer.values.shape for layer in layers}
    if graph.settings.runtime == "ncnn":  # its batch axis is no dimension of a blob
        shapes = {name: shape[1:] for name, shape in shapes.items()}
    largest = sorted(layers, key=lambda layer: -layer.values.size)[:COSTLIEST]
    return Audit(
        operators=dict(Counter(layer.operator for layer in layers).most_common()),
        timings=timings and sorted(timings, key=lambda timing: -timing.ms),
        largest=[(layer.name, layer.operator, layer.values.size) for layer in largest],
        dynamic_shapes={n: list(spec.shape) for n, spec in specs.items() if None in spec.shape},
        above_four_dimensions={n: list(shape) for n, shape in shapes.items() if len(shape) > 4},
        decomposed={
            "layernorm": [layer.name for layer in layers if _is_variance(layer, layers)],
            "gelu": [layer.name for layer in layers if _is_gelu_curve(layer, layers)],
        },
    )


def _is_variance(layer: Layer, layers: list[Layer]) -> bool:
    """A mean, of squares, that follows closely on another mean of as many values."""
    if layer.operator not in _MEANS or not layer.sources:
        return False
    if (layers[layer.sources[0]].values < 0).any():
        return False
    earlier = _ancestors(layer, layers, _NORM_STEPS)
    return any(a.operator in _MEANS and a.values.size == layer.values.size for a in earlier)


def _is_gelu_curve(layer: Layer, layers: list[Layer]) -> bool:
    """The error function, or a tanh of a sum with a cube."""
    if layer.operator.lower() == "erf":
        return True
    if layer.operator.lower() != "tanh":
        return False
    kinds = [earlier.operator.lower() for earlier in _ancestors(layer, layers, 4)]
    return "add" in kinds and ("pow" in kinds or kinds.count("mul") >= 3)


def _ancestors(layer: Layer, layers: list[Layer], steps: int) -> list[Layer]:
    found = []
    for source in (layers[at] for at in layer.sources if steps):
        found += [source, *_ancestors(source, layers, steps - (source.operator not in _PASSING))]
    return found
