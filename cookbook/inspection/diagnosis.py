"""Running graphs to see where they go wrong. These are made to be called in isolation."""

import re

from cookbook.core.isolation import CrashError, isolated
from cookbook.core.parallel import usable_cores
from cookbook.inspection.drifting import Drifting, first_drifting
from cookbook.inspection.layers import trace
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays

# Of a layer's length. Rounding alone stays well below these, also deep in a network.
_LAYER_TOLERANCES = {"float32": 1e-4, "float16": 0.02, "bfloat16": 0.05, "int8": 0.05}


def run_graph(graph: Graph, samples: list[Arrays]) -> list[Arrays]:
    runner = graph.open(usable_cores())
    return [runner.run(sample) for sample in samples]


def locate_drift(reference: Graph, graph: Graph, theirs: Arrays, ours: Arrays) -> Drifting | None:
    tolerance = max(_LAYER_TOLERANCES[side.settings.precision] for side in (reference, graph))
    return first_drifting(trace(reference, theirs), trace(graph, ours), tolerance)


def locate_crash(graph: Graph, arrays: Arrays) -> str | None:
    """Only ncnn can be stopped between any two layers."""
    if graph.settings.runtime == "ncnn":
        try:
            isolated(_step_aloud, graph, arrays)
        except CrashError as crash:
            return next(reversed(re.findall("^running (.+)", crash.printed.text, re.M)), None)
    return None


def _step_aloud(graph: Graph, arrays: Arrays) -> None:
    from cookbook.inspection.in_ncnn import steps

    for _ in steps(graph, arrays, aloud=True):
        pass
