"""Reading, cutting, assembling and saving ONNX graphs."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data

from cookbook.core.errors import InputError

# Shapes and axes must stay in the graph, where shape inference can read them.
LIMIT_GB = 2  # protobuf's, and the rewrites hold a whole graph in one message
_INLINE_BYTES = 1024
_ALIGNMENT = 64


def with_nodes(
    graph: onnx.ModelProto,
    nodes: list[onnx.NodeProto],
    constants: list[onnx.TensorProto],
    ends: tuple[onnx.ValueInfoProto, onnx.ValueInfoProto] | None = None,
) -> onnx.ModelProto:
    """Copy a graph with other nodes, keeping only the constants that they use."""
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


def with_outputs(graph: onnx.ModelProto, tensors: Iterable[str]) -> onnx.ModelProto:
    """Copy a graph, with these inner tensors as further outputs."""
    opened = onnx.ModelProto()
    opened.CopyFrom(graph)
    ends = {end.name for end in (*opened.graph.input, *opened.graph.output)}
    opened.graph.output.extend(onnx.ValueInfoProto(name=n) for n in tensors if n not in ends)
    return opened


def subgraph(graph: onnx.ModelProto, start: str, end: str) -> onnx.ModelProto:
    """Return the part of a graph that computes the tensor `end` from the tensor `start`."""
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

    def holds(self, name: str, choices: Collection[list[int]]) -> bool:
        """Return whether a tensor is a constant with one of these lists of values, in any order."""
        return name in self._constants and sorted(self.values(name).ravel().tolist()) in choices

    def op(self, kind: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [output], output, **attributes))
        return output

    def constant(self, name: str, values: Any) -> str:
        self._constants[name] = numpy_helper.from_array(np.asarray(values), name)
        return name

    def finished(self) -> onnx.ModelProto:
        return with_nodes(self._graph, self.nodes, list(self._constants.values()))


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def opset_of(model: onnx.ModelProto) -> int:
    return int(next(entry.version for entry in model.opset_import if entry.domain == ""))


def has_subgraphs(graph: onnx.GraphProto) -> bool:
    """Return whether a node holds a graph, which may read any outer tensor by name."""
    return any(attribute.HasField("g") for node in graph.node for attribute in node.attribute)


def in_float16(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Halve the weights. A CPU without float16 kernels computes in float32 all the same."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    halved: onnx.ModelProto = convert_float_to_float16(graph, keep_io_types=True)
    return halved


def too_large_for_onnx(origin: object) -> InputError:
    return InputError(
        f"{origin} is over {LIMIT_GB} GB, the limit for a graph that passes through ONNX.",
        "Split it into parts, and export each.",
    )


def save_graph(graph: onnx.ModelProto, path: Path) -> None:
    """Write the weights beside the graph, aligned, so that a runtime can map them."""
    weights = path.with_name(f"{path.name}.data")
    bare = onnx.ModelProto()
    bare.CopyFrom(graph)
    with weights.open("wb") as stream:
        for tensor in bare.graph.initializer:
            data = tensor.raw_data
            if len(data) >= _INLINE_BYTES:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                set_external_data(tensor, weights.name, stream.tell(), len(data))
                stream.write(data)
                tensor.ClearField("raw_data")
    path.write_bytes(bare.SerializeToString())


def name_tensors(graph: onnx.GraphProto) -> None:
    """Name tensors after their nodes, for converters that name a layer by its output."""
    kept = {end.name for end in graph.output}
    if has_subgraphs(graph):
        return
    names = {node.output[0]: node.name for node in graph.node if node.output[0] not in kept}
    for node in graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(tensor, tensor) for tensor in tensors]
    for value in graph.value_info:
        value.name = names.get(value.name, value.name)
