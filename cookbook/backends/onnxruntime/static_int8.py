"""Static int8 in an ONNX graph: pairs of Quantize and Dequantize, which the runtime fuses away."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import onnx
from numpy.typing import NDArray

from cookbook.backends.config import Quantization
from cookbook.backends.onnxruntime.dynamic_int8 import as_stored
from cookbook.backends.onnxruntime.graphs import GraphWriter, attributes_of
from cookbook.backends.quantizer import (
    Operator,
    bounded,
    int8_regions,
    is_scale,
    qparams_of,
    round_channels,
)

_PASSTHROUGH = ("Add", "Mul", "Concat", "MaxPool", "AveragePool", "Relu", "Clip")
_AFTER_REPAIR = (*_PASSTHROUGH, "GlobalAveragePool", "Sigmoid")
_CLAMPS = ("Relu", "Clip")
_DEQUANTIZE = "DequantizeLinear"


def static_tensors(graph: onnx.ModelProto, layers: Collection[str]) -> dict[str, str]:
    """Return the tensors that may need a range, each with its stable name."""
    names = stable_names(graph)
    inside = _inside(graph, layers, _AFTER_REPAIR)
    ends = (
        tensor
        for node in graph.graph.node
        if node.name in inside or node.name in layers
        for tensor in (*node.input, *(node.output[:1] if node.name in inside else ()))
    )
    return {tensor: names[tensor] for tensor in ends if tensor in names}


def static_int8(
    graph: onnx.ModelProto, chosen: Collection[str], plan: Quantization
) -> onnx.ModelProto:
    """Return the graph in QDQ form. Linear layers write float, and convolutions write int8."""
    writer = _StaticWriter(graph, plan)
    inside = _inside(graph, chosen, _AFTER_REPAIR if plan.repair else _PASSTHROUGH)
    readers = defaultdict(list)
    for node in graph.graph.node:
        for tensor in node.input:
            readers[tensor].append(node)
    outputs = {end.name for end in graph.graph.output}
    # A ReLU costs nothing where rounding does its work, which takes a grid that starts at zero.
    fused: set[str] = set()

    for original in graph.graph.node:
        if original.name in chosen and original.op_type == "MatMul":
            writer.add_linear(original)
            continue
        node = onnx.NodeProto()
        node.CopyFrom(original)
        if node.name in chosen or (node.name in inside and is_scale(node.name)):
            writer.round_weights_of(node)
        if node.name in inside and node.name not in fused:
            node.input[:] = map(writer.rounded, node.input)
        writer.nodes.append(node)
        if node.name in inside:
            after = readers[node.output[0]]
            alone = len(after) == 1 and node.output[0] not in outputs
            clamped = alone and after[0].op_type in _CLAMPS and after[0].name in inside
            if clamped and not plan.symmetric:
                fused.add(after[0].name)
            else:
                writer.round_output_of(node, (after[0] if clamped else node).output[0])
    read = outputs | {tensor for node in writer.nodes for tensor in node.input}
    writer.nodes = [n for n in writer.nodes if n.op_type != _DEQUANTIZE or n.output[0] in read]
    return writer.finished()


def round_kernel(
    kernel: NDArray[np.float32],
    groups: int,
    plan: Quantization,
    bias_in_input_steps: NDArray[np.float32] | None = None,
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Round a convolution's weights. After a repair, they keep 8 bits where that is safe."""
    rows = kernel
    if plan.repair and plan.weight_scales == "paired":
        if groups == len(kernel) > 1 and kernel.shape[1] == 1:  # a depthwise kernel widens first
            plan = plan.model_copy(update={"weight_bits": 8})
        elif groups == 1 and kernel[0, 0].size == 1:  # it is a linear layer on each pixel
            rows = kernel.reshape(len(kernel), -1)
    quantized, scales = round_channels(rows, plan, bias_in_input_steps)
    return quantized.reshape(kernel.shape), scales


def _inside(graph: onnx.ModelProto, layers: Collection[str], kinds: Collection[str]) -> set[str]:
    """Return the names of the nodes that write int8."""
    computed, nodes = stable_names(graph), graph.graph.node
    operators = [
        Operator(
            n.name,
            [tensor for tensor in n.input if tensor in computed],
            n.output,
            n.op_type in kinds or is_scale(n.name),
        )
        for n in nodes
    ]
    return int8_regions(operators, {n.name for n in nodes if n.op_type == "Conv"} & set(layers))


def stable_names(graph: onnx.ModelProto) -> dict[str, str]:
    """Name each computed tensor after its node, which outlives the exporter's numbering."""
    names = {end.name: end.name for end in graph.graph.input}
    for node in graph.graph.node:
        if any(tensor in names for tensor in node.input):
            for at, tensor in enumerate(node.output):
                names[tensor] = f"{node.name}/{at}" if at else node.name
    return names


class _StaticWriter(GraphWriter):
    def __init__(self, graph: onnx.ModelProto, plan: Quantization) -> None:
        super().__init__(graph)
        self._plan, self._names = plan, stable_names(graph)
        self._rounded: dict[str, str] = {}
        if plan.repair:  # the runtime drops a Clip only if the range lies within it
            clips = (n for n in graph.graph.node if n.op_type == "Clip" and len(n.input) == 3)
            ends = {n.name: n.input[1:] for n in clips if self._constants.keys() >= {*n.input[1:]}}
            bounds = [(name, *map(float, map(self.values, pair))) for name, pair in ends.items()]
            self._plan = plan.changed(ranges=bounded(plan.ranges or (), bounds))  # type: ignore[arg-type]

    def rounded(self, tensor: str) -> str:
        if tensor in self._names and tensor not in self._rounded:
            self._add_pair(tensor, tensor, f"{tensor}/rounded", tensor)
        return self._rounded.get(tensor, tensor)

    def round_output_of(self, node: onnx.NodeProto, qparams_from: str) -> None:
        tensor = node.output[0]
        node.output[0] = f"{tensor}/exact"
        self._add_pair(tensor, node.output[0], tensor, qparams_from)

    def add_linear(self, node: onnx.NodeProto) -> None:
        """Add a MatMulInteger, because the runtime leaves QDQ around a biased MatMul in float."""
        (source, kernel), name = node.input, node.name
        self.rounded(source)
        quantized, scales = round_channels(self.values(kernel).T, self._plan)
        stored, zero_point = as_stored(quantized.T, self._plan.weight_bits)
        operands = [f"{source}/codes", self.constant(f"{name}/codes", stored), f"{source}/zero"]
        operands.append(self.constant(f"{name}/weights' zero", zero_point))
        sums = self.op("MatMulInteger", operands, f"{name}/sums")
        floats = self.op("Cast", [sums], f"{name}/floats", to=onnx.TensorProto.FLOAT)
        step = np.float32(qparams_of(self._plan, self._names[source]).scale)
        self.op("Mul", [floats, self.constant(f"{name}/scales", scales * step)], node.output[0])

    def round_weights_of(self, node: onnx.NodeProto) -> None:
        source, kernel, *bias = node.input
        name = node.name
        step = np.float32(qparams_of(self._plan, self._names[source]).scale)
        steps = self.values(bias[0]) / step if bias else None
        groups = attributes_of(node).get("group", 1)
        quantized, scales = round_kernel(self.values(kernel), groups, self._plan, steps)
        stored, zero_point = as_stored(quantized, self._plan.weight_bits)
        zero_points = np.full(len(scales), zero_point)
        node.input[1] = self._dequantized(f"{name}/weights", [stored, scales, zero_points])
        if steps is not None:
            counts = np.rint(steps / scales).astype(np.int32)
            node.input[2] = self._dequantized(f"{name}/bias", [counts, scales * step])

    def _dequantized(self, name: str, parts: list[object]) -> str:
        constants = [self.constant(f"{name}/{at}", part) for at, part in enumerate(parts)]
        return self.op(_DEQUANTIZE, constants, name, axis=0)

    def _add_pair(self, tensor: str, source: str, output: str, qparams_from: str) -> None:
        scale, zero_point = qparams_of(self._plan, self._names[qparams_from])
        qparams = [
            self.constant(f"{tensor}/scale", np.float32(scale)),
            self.constant(f"{tensor}/zero", np.uint8(zero_point + 128)),  # x86 wants unsigned
        ]
        quantized = self.op("QuantizeLinear", [source, *qparams], f"{tensor}/codes")
        self._rounded[tensor] = self.op(_DEQUANTIZE, [quantized, *qparams], output)
