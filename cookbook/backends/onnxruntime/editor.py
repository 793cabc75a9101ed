"""Editing an ONNX graph. It is saved with only operators that ONNX Runtime has int8 kernels for."""

from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from cookbook.backends.config import Quantization
from cookbook.backends.editor import (
    LAYERS,
    Editor,
    Floats,
    Kind,
    Node,
    Weights,
    readers_of,
    scaled_name,
    with_silus,
)
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.onnxruntime.graphs import (
    GraphWriter,
    attributes_of,
    has_subgraphs,
    save_graph,
    with_outputs,
)
from cookbook.backends.onnxruntime.quantizer import find_layers
from cookbook.backends.onnxruntime.runner import OnnxRunner
from cookbook.backends.onnxruntime.static_int8 import round_kernel, stable_names

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("Relu", "LeakyRelu", "MaxPool", "AveragePool", "GlobalAveragePool"), "keeps"),
    "HardSwish": "hard_swish",
    "Sigmoid": "sigmoid",
}
_OF_TWO: dict[str, Kind] = {"Add": "keeps", "Mul": "product"}


class OnnxEditor(Editor):
    def __init__(self, graph: Graph) -> None:
        self._model = model = onnx.load(graph.path)
        self._writer, self._names = GraphWriter(model), stable_names(model)
        self._before: dict[str, list[onnx.NodeProto]] = {}  # new nodes, by the one that follows
        values = (*model.graph.value_info, *model.graph.input, *model.graph.output)
        self._ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in values}
        layers = {n.name: name for name, n in find_layers(model, convolutions=True).items()}
        is_flat = not has_subgraphs(model.graph)  # a subgraph may read any tensor
        nodes = []
        for node in model.graph.node:
            if reads := [self._names[tensor] for tensor in node.input if tensor in self._names]:
                kind = self._kind(node, len(reads), node.name in layers) if is_flat else "other"
                name = layers[node.name] if kind in LAYERS else node.name
                nodes.append(Node(name, kind, reads, [self._names[t] for t in node.output], node))
        self.outputs = {self._names.get(end.name, "") for end in model.graph.output}
        self.nodes = with_silus(nodes, self.outputs)

    def observe(self, sample: Arrays, tensors: list[str]) -> dict[str, Floats]:
        found = {self._names.get(k): v for k, v in {**sample, **self._runner.run(sample)}.items()}
        turned = {name: np.moveaxis(found[name], 1, 0) for name in tensors}
        return {name: values.reshape(len(values), -1) for name, values in turned.items()}

    def weights(self, layer: Node) -> Weights:
        _, kernel, *bias = layer.native.input
        values = self._writer.values(kernel)
        shifts = self._writer.values(bias[0]) if bias else np.zeros(len(values), np.float32)
        groups = attributes_of(layer.native).get("group", 1)
        return Weights(values.reshape(*values.shape[:2], -1), shifts, groups)

    def set_weights(self, layer: Node, weights: Weights) -> None:
        node, constant = layer.native, self._writer.constant
        shape = self._writer.values(node.input[1]).shape
        kernel = constant(f"{node.name}/kernel", weights.kernel.reshape(shape))
        node.input[1:] = [kernel, constant(f"{node.name}/shifts", weights.bias)]

    def rounded(self, weights: Weights, plan: Quantization) -> Floats:
        quantized, steps = round_kernel(weights.kernel, weights.groups, plan)
        return quantized * steps[:, None, None]

    def scale_input(self, node: Node, at: int, scales: Floats) -> None:
        native = node.native
        native.input[at] = self._scale(native, native.input[at], scaled_name(node, at), scales)

    def open_gate(self, node: Node, scales: Floats) -> None:
        if node.kind == "silu":
            sigmoid = node.native.native
            sigmoid.input[0] = self._scale(sigmoid, sigmoid.input[0], scaled_name(node), scales)
            return
        native, name = node.native, f"{node.name}/gate"
        ramp = self._scale(native, native.input[0], scaled_name(node), scales / np.float32(6), 0.5)
        self._before[native.name].append(
            helper.make_node("Clip", [ramp, *self._unit_range()], [f"{name}/out"], name)
        )
        native.op_type = "Mul"
        native.input.append(f"{name}/out")

    def save(self, path: Path) -> None:
        """HardSwish, HardSigmoid and ReduceMean would each run in float, between two transposes."""
        makers = {node.writes[0]: node for node in self.nodes if node.kind in LAYERS}
        readers = readers_of(self.nodes)
        for node in self.nodes:
            if node.kind == "silu":
                continue
            native, layer = node.native, makers.get(node.reads[0])
            if native.op_type == "HardSwish" and layer and node.kind == "hard_swish":
                self.open_gate(node, np.ones_like(self.weights(layer).bias))
            elif native.op_type == "HardSigmoid" and layer:
                if len(readers[node.reads[0]]) == 1 and node.reads[0] not in self.outputs:
                    self._fold_hard_sigmoid(layer, native)
            elif native.op_type == "ReduceMean" and node.kind == "keeps":
                native.op_type = "GlobalAveragePool"
                del native.input[1:], native.attribute[:]
        for native in self._model.graph.node:
            self._writer.nodes += [*self._before.get(native.name, ()), native]
        save_graph(self._writer.finished(), path)

    def _kind(self, node: onnx.NodeProto, reads: int, is_layer: bool) -> Kind:
        if any(self._ranks.get(t) != 4 for t in (*node.input, *node.output) if t in self._names):
            return "other"
        if node.op_type == "Conv" and is_layer:
            return "convolution"
        if node.op_type == "ReduceMean" and reads == 1 and len(node.input) == 2:
            return "keeps" if self._writer.holds(node.input[1], ([2, 3], [-2, -1])) else "other"
        return (_OF_TWO if reads == 2 else _KINDS).get(node.op_type, "other")

    def _scale(
        self, reader: onnx.NodeProto, source: str, name: str, scales: Floats, shift: float = 0
    ) -> str:
        """Add a depthwise 1 x 1 convolution, whose scale for each channel is exact in int8."""
        kernel = self._writer.constant(f"{name}/kernel", scales.reshape(-1, 1, 1, 1))
        bias = self._writer.constant(f"{name}/shifts", np.full_like(scales, shift))
        options = {"group": len(scales), "kernel_shape": [1, 1]}
        node = helper.make_node("Conv", [source, kernel, bias], [f"{name}/out"], name, **options)  # type: ignore[arg-type]
        self._before.setdefault(reader.name, []).append(node)
        return f"{name}/out"

    def _fold_hard_sigmoid(self, layer: Node, node: onnx.NodeProto) -> None:
        given, (kernel, bias, groups) = attributes_of(node), self.weights(layer)
        slope, shift = np.float32(given.get("alpha", 0.2)), np.float32(given.get("beta", 0.5))
        self.set_weights(layer, Weights(kernel * slope, bias * slope + shift, groups))
        node.op_type = "Clip"
        node.input.extend(self._unit_range())
        del node.attribute[:]

    def _unit_range(self) -> list[str]:
        return [self._writer.constant(f"gate/{end}", np.float32(end)) for end in (0, 1)]

    @cached_property
    def _runner(self) -> OnnxRunner:
        wanted = set(self.tensors)
        tensors = [tensor for tensor, name in self._names.items() if name in wanted]
        return OnnxRunner(with_outputs(self._model, tensors).SerializeToString(), threads=1)


EDITOR = OnnxEditor
