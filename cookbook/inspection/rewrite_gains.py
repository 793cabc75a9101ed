"""What each rewrite of an ONNX graph buys on this machine, even when that is nothing."""

from statistics import median
from typing import Any, get_args

import onnx

from cookbook.core.tower import Rewrite
from cookbook.inspection.rewrites import apply_rewrites
from cookbook.measure.agreement import measure_agreement
from cookbook.measure.timing import time_in_turns
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.onnx_runtime import OnnxRunner
from cookbook.runtimes.runner import Arrays

_ROUNDS = 7


def measure_rewrites(
    graph: Graph, samples: list[Arrays], threads: int
) -> dict[str, dict[str, Any]]:
    original, rows = OnnxRunner(graph.path, threads=threads), {}
    expected = [original.run(sample) for sample in samples]
    for name in get_args(Rewrite):
        model = onnx.load(graph.path)
        nodes = len(model.graph.node)
        model, counts = apply_rewrites(model, [name])
        row: dict[str, Any] = {"places": counts[name]}
        if counts[name]:
            runner = OnnxRunner(model.SerializeToString(), threads=threads)
            times = time_in_turns({"old": original.run, "new": runner.run}, samples, _ROUNDS)
            ratios = [old / new for old, new in zip(times["old"], times["new"], strict=True)]
            row |= {
                "nodes": [nodes, len(model.graph.node)],
                "speedup": round(median(ratios), 2),
                "speedup_range": [round(min(ratios), 2), round(max(ratios), 2)],
                **measure_agreement(expected, [runner.run(sample) for sample in samples]).as_json(),
            }
        rows[name] = row
    return rows
