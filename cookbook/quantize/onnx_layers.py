"""The layers of an ONNX graph that have weights to round."""

import math

import onnx
from onnx import helper, numpy_helper

from cookbook.inspection.onnx_nodes import attributes_of
from cookbook.quantize.surgery import with_nodes


def find_layers(
    graph: onnx.ModelProto, *, convolutions: bool | None = False
) -> dict[str, onnx.NodeProto]:
    """The linear layers and token tables, by module name, in the order that they run."""
    constants = {tensor.name: tensor for tensor in graph.graph.initializer}

    def rank(name: str) -> int:
        tensor = constants.get(name)
        return len(tensor.dims) if tensor and tensor.data_type == tensor.FLOAT else 0

    def is_layer(node: onnx.NodeProto) -> bool:
        if node.op_type == "MatMul":
            return rank(node.input[1]) == 2 and node.input[0] not in constants
        if node.op_type == "Gather" and not any(attribute.i for attribute in node.attribute):
            return rank(node.input[0]) == 2 and node.input[1] not in constants
        if node.op_type == "Conv" and convolutions:
            return node.input[0] not in constants and all(map(rank, node.input[1:]))
        return False

    layers: dict[str, onnx.NodeProto] = {}
    for node in filter(is_layer, graph.graph.node):
        module = node.name.rpartition(":")[0]
        layers[module if module and module not in layers else node.name] = node
    return layers


def layer_sizes(graph: onnx.ModelProto, *, convolutions: bool | None = False) -> dict[str, int]:
    """The number of weights in each layer."""
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.graph.initializer}
    return {
        name: sum(sizes.get(source, 0) for source in node.input[:2])
        for name, node in find_layers(graph, convolutions=convolutions).items()
    }


def without_gemms(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Each Gemm as a MatMul and an Add, so that there is one kind of linear layer."""
    constants = {tensor.name: tensor for tensor in graph.graph.initializer}
    nodes = []
    for node in graph.graph.node:
        if node.op_type != "Gemm" or node.input[1] not in constants:
            nodes.append(node)
            continue
        given = attributes_of(node)
        if given.get("transA") or given.get("alpha", 1) != 1 or given.get("beta", 1) != 1:
            nodes.append(node)
            continue
        source, weights, *bias = filter(None, node.input)
        if given.get("transB"):
            turned, weights = numpy_helper.to_array(constants[weights]).T, f"{weights}/turned"
            constants[weights] = numpy_helper.from_array(turned, weights)
        product = f"{node.name}/product" if bias else node.output[0]
        nodes.append(helper.make_node("MatMul", [source, weights], [product], node.name))
        if bias:
            nodes.append(
                helper.make_node("Add", [product, *bias], node.output, f"{node.name}/bias")
            )
    return with_nodes(graph, nodes, list(constants.values()))
