"""Rewriting an ONNX graph's layers to dynamic int8, in standard operators only."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from cookbook.core.errors import InputError, did_you_mean
from cookbook.core.snapshot import Quantization
from cookbook.quantize.surgery import with_nodes

_TINY = np.float32(1e-12)


def find_layers(graph: onnx.ModelProto) -> dict[str, onnx.NodeProto]:
    """The linear layers and token tables, by module name, in the order that they run."""
    constants = {tensor.name: tensor for tensor in graph.graph.initializer}

    def is_matrix(name: str) -> bool:
        tensor = constants.get(name)
        return bool(tensor and len(tensor.dims) == 2 and tensor.data_type == tensor.FLOAT)

    def is_layer(node: onnx.NodeProto) -> bool:
        if node.op_type == "MatMul":
            return is_matrix(node.input[1]) and node.input[0] not in constants
        if node.op_type == "Gather" and not any(attribute.i for attribute in node.attribute):
            return is_matrix(node.input[0]) and node.input[1] not in constants
        return False

    return {node.name.rpartition(":")[0]: node for node in graph.graph.node if is_layer(node)}


def layer_sizes(graph: onnx.ModelProto) -> dict[str, int]:
    """The number of weights in each layer."""
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.graph.initializer}
    return {
        name: sum(sizes.get(source, 0) for source in node.input)
        for name, node in find_layers(graph).items()
    }


def apply_plan(graph: onnx.ModelProto, plan: Quantization) -> onnx.ModelProto:
    """Quantize every layer but the plan's float ones."""
    layers, kept = find_layers(graph), plan.float_layers or ()
    for name in kept:
        if name not in layers:
            raise InputError(
                f"The plan keeps '{name}' in float, but the tower has no such layer."
                f"{did_you_mean(name, layers)} Set float_layers to null to scan for a new plan."
            )
    return quantize_layers(graph, set(layers) - set(kept), plan)


def quantize_layers(
    graph: onnx.ModelProto, layers: Collection[str], scheme: Quantization
) -> onnx.ModelProto:
    """A new graph in which just these layers are int8."""
    chosen = {node.name for name, node in find_layers(graph).items() if name in layers}
    builder = _Builder(graph, scheme)
    for node in graph.graph.node:
        if node.name not in chosen:
            builder.nodes.append(node)
        elif node.op_type == "MatMul":
            builder.add_linear(node)
        else:
            builder.add_table(node)
    return with_nodes(graph, builder.nodes, list(builder.constants.values()))


def round_weights(
    weights: NDArray[np.float32], bits: int, axis: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Symmetric codes, with one scale for each slice along `axis`."""
    scales = np.maximum(np.abs(weights).max(axis, keepdims=True) / (2 ** (bits - 1) - 1), _TINY)
    return np.rint(weights / scales).astype(np.int8), scales


class _Builder:
    def __init__(self, graph: onnx.ModelProto, scheme: Quantization) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = {tensor.name: tensor for tensor in graph.graph.initializer}
        self._scheme = scheme
        # Query, key and value read one tensor, which is quantized once.
        self._activations: dict[str, tuple[list[str], str | None]] = {}

    def add_linear(self, node: onnx.NodeProto) -> None:
        """ONNX Runtime fuses this pattern into one int8 kernel."""
        source, name = node.input[0], node.name
        weights = numpy_helper.to_array(self.constants[node.input[1]])
        codes, scales = round_weights(weights, self._scheme.weight_bits, axis=0)
        stored: NDArray[Any] = codes
        zero: NDArray[Any] = np.zeros((), np.int8)
        if self._scheme.weight_bits == 8:
            # x86 without VNNI adds pairs of uint8 x int8 products in 16 bits, which 8-bit weights
            # overflow. Unsigned weights take a slower kernel that cannot.
            stored, zero = (codes.astype(np.int16) + 128).astype(np.uint8), np.array(128, np.uint8)
        if source not in self._activations:
            self._activations[source] = self._quantize_activation(source)
        (inputs, input_scale, input_zero), peaks = self._activations[source]

        weight_zero = self._constant(f"{name}/zero", zero)
        operands = [inputs, self._constant(f"{name}/codes", stored), input_zero, weight_zero]
        sums = self._op("MatMulInteger", operands, f"{name}/sums")
        floats = self._op("Cast", [sums], f"{name}/floats", to=onnx.TensorProto.FLOAT)
        weight_scales = self._constant(f"{name}/scales", scales[0])
        scale = self._op("Mul", [input_scale, weight_scales], f"{name}/scale")
        scaled = self._op("Mul", [floats, scale], f"{name}/scaled" if peaks else node.output[0])
        if peaks:
            self._op("Mul", [scaled, peaks], node.output[0])

    def add_table(self, node: onnx.NodeProto) -> None:
        """Rows are looked up first and scaled after, so the table never exists in float."""
        table, ids = node.input
        name = node.name
        codes, scales = round_weights(numpy_helper.to_array(self.constants[table]), 8, axis=1)
        rows = self._op("Gather", [self._constant(f"{name}/codes", codes), ids], f"{name}/rows")
        scale = self._op("Gather", [self._constant(f"{name}/scales", scales), ids], f"{name}/scale")
        floats = self._op("Cast", [rows], f"{name}/floats", to=onnx.TensorProto.FLOAT)
        self._op("Mul", [floats, scale], node.output[0])

    def _quantize_activation(self, source: str) -> tuple[list[str], str | None]:
        levelled, peaks = source, None
        if self._scheme.activations == "per_token":
            # The kernel has one scale for the tensor. Dividing each token by its own peak first,
            # and multiplying back after, keeps one loud token from taking everyone's range.
            sizes = self._op("Abs", [source], f"{source}/sizes")
            last_axis = self._constant("last_axis", np.array([-1], np.int64))
            largest = self._op("ReduceMax", [sizes, last_axis], f"{source}/largest")
            tiny = self._constant("tiny", np.array(_TINY))
            peaks = self._op("Max", [largest, tiny], f"{source}/peaks")
            levelled = self._op("Div", [source, peaks], f"{source}/levelled")
        outputs = [f"{source}/{part}" for part in ("codes", "scale", "zero")]
        self.nodes.append(
            helper.make_node("DynamicQuantizeLinear", [levelled], outputs, outputs[0])
        )
        return outputs, peaks

    def _op(self, kind: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [output], output, **attributes))
        return output

    def _constant(self, name: str, values: NDArray[Any]) -> str:
        self.constants[name] = numpy_helper.from_array(values, name)
        return name
