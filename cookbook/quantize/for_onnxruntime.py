"""Quantizing an ONNX graph, by any of its schemes."""

from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from cookbook.core.tower import Quantization
from cookbook.export.graph_file import save_graph
from cookbook.quantize.int4 import int4_weights
from cookbook.quantize.int8 import dynamic_int8
from cookbook.quantize.onnx_layers import find_layers, layer_sizes, without_gemms
from cookbook.quantize.qdq import static_int8, static_tensors
from cookbook.quantize.quantizer import Layer, int8_layers
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.onnx_runtime import OnnxRunner
from cookbook.runtimes.runner import Arrays


class OnnxQuantizer:
    def __init__(self, graph: Graph) -> None:
        self._stored = onnx.load(graph.path)

    @cached_property
    def model(self) -> onnx.ModelProto:
        return without_gemms(self._stored)

    @cached_property
    def layers(self) -> dict[str, Layer]:
        nodes = find_layers(self.model, convolutions=True)
        sizes = layer_sizes(self.model, convolutions=True)
        return {name: Layer(sizes[name], node.op_type == "Conv") for name, node in nodes.items()}

    def observe(self, sample: Arrays) -> Iterator[tuple[str, NDArray[Any]]]:
        runner, names = self._observer
        values = {**sample, **runner.run(sample)}
        return ((name, values[tensor]) for tensor, name in names.items())

    def write(self, plan: Quantization, path: Path) -> None:
        save_graph(apply_plan(self._stored, plan), path)

    @cached_property
    def _observer(self) -> tuple[OnnxRunner, dict[str, str]]:
        nodes = find_layers(self.model, convolutions=True).values()
        names = static_tensors(self.model, {n.name for n in nodes if n.op_type != "Gather"})
        opened = onnx.ModelProto()
        opened.CopyFrom(self.model)
        ends = {end.name for end in (*opened.graph.input, *opened.graph.output)}
        opened.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in ends)
        return OnnxRunner(opened.SerializeToString(), threads=1), names


def apply_plan(graph: onnx.ModelProto, plan: Quantization) -> onnx.ModelProto:
    """Quantize every layer but the plan's float ones."""
    graph = without_gemms(graph) if plan.convolutions else graph
    layers = find_layers(graph, convolutions=plan.convolutions)
    return quantize_layers(graph, int8_layers(layers, plan), plan)


def quantize_layers(
    graph: onnx.ModelProto, layers: Collection[str], scheme: Quantization
) -> onnx.ModelProto:
    """A new graph in which just these layers are integers. A table has 8 bits in any scheme."""
    found = find_layers(graph, convolutions=scheme.convolutions)
    chosen = {node.name: node.op_type for name, node in found.items() if name in layers}
    if scheme.activations.startswith("per_"):
        return dynamic_int8(graph, chosen, scheme)
    tables = {name for name, kind in chosen.items() if kind == "Gather"}
    if scheme.activations == "static":
        graph = static_int8(graph, set(chosen) - tables, scheme)
    else:
        graph = int4_weights(graph, set(chosen) - tables)
    return dynamic_int8(graph, tables, scheme) if tables else graph
