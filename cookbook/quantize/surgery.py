"""Cutting ONNX graphs into pieces, and putting nodes together as graphs."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


def with_nodes(
    graph: onnx.ModelProto,
    nodes: list[onnx.NodeProto],
    constants: list[onnx.TensorProto],
    ends: tuple[onnx.ValueInfoProto, onnx.ValueInfoProto] | None = None,
) -> onnx.ModelProto:
    """A graph like this one, of other nodes, with only the constants that they use."""
    source = graph.graph
    inputs, outputs = ([ends[0]], [ends[1]]) if ends else (source.input, source.output)
    used = {name for node in nodes for name in node.input}
    inner = {name for node in nodes for name in node.output} - {end.name for end in outputs}
    body = helper.make_graph(
        nodes,
        source.name,
        inputs,
        outputs,
        initializer=[tensor for tensor in constants if tensor.name in used],
        value_info=[value for value in source.value_info if value.name in inner],
    )
    return helper.make_model(body, opset_imports=graph.opset_import, ir_version=graph.ir_version)


def subgraph(graph: onnx.ModelProto, start: str, end: str) -> onnx.ModelProto:
    """The part of a graph that computes the tensor `end` from the tensor `start`."""
    source = graph.graph
    needed, nodes = {end}, []
    for node in reversed(source.node):
        if needed.intersection(node.output) - {start}:
            nodes.append(node)
            needed.update(node.input)
    values = {value.name: value for value in (*source.value_info, *source.input, *source.output)}
    return with_nodes(graph, nodes[::-1], list(source.initializer), (values[start], values[end]))


def cut_points(graph: onnx.ModelProto, marked: Collection[str]) -> list[str]:
    """Tensors through which everything flows, from the graph's input to its output.

    Between any two there is at least one of the `marked` nodes. In a transformer they are the
    residual stream after each attention block and each MLP.
    """
    source = graph.graph
    (first,), (last,) = source.input, source.output
    last_use = {name: at for at, node in enumerate(source.node) for name in node.input}
    typed = {value.name for value in source.value_info}
    cuts, live, passed_one = [first.name], {first.name}, False
    for at, node in enumerate(source.node):
        if not live.intersection(node.input):
            continue  # works on constants only
        live = {name for name in (*live, *node.output) if last_use.get(name, -1) > at}
        passed_one |= node.name in marked
        if passed_one and len(live) == 1 and live <= typed:
            cuts += live
            passed_one = False
    # What follows the last marked node joins its piece.
    return [*(cuts if passed_one or len(cuts) == 1 else cuts[:-1]), last.name]


class GraphWriter:
    """Collects the nodes and constants of a rewritten graph."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._graph = graph
        self._constants = {tensor.name: tensor for tensor in graph.graph.initializer}

    def values(self, name: str) -> NDArray[Any]:
        return numpy_helper.to_array(self._constants[name])

    def op(self, kind: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [output], output, **attributes))
        return output

    def constant(self, name: str, values: Any) -> str:
        self._constants[name] = numpy_helper.from_array(np.asarray(values), name)
        return name

    def finished(self) -> onnx.ModelProto:
        return with_nodes(self._graph, self.nodes, list(self._constants.values()))
