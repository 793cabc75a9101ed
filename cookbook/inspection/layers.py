"""A graph's layers with the values that they gave, in the order that they ran."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cookbook.core.errors import InputError, needs_extra
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays

PROFILED_RUNS = 10


@dataclass(frozen=True)
class Layer:
    name: str
    operator: str
    sources: tuple[int, ...]  # the places in the list of the layers that it read
    values: NDArray[Any]


class Step(NamedTuple):
    """A layer as a runtime tells of it, with its tensors under any keys."""

    name: str
    operator: str
    reads: Sequence[object]
    writes: Sequence[tuple[object, NDArray[Any]]]


class Timing(NamedTuple):
    name: str
    operator: str
    ms: float


def linked(steps: Iterable[Step]) -> list[Layer]:
    layers: list[Layer] = []
    makers: dict[object, int] = {}
    for step in steps:
        sources = tuple(makers[key] for key in step.reads if key in makers)
        for key, values in step.writes:
            makers[key] = len(layers)
            layers.append(Layer(step.name, step.operator, sources, values))
    return layers


def trace(graph: Graph, arrays: Arrays) -> list[Layer]:
    return linked(_probe_module(graph).steps(graph, arrays))


def profile(graph: Graph, arrays: Arrays, threads: int) -> list[Timing] | None:
    """Each operator's median time, or None where the runtime does not tell."""
    timings: list[Timing] | None = _probe_module(graph).timings(graph, arrays, threads)
    return timings


def _probe_module(graph: Graph) -> Any:
    from importlib import import_module

    runtime = graph.settings.runtime
    if runtime == "tflite-micro":
        raise InputError("TFLite Micro does not show its layers. Use the model's tflite bundle.")
    with needs_extra("host" if runtime == "onnxruntime" else runtime, "Looking at layers"):
        return import_module(f"cookbook.inspection.in_{runtime}")
