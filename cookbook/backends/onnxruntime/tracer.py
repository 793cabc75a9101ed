"""Layers and their times in ONNX Runtime."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import onnx

from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import PROFILED_RUNS, Step, Timing
from cookbook.backends.onnxruntime.runner import OnnxRunner


def steps(graph: Graph, arrays: Arrays) -> Iterator[Step]:
    """Trace each node. Making every tensor an output keeps the runtime from fusing it away."""
    model = onnx.load(graph.path)
    live, nodes = set(arrays), []
    for node in model.graph.node:
        if live.intersection(node.input) and "Sequence" not in node.op_type:
            nodes.append(node)
        if live.intersection(node.input):
            live.update(node.output)
    wanted = [name for node in nodes for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    values = OnnxRunner(model.SerializeToString(), threads=1).run(arrays)
    for node in nodes:
        writes = [(name, values[name]) for name in node.output if name]
        yield Step(node.name or node.output[0], node.op_type, list(node.input), writes)


def timings(graph: Graph, arrays: Arrays, threads: int) -> list[Timing]:
    """Time each operator of the graph as it runs, after the runtime's own fusions."""
    with tempfile.TemporaryDirectory() as folder:
        runner = OnnxRunner(graph.path, threads=threads, profile=Path(folder, "profile"))
        for _ in range(PROFILED_RUNS):
            runner.run(arrays)
        events = json.loads(Path(runner.session.end_profiling()).read_bytes())
    times = defaultdict(list)
    for event in events:
        if event["name"].endswith("_kernel_time"):
            name = event["name"].removesuffix("_kernel_time")
            times[name, event["args"]["op_name"]].append(event["dur"] / 1e3)
    return [Timing(*key, median(ms)) for key, ms in times.items()]
