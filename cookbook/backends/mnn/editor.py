"""Editing an MNN graph. Between its int8 convolutions, the steps on single values stay float.

MNN's int8 sums and products take several times as long on x86 as turning to float and back.
"""

from functools import cached_property
from pathlib import Path

import numpy as np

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
from cookbook.backends.mnn.model_file import (
    BIAS,
    COMMON,
    WEIGHTS,
    Byte,
    Fields,
    ModelFile,
    Operator,
    new_operator,
)
from cookbook.backends.mnn.quantizer import read_convolutions
from cookbook.backends.mnn.runner import MnnRunner, read_tensor

# Operators, the types of their parameters, and the operations of those that have several.
_BINARY, _CONSTANT, _POOLING, _REDUCTION, _RELU = 7, 11, 47, 68, 69
_SCALE, _UNARY, _CONVERT = 77, 101, 129
_OF_POOLING, _OF_SCALE = 31, 58
_ADD, _MULTIPLY, _MEAN, _SIGMOID, _HARD_SWISH, _SILU = 0, 2, 3, 29, 31, 34
# Fields of Convolution2DCommon, ReductionParam and Blob.
_KERNEL, _GROUPS, _RELU6 = (2, 3), 9, 13
_KEEPS_DIMENSIONS, _INTEGERS = 3, 5
_CHANNELS_LAST = 1
_WHOLE_MEAN = {2: Byte(1), 7: Byte(1)}  # a Pool that is global, and averages

_UNARIES: dict[int, Kind] = {_SIGMOID: "sigmoid", _HARD_SWISH: "hard_swish", _SILU: "silu"}
_BINARIES: dict[int, Kind] = {_ADD: "keeps", _MULTIPLY: "product"}


class MnnEditor(Editor):
    def __init__(self, graph: Graph) -> None:
        self._graph, self._file = graph, ModelFile(graph.path)
        operators, tensors = self._file.operators, self._file.tensors
        self._constants = {
            int(each.writes[0]): each for each in operators if each.kind == _CONSTANT
        }
        convolutions = read_convolutions(self._file)
        layers = {each.name: name for name, each in convolutions.items() if each.is_spatial}
        self._replaced: dict[Operator, list[Operator | Fields]] = {}
        nodes = []
        for each in (each for each in operators if each.kind != _CONSTANT):
            reads = [tensors[at] for at in each.reads if at not in self._constants]
            kind = self._kind(each, len(reads), each.name in layers)
            writes = [tensors[at] for at in each.writes]
            nodes.append(Node(layers.get(each.name, each.name), kind, reads, writes, each))
        self.outputs = {*self._file.outputs, *graph.outputs}
        self.nodes = with_silus(nodes, self.outputs)

    def observe(self, sample: Arrays, tensors: list[str]) -> dict[str, Floats]:
        runner, rows = self._runner, {}
        runner.run(sample)
        for name in tensors:
            tensor = runner.interpreter.getSessionOutput(runner.session, name)
            values = read_tensor(tensor, is_float=True)
            values = np.moveaxis(values, 1, 0) if values.ndim == 4 else values.reshape(1, -1)
            rows[name] = values.reshape(len(values), -1)
        return rows

    def weights(self, layer: Node) -> Weights:
        main = layer.native.main
        common, bias = main.child(COMMON), main.array(BIAS, "<f4")
        taps = common.number(_KERNEL[0], 1) * common.number(_KERNEL[1], 1)
        kernel = main.array(WEIGHTS, "<f4").reshape(len(bias), -1, taps)
        return Weights(kernel.copy(), bias.copy(), common.number(_GROUPS, 1))

    def set_weights(self, layer: Node, weights: Weights) -> None:
        layer.native.main.array(WEIGHTS, "<f4")[:] = weights.kernel.ravel()
        layer.native.main.array(BIAS, "<f4")[:] = weights.bias

    def scale_input(self, node: Node, at: int, scales: Floats) -> None:
        self._scale_input(node.native, at, scaled_name(node, at), scales)

    def open_gate(self, node: Node, scales: Floats) -> None:
        native = node.native
        if isinstance(native, Node):  # a sigmoid, whose product needs no change
            self._scale_input(native.native, 0, scaled_name(node), scales)
            return
        self._scale_input(native, 0, scaled_name(node), scales)
        output, native.writes[0] = int(native.writes[0]), self._tensor(f"{node.name}/unscaled")
        self._replaced[native].append(
            _scale(scaled_name(node, 1), native.writes[0], output, np.reciprocal(scales))
        )

    def save(self, path: Path) -> None:
        makers = {tensor: node for node in self.nodes for tensor in node.writes}
        readers = readers_of(self.nodes)
        for node in (node for node in self.nodes if node.kind == "keeps"):
            layers = [at for at, tensor in enumerate(node.reads) if makers[tensor].kind in LAYERS]
            if node.native.kind == _REDUCTION:
                self._pool(node, makers, readers)
            elif node.native.kind == _POOLING and not layers:
                output, steps = self._shielded(
                    node, int(node.native.writes[0]), readers[node.writes[0]]
                )
                node.native.writes[0] = output
                self._replaced[node.native] = [
                    *self._replaced.get(node.native, [node.native]),
                    *steps,
                ]
            elif len(node.reads) == 2 and layers and node.native not in self._replaced:
                # An input without a range keeps a sum in float.
                ones = np.ones_like(self.weights(makers[node.reads[layers[0]]]).bias)
                self.scale_input(node, layers[0], ones)
        operators = [new for n in self._file.operators for new in self._replaced.get(n, [n])]
        self._file.save(operators, path)

    def _pool(self, mean: Node, makers: dict[str, Node], readers: dict[str, list[Node]]) -> None:
        """Replace a mean and the two changes of layout around it, before a convolution."""
        before, after = makers[mean.reads[0]], readers[mean.writes[0]]
        is_alone = len(readers[mean.reads[0]]) == len(after) == 1
        if not (is_alone and _converts(before) and _converts(after[0])):
            return
        beyond = readers[after[0].writes[0]]
        if all(node.kind not in LAYERS for node in beyond) or self.outputs & {
            *mean.reads,
            *mean.writes,
        }:
            return
        is_int8, output = makers[before.reads[0]].kind in LAYERS, int(after[0].native.writes[0])
        output, steps = self._shielded(mean, output, [] if is_int8 else beyond)
        ends = before.native.reads[:1], output
        pooling = new_operator(_POOLING, mean.name, *ends, _OF_POOLING, _WHOLE_MEAN)
        self._replaced |= {mean.native: [pooling, *steps], before.native: [], after[0].native: []}

    def _shielded(
        self, pooling: Node, output: int, readers: list[Node]
    ) -> tuple[int, list[Fields]]:
        """Return what a pooling of floats should write, and a scale of 1 from that to `output`.

        MNN would give its input the range that a layer has for its output, and so clip it.
        """
        layer = next((node for node in readers if node.kind in LAYERS), None)
        if not layer:
            return output, []
        (kernel, _, groups), name = self.weights(layer), f"{pooling.name}/pooled"
        pooled, ones = self._tensor(name), np.ones(kernel.shape[1] * groups, np.float32)
        return pooled, [_scale(name, pooled, output, ones)]

    def _kind(self, operator: Operator, reads: int, is_layer: bool) -> Kind:
        main, kind = operator.main, operator.kind
        if is_layer:
            return "clamped" if main.child(COMMON).number(_RELU6, is_byte=True) else "convolution"
        if kind == _BINARY and reads == 2:
            return _BINARIES.get(main.number(0, is_byte=True), "other")
        if kind == _UNARY:
            return _UNARIES.get(main.number(0), "other")
        if kind == _REDUCTION and main.number(0, is_byte=True) == _MEAN and reads == 1:
            axes = self._constants.get(int(operator.reads[-1]))
            over = sorted(axes.main.array(_INTEGERS, "<i4") % 4) if axes else []
            is_spatial = over == [2, 3] and main.number(_KEEPS_DIMENSIONS, is_byte=True)
            return "keeps" if is_spatial else "other"
        if kind == _CONVERT:
            layouts = (main.number(field, is_byte=True) for field in (0, 1))
            return "other" if _CHANNELS_LAST in layouts else "keeps"
        return "keeps" if kind in (_POOLING, _RELU) else "other"

    def _scale_input(self, reader: Operator, at: int, name: str, scales: Floats) -> None:
        source, reader.reads[at] = int(reader.reads[at]), self._tensor(name)
        scale = _scale(name, source, reader.reads[at], scales)
        self._replaced[reader] = [scale, *self._replaced.get(reader, [reader])]

    def _tensor(self, name: str) -> int:
        self._file.tensors.append(name)
        return len(self._file.tensors) - 1

    @cached_property
    def _runner(self) -> MnnRunner:
        return MnnRunner(self._graph, 1, keep=tuple(self.tensors))


def _converts(node: Node) -> bool:
    return node.kind == "keeps" and node.native.kind == _CONVERT


def _scale(name: str, source: int, output: int, scales: Floats) -> Fields:
    main = {0: len(scales), 1: scales, 2: np.zeros_like(scales)}
    return new_operator(_SCALE, name, [source], output, _OF_SCALE, main)


EDITOR = MnnEditor
