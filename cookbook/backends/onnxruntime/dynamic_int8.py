"""Rewriting an ONNX graph's layers to dynamic int8, in standard operators only."""

from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from cookbook.backends.config import Quantization
from cookbook.backends.onnxruntime.graphs import GraphWriter, attributes_of
from cookbook.backends.quantizer import TINY, round_channels, round_weights

_DEEPEST_GELU = np.float32(0.17)  # no GELU is below minus this


def dynamic_int8(
    graph: onnx.ModelProto, chosen: Collection[str], scheme: Quantization
) -> onnx.ModelProto:
    """Return a new graph in which only the chosen nodes are int8."""
    writer = _DynamicWriter(graph, scheme)
    rewrites = {"MatMul": writer.add_linear, "Conv": writer.add_conv, "Gather": writer.add_table}
    for node in graph.graph.node:
        (rewrites[node.op_type] if node.name in chosen else writer.nodes.append)(node)
    return writer.finished()


def as_stored(quantized: NDArray[np.int8], bits: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return weights as the graph holds them, and their zero point.

    x86 without VNNI adds pairs of uint8 x int8 products in 16 bits, which 8-bit weights overflow.
    Unsigned weights take a slower kernel that cannot.
    """
    if bits < 8:
        return quantized, np.zeros((), np.int8)
    return (quantized.astype(np.int16) + 128).astype(np.uint8), np.array(128, np.uint8)


class _DynamicWriter(GraphWriter):
    def __init__(self, graph: onnx.ModelProto, scheme: Quantization) -> None:
        super().__init__(graph)
        self._scheme = scheme
        # Activation outliers come out of GELUs, so scaling only those saves time and loses little.
        only_gelus = scheme.activations == "per_token_after_gelu"
        self._gelus = {n.output[0] for n in graph.graph.node if only_gelus and n.op_type == "Gelu"}
        # Query, key and value read one tensor, which is quantized once.
        self._activations: dict[tuple[str, bool], tuple[list[str], str | None]] = {}

    def add_linear(self, node: onnx.NodeProto) -> None:
        """Add the pattern that ONNX Runtime fuses into one int8 kernel."""
        quantized, scales = round_channels(self.values(node.input[1]).T, self._scheme)
        per_token = self._scheme.activations == "per_token" or node.input[0] in self._gelus
        inputs, peaks = self._activation(node.input[0], per_token=per_token)
        output = f"{node.name}/scaled" if peaks else node.output[0]
        stored = as_stored(quantized.T, self._scheme.weight_bits)
        self._product("MatMulInteger", node, inputs, stored, scales, output)
        if peaks:
            self.op("Mul", [output, peaks], node.output[0])

    def add_conv(self, node: onnx.NodeProto) -> None:
        """Add a convolution. It mixes positions, so its whole input shares one scale."""
        source, weights, *bias = node.input
        quantized, scales = round_channels(self.values(weights), self._scheme)
        by_channel = (-1, *[1] * (quantized.ndim - 2))
        inputs, _ = self._activation(source, per_token=False)
        output = f"{node.name}/scaled" if bias else node.output[0]
        stored = as_stored(quantized, 8)  # ConvInteger has long taken only unsigned weights
        self._product("ConvInteger", node, inputs, stored, scales.reshape(by_channel), output)
        if bias:
            shaped = self.constant(f"{node.name}/bias", self.values(bias[0]).reshape(by_channel))
            self.op("Add", [output, shaped], node.output[0])

    def add_table(self, node: onnx.NodeProto) -> None:
        """Add a lookup that scales rows afterwards, so that the table never exists in float."""
        table, ids = node.input
        name = node.name
        quantized, scales = round_weights(self.values(table), 8, axis=1)
        rows = self.op("Gather", [self.constant(f"{name}/codes", quantized), ids], f"{name}/rows")
        scale = self.op("Gather", [self.constant(f"{name}/scales", scales), ids], f"{name}/scale")
        floats = self.op("Cast", [rows], f"{name}/floats", to=onnx.TensorProto.FLOAT)
        self.op("Mul", [floats, scale], node.output[0])

    def _product(
        self,
        kind: str,
        node: onnx.NodeProto,
        inputs: list[str],
        stored: tuple[NDArray[Any], NDArray[Any]],
        scales: NDArray[np.float32],
        output: str,
    ) -> None:
        (quantized, input_scale, input_zero_point), name = inputs, node.name
        zero_point = self.constant(f"{name}/zero", stored[1])
        weights = self.constant(f"{name}/codes", stored[0])
        operands = [quantized, weights, input_zero_point, zero_point]
        sums = self.op(kind, operands, f"{name}/sums", **attributes_of(node))
        floats = self.op("Cast", [sums], f"{name}/floats", to=onnx.TensorProto.FLOAT)
        weight_scales = self.constant(f"{name}/scales", scales)
        scale = self.op("Mul", [input_scale, weight_scales], f"{name}/scale")
        self.op("Mul", [floats, scale], output)

    def _activation(self, source: str, *, per_token: bool) -> tuple[list[str], str | None]:
        if (source, per_token) in self._activations:
            return self._activations[source, per_token]
        levelled, peaks = source, None
        if per_token:
            # The kernel has one scale for the tensor. Dividing each token by its own peak first,
            # and multiplying back after, keeps one outlier token from taking everyone's range.
            sizes, least = source, _DEEPEST_GELU
            if source not in self._gelus:
                sizes, least = self.op("Abs", [source], f"{source}/sizes"), TINY
            last_axis = self.constant("last_axis", np.array([-1], np.int64))
            largest = self.op("ReduceMax", [sizes, last_axis], f"{source}/largest")
            floor = self.constant(f"least {least}", least)
            peaks = self.op("Max", [largest, floor], f"{source}/peaks")
            levelled = self.op("Div", [source, peaks], f"{source}/levelled")
        outputs = [f"{levelled}/{part}" for part in ("codes", "scale", "zero")]
        node = helper.make_node("DynamicQuantizeLinear", [levelled], outputs, outputs[0])
        self.nodes.append(node)
        self._activations[source, per_token] = outputs, peaks
        return outputs, peaks
