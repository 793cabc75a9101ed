"""Editing a .tflite graph, with only operators that XNNPACK and TFLite Micro run in int8."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from cookbook.backends.editor import Editor, Floats, Kind, Node, Weights, scaled_name, with_silus
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.tflite.quantizer import TfliteQuantizer
from cookbook.micro.model_file import drop_unused

_ACTIVATIONS = schema.ActivationFunctionType
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("RELU", "LEAKY_RELU", "MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD"), "keeps"),
    "HARD_SWISH": "hard_swish",
    "LOGISTIC": "sigmoid",
}
_OF_TWO: dict[str, Kind] = {"ADD": "keeps", "MUL": "product"}


class TfliteEditor(Editor):
    gate_height = 6  # ReLU6 is the clamp that a convolution can have built in

    def __init__(self, graph: Graph) -> None:
        self._source = source = TfliteQuantizer(graph)
        self._model = flatbuffer_utils.read_model_from_bytearray(bytearray(graph.path.read_bytes()))
        self._graph = self._model.subgraphs[0]
        self._before: dict[int, list[Any]] = {}  # new operators, by the id of the one that follows
        natives = {int(operator.outputs[0]): operator for operator in self._graph.operators}
        nodes = []
        for operator in source.operators:
            native = natives[operator.writes[0]]  # type: ignore[index]
            reads, writes = ([source.names[at] for at in end] for end in operator[1:3])
            kind = self._kind(operator.name, native, len(reads))
            nodes.append(Node(operator.name, kind, reads, writes, native))
        self.outputs = {source.names.get(int(at), "") for at in self._graph.outputs}
        self.nodes = with_silus(nodes, self.outputs)

    def observe(self, sample: Arrays, tensors: list[str]) -> dict[str, Floats]:
        runner, places = self._source.runner, {n: at for at, n in self._source.names.items()}
        runner.run(sample)
        found = {name: runner.interpreter.get_tensor(places[name]) for name in tensors}
        return {name: values.reshape(-1, values.shape[-1]).T for name, values in found.items()}

    def weights(self, layer: Node) -> Weights:
        source, kernel, *bias = (int(at) for at in layer.native.inputs if at >= 0)
        values, channels = self._values(kernel), int(self._graph.tensors[source].shape[-1])
        if self._source.kinds[layer.name] == "DEPTHWISE_CONV_2D":
            rows = values.reshape(-1, 1, values.shape[-1]).T
        else:
            rows = values.reshape(len(values), -1, values.shape[-1]).transpose(0, 2, 1)
        shifts = self._values(bias[0]) if bias else np.zeros(len(rows), np.float32)
        return Weights(rows, shifts, channels // rows.shape[1])

    def set_weights(self, layer: Node, weights: Weights) -> None:
        source, kernel = layer.native.inputs[:2]
        old, rows = self._graph.tensors[kernel], weights.kernel
        is_depthwise = self._source.kinds[layer.name] == "DEPTHWISE_CONV_2D"
        values = (rows.T if is_depthwise else rows.transpose(0, 2, 1)).reshape(old.shape)
        # New tensors, because layers may share the old ones. A kernel may name its layer.
        name, number = old.name.decode(), len(self._graph.tensors)
        kernel = self._constant(f"{name};kernel {number}", values)
        layer.native.inputs = [source, kernel, self._constant(f"bias {number}", weights.bias)]

    def scale_input(self, node: Node, at: int, scales: Floats) -> None:
        self._scale_input(node.native, at, scaled_name(node, at), scales)

    def open_gate(self, node: Node, scales: Floats) -> None:
        native, before = node.native, self.input_scales(node, scales)
        if node.kind == "silu":
            self._scale_input(native.native, 0, scaled_name(node), before)
            return
        native.inputs = [native.inputs[0]] * 2
        self._scale_input(native, 1, scaled_name(node), before, 3, _ACTIVATIONS.RELU6)
        native.opcodeIndex = self._code(schema.BuiltinOperator.MUL)
        native.builtinOptionsType = schema.BuiltinOptions.MulOptions
        native.builtinOptions = schema.MulOptionsT()

    def save(self, path: Path) -> None:
        graph, model = self._graph, self._model
        graph.operators = [
            new for n in graph.operators for new in (*self._before.get(id(n), ()), n)
        ]
        drop_unused(model)
        path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))

    def _kind(self, name: str, native: Any, reads: int) -> Kind:
        kind, tensors = self._source.kinds[name], self._graph.tensors
        ends = [tensors[at] for at in (*native.inputs[:reads], native.outputs[0])]
        if any(end.type != schema.TensorType.FLOAT32 or np.size(end.shape) != 4 for end in ends):
            return "other"
        fused = getattr(native.builtinOptions, "fusedActivationFunction", _ACTIVATIONS.NONE)
        is_plain = fused in (_ACTIVATIONS.NONE, _ACTIVATIONS.RELU)
        if name in self._source.layers and "CONV" in kind:
            if not all(self._is_float_constant(at) for at in native.inputs[1:] if at >= 0):
                return "other"
            return "convolution" if is_plain else "clamped"
        if not is_plain:
            return "other"
        if kind == "MEAN" and reads == 1 and self._has_data(native.inputs[1]):
            axes = sorted(self._values(native.inputs[1], np.int32).ravel() % 4)
            return "keeps" if axes == [1, 2] else "other"
        return (_OF_TWO if reads == 2 else _KINDS).get(kind, "other")

    def _scale_input(
        self, reader: Any, at: int, name: str, scales: Floats, shift: float = 0, clamp: int = 0
    ) -> None:
        """Add a depthwise 1 x 1 convolution, whose scale for each channel is exact in int8."""
        inputs, node = list(reader.inputs), schema.OperatorT()
        output = deepcopy(self._graph.tensors[inputs[at]])
        output.name, output.buffer = name.encode(), 0
        self._graph.tensors.append(output)
        node.outputs = [len(self._graph.tensors) - 1]
        kernel = self._constant(f"{name} kernel", scales.reshape(1, 1, 1, -1))
        bias = self._constant(f"{name} bias", np.full_like(scales, shift))
        node.inputs, inputs[at] = [inputs[at], kernel, bias], node.outputs[0]
        node.opcodeIndex = self._code(schema.BuiltinOperator.DEPTHWISE_CONV_2D)
        node.builtinOptionsType = schema.BuiltinOptions.DepthwiseConv2DOptions
        node.builtinOptions = options = schema.DepthwiseConv2DOptionsT()
        options.strideW = options.strideH = options.depthMultiplier = 1
        options.padding, options.fusedActivationFunction = schema.Padding.VALID, clamp
        self._before.setdefault(id(reader), []).append(node)
        reader.inputs = inputs

    def _code(self, builtin: int) -> int:
        codes = self._model.operatorCodes
        known = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in codes]
        if builtin in known:
            return known.index(builtin)
        codes.append(code := schema.OperatorCodeT())
        code.builtinCode = code.deprecatedBuiltinCode = builtin
        return len(codes) - 1

    def _constant(self, name: str, values: Floats) -> int:
        tensor, buffer = schema.TensorT(), schema.BufferT()
        buffer.data = np.frombuffer(values.astype("<f4").tobytes(), np.uint8)
        tensor.name, tensor.shape = name.encode(), list(values.shape)
        tensor.buffer, tensor.quantization = len(self._model.buffers), None
        self._model.buffers.append(buffer)
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _has_data(self, at: int) -> bool:
        return self._model.buffers[self._graph.tensors[at].buffer].data is not None

    def _is_float_constant(self, at: int) -> bool:
        return self._has_data(at) and self._graph.tensors[at].type == schema.TensorType.FLOAT32

    def _values(self, at: int, dtype: Any = np.float32) -> Any:
        tensor = self._graph.tensors[at]
        values = np.frombuffer(bytes(self._model.buffers[tensor.buffer].data), dtype)
        return values.reshape(tensor.shape if tensor.shape is not None else ())


EDITOR = TfliteEditor
