"""Quantizing an ONNX graph, by any of its schemes."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from cookbook.backends.agreement import cosine_loss
from cookbook.backends.config import Quantization
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.onnxruntime.dynamic_int8 import dynamic_int8
from cookbook.backends.onnxruntime.graphs import (
    attributes_of,
    cut_points,
    save_graph,
    subgraph,
    with_nodes,
    with_outputs,
)
from cookbook.backends.onnxruntime.int4 import int4_weights
from cookbook.backends.onnxruntime.runner import OnnxRunner
from cookbook.backends.onnxruntime.static_int8 import static_int8, static_tensors
from cookbook.backends.quantizer import Quantizer, QuantLayer, int8_layers, is_scale
from cookbook.core.processes import parallel_map


class OnnxQuantizer(Quantizer):
    def __init__(self, graph: Graph) -> None:
        self._graph, self._stored = graph, onnx.load(graph.path)

    @cached_property
    def model(self) -> onnx.ModelProto:
        return without_gemms(self._stored)

    @cached_property
    def layers(self) -> dict[str, QuantLayer]:  # type: ignore[override]
        return _sized_layers(self.model, convolutions=True)

    def layers_under(self, scheme: Quantization) -> dict[str, QuantLayer]:
        return self.layers if scheme.convolutions else _sized_layers(self._stored, False)

    def quick_scan(
        self, scheme: Quantization, layers: Collection[str], samples: Sequence[Arrays]
    ) -> Iterator[tuple[str, float]] | None:
        graph = self._graph
        if len(graph.inputs) + len(graph.outputs) > 2 or graph.settings.dynamic or scheme.ranges:
            return None
        tensors = [next(iter(sample.values())) for sample in samples]
        model = self.model if scheme.convolutions else self._stored
        return scan_layers(model, tensors, scheme, layers)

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
        return _runner(with_outputs(self.model, names)), names


def apply_plan(graph: onnx.ModelProto, plan: Quantization) -> onnx.ModelProto:
    """Quantize every layer but the plan's float ones."""
    graph = without_gemms(graph) if plan.convolutions else graph
    layers = find_layers(graph, convolutions=plan.convolutions)
    return quantize_layers(graph, int8_layers(layers, plan), plan)


def quantize_layers(
    graph: onnx.ModelProto, layers: Collection[str], scheme: Quantization
) -> onnx.ModelProto:
    """Return a new graph with only these layers quantized. A table has 8 bits in any scheme."""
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


def find_layers(
    graph: onnx.ModelProto, *, convolutions: bool | None = False
) -> dict[str, onnx.NodeProto]:
    """Return the linear layers and token tables, by module name, in the order that they run."""
    constants = {tensor.name: tensor for tensor in graph.graph.initializer}

    def rank(name: str) -> int:
        tensor = constants.get(name)
        return len(tensor.dims) if tensor and tensor.data_type == tensor.FLOAT else 0

    def is_layer(node: onnx.NodeProto) -> bool:
        if node.op_type == "MatMul":
            return rank(node.input[1]) == 2 and node.input[0] not in constants
        if node.op_type == "Gather" and not any(attribute.i for attribute in node.attribute):
            return rank(node.input[0]) == 2 and node.input[1] not in constants
        if node.op_type == "Conv" and convolutions and not is_scale(node.name):
            return node.input[0] not in constants and all(map(rank, node.input[1:]))
        return False

    layers: dict[str, onnx.NodeProto] = {}
    for node in filter(is_layer, graph.graph.node):
        module = node.name.rpartition(":")[0]
        layers[module if module and module not in layers else node.name] = node
    return layers


def _sized_layers(graph: onnx.ModelProto, convolutions: bool) -> dict[str, QuantLayer]:
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.graph.initializer}
    return {
        name: QuantLayer(sum(sizes.get(t, 0) for t in node.input[:2]), node.op_type == "Conv")
        for name, node in find_layers(graph, convolutions=convolutions).items()
    }


def without_gemms(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Replace each Gemm by a MatMul and an Add, so that there is one kind of linear layer."""
    constants = {tensor.name: tensor for tensor in graph.graph.initializer}
    nodes = []
    for node in graph.graph.node:
        given = attributes_of(node) if node.op_type == "Gemm" else {}
        is_plain = not given.get("transA") and given.get("alpha", 1) == given.get("beta", 1) == 1
        if node.op_type != "Gemm" or node.input[1] not in constants or not is_plain:
            nodes.append(node)
            continue
        source, weights, *bias = filter(None, node.input)
        if given.get("transB"):
            turned, weights = numpy_helper.to_array(constants[weights]).T, f"{weights}/turned"
            constants[weights] = numpy_helper.from_array(turned, weights)
        product = f"{node.name}/product" if bias else node.output[0]
        nodes.append(helper.make_node("MatMul", [source, weights], [product], node.name))
        if bias:
            name = f"{node.name}/bias"
            nodes.append(helper.make_node("Add", [product, *bias], node.output, name))
    return with_nodes(graph, nodes, list(constants.values()))


def scan_layers(
    graph: onnx.ModelProto,
    samples: Sequence[NDArray[Any]],
    scheme: Quantization,
    only: Collection[str] | None = None,
) -> Iterator[tuple[str, float]]:
    """Yield each layer with the loss at the output when it alone is int8.

    This runs the real int8 kernels. The graph is cut into pieces, so that each measurement
    rebuilds one piece and starts from that piece's stored input.
    """
    found = find_layers(graph, convolutions=scheme.convolutions)
    names = {node.name: name for name, node in found.items() if only is None or name in only}
    pieces = [subgraph(graph, start, end) for start, end in pairwise(cut_points(graph, names))]
    runners = [_runner(piece) for piece in pieces]
    inputs: list[Arrays] = [{"": sample} for sample in samples]
    reference = _run_chain(runners, inputs)
    for at, piece in enumerate(pieces):
        for name, node in find_layers(piece, convolutions=scheme.convolutions).items():
            if node.name in names:
                changed = _runner(quantize_layers(piece, {name}, scheme))
                outputs = _run_chain([changed, *runners[at + 1 :]], inputs)
                yield names[node.name], cosine_loss(outputs, reference)
        inputs = _run_chain([runners[at]], inputs)


def _runner(graph: onnx.ModelProto) -> OnnxRunner:
    return OnnxRunner(graph.SerializeToString(), threads=1)


def _run_chain(runners: Sequence[OnnxRunner], samples: Sequence[Arrays]) -> list[Arrays]:
    def through(arrays: Arrays) -> Arrays:
        for runner in runners:
            arrays = runner.run(dict(zip(runner.inputs, arrays.values(), strict=True)))
        return arrays

    return list(parallel_map(through, samples))


QUANTIZER = OnnxQuantizer
