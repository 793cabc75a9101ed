"""Rewrites of an ONNX graph: LayerNorm as one operator, GELU by tanh, batch norm folded away."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from itertools import permutations
from statistics import median
from typing import Any, get_args

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper, version_converter

from cookbook.backends.agreement import measure_agreement
from cookbook.backends.config import DEFAULT_OPSET, Rewrite
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.onnxruntime.graphs import attributes_of, has_subgraphs, opset_of
from cookbook.backends.onnxruntime.runner import OnnxRunner
from cookbook.core.timing import time_in_turns

_ROUNDS = 7


class _Editor:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self._makers = {name: node for node in graph.node for name in node.output}
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self.uses = Counter(name for node in graph.node for name in node.input)
        self.uses.update(end.name for end in graph.output)
        values = (*graph.input, *graph.value_info)
        self.shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}

    def maker(self, tensor: str, *operators: str) -> NodeProto | None:
        node = self._makers.get(tensor)
        return node if node and node.op_type in operators else None

    def constant(self, tensor: str) -> NDArray[Any] | None:
        if copy := self.maker(tensor, "Identity"):
            return self.constant(copy.input[0])
        node = self.maker(tensor, "Constant")
        stored = node.attribute[0].t if node else self._stored.get(tensor)
        return numpy_helper.to_array(stored) if stored is not None and stored.data_type else None

    def scalar(self, tensor: str) -> float:
        """NaN, which equals nothing, for any other tensor."""
        values = self.constant(tensor)
        return float(values.item()) if values is not None and values.size == 1 else math.nan

    def add_constant(self, name: str, values: NDArray[Any]) -> str:
        self.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def become(self, node: NodeProto, operator: str, inputs: list[str], **attributes: Any) -> None:
        name = f"{node.name.rpartition(':')[0] or node.name}:{operator}:{node.output[0]}"
        node.CopyFrom(helper.make_node(operator, inputs, node.output[:1], name, **attributes))


def apply_rewrites(
    model: onnx.ModelProto, names: Collection[Rewrite]
) -> tuple[onnx.ModelProto, dict[Rewrite, int]]:
    """A new graph, at opset 20 or more, and the number of places that each rewrite changed."""
    if not names:
        return model, {}
    opset = opset_of(model)
    model = onnx.shape_inference.infer_shapes(
        version_converter.convert_version(model, DEFAULT_OPSET) if opset < DEFAULT_OPSET else model
    )
    model.ir_version = max(model.ir_version, 9)
    counts = {}
    for name in names:
        editor = _Editor(model.graph)
        counts[name] = sum(_REWRITES[name](editor, node) for node in model.graph.node)
        _drop_unused(model.graph)
    return model, counts


def _fuse_layernorm(editor: _Editor, node: NodeProto) -> bool:
    """(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + eps), over the last axis."""
    if node.op_type != "Div":
        return False
    centred, root = editor.maker(node.input[0], "Sub"), editor.maker(node.input[1], "Sqrt")
    padded = editor.maker(root.input[0], "Add") if root else None
    variance = editor.maker(padded.input[0], "ReduceMean") if padded else None
    square = editor.maker(variance.input[0], "Pow", "Mul") if variance else None
    if not (centred and padded and variance and square):
        return False
    again, mean = editor.maker(square.input[0], "Sub"), editor.maker(centred.input[1], "ReduceMean")
    source, epsilon = centred.input[0], editor.scalar(padded.input[1])
    if square.op_type == "Pow":
        squared = editor.scalar(square.input[1]) == 2
    else:
        squared = square.input[0] == square.input[1]
    shape = editor.shapes.get(source) or [0]
    if not (mean and again and squared and epsilon > 0 and shape[-1]):
        return False
    if mean.input[0] != source or again.input != centred.input:
        return False
    for reduction in (mean, variance):
        axis = editor.scalar(reduction.input[1]) if len(reduction.input) > 1 else math.nan
        if axis not in (-1, len(shape) - 1) or not attributes_of(reduction).get("keepdims", 1):
            return False
    ones = editor.add_constant(f"{node.output[0]}/scale", np.ones(shape[-1]))
    editor.become(node, "LayerNormalization", [source, ones], axis=-1, epsilon=epsilon)
    return True


def _approximate_gelu(editor: _Editor, node: NodeProto) -> bool:
    """Gelu itself, or x * 0.5 * (1 + erf(x / sqrt(2))) multiplied in any order."""
    if node.op_type == "Gelu" and attributes_of(node).get("approximate", b"none") == b"none":
        editor.become(node, "Gelu", list(node.input), approximate="tanh")
        return True
    if node.op_type != "Mul":
        return False
    for source in _erf_sources(editor, node):
        editor.become(node, "Gelu", [source], approximate="tanh")
        return True
    return False


def _erf_sources(editor: _Editor, product: NodeProto) -> list[str]:
    def split(node: NodeProto) -> list[list[str]]:
        return [list(node.input), list(node.input)[::-1]]

    # The three factors, as two nested products.
    triples = [
        [outer, *inner.input]
        for outer, other in split(product)
        if (inner := editor.maker(other, "Mul"))
    ]
    found = []
    for half, source, gate in (order for triple in triples for order in permutations(triple)):
        plus = editor.maker(gate, "Add")
        for one, curve in split(plus) if plus and editor.scalar(half) == 0.5 else ():
            erf = editor.maker(curve, "Erf")
            scaled = editor.maker(erf.input[0], "Div", "Mul") if erf else None
            if scaled and editor.scalar(one) == 1 and scaled.input[0] == source:
                factor = editor.scalar(scaled.input[1]) ** (1 if scaled.op_type == "Div" else -1)
                found += [source] if math.isclose(factor, math.sqrt(2), rel_tol=1e-4) else []
    return found


def _fold_batchnorm(editor: _Editor, node: NodeProto) -> bool:
    conv = editor.maker(node.input[0], "Conv") if node.op_type == "BatchNormalization" else None
    if not conv or editor.uses[conv.output[0]] > 1:
        return False
    weights, *rest = (editor.constant(name) for name in (*conv.input[1:2], *node.input[1:]))
    bias = editor.constant(conv.input[2]) if len(conv.input) > 2 else np.zeros(1)
    statistics = [values.astype(np.float64) for values in rest if values is not None]
    if weights is None or bias is None or len(statistics) < 4:
        return False
    gain, shift, mean, variance = statistics
    # Averaging in half precision can leave a variance just below zero, and its root is NaN.
    scale = gain / np.sqrt(np.maximum(variance, 0) + attributes_of(node).get("epsilon", 1e-5))
    folded = weights * scale.reshape(-1, *[1] * (weights.ndim - 1))
    inputs = [
        conv.input[0],
        editor.add_constant(f"{node.output[0]}/weights", folded),
        editor.add_constant(f"{node.output[0]}/bias", (bias - mean) * scale + shift),
    ]
    editor.become(node, "Conv", inputs, **attributes_of(conv))
    return True


def _drop_unused(graph: onnx.GraphProto) -> None:
    if has_subgraphs(graph):
        return
    needed = {end.name for end in graph.output}
    for at in reversed(range(len(graph.node))):
        if needed.intersection(graph.node[at].output):
            needed.update(graph.node[at].input)
        else:
            del graph.node[at]
    needed.update(end.name for end in graph.input)
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in needed:
            del graph.initializer[at]


_REWRITES: dict[Rewrite, Callable[[_Editor, NodeProto], bool]] = {
    "fuse-layernorm": _fuse_layernorm,
    "approximate-gelu": _approximate_gelu,
    "fold-batchnorm": _fold_batchnorm,
}


def measure_rewrites(
    graph: Graph, samples: list[Arrays], threads: int
) -> dict[str, dict[str, Any]]:
    original, rows = OnnxRunner(graph.path, threads=threads), {}
    expected = [original.run(sample) for sample in samples]
    for name in get_args(Rewrite):
        model = onnx.load(graph.path)
        nodes = len(model.graph.node)
        model, counts = apply_rewrites(model, [name])
        row: dict[str, Any] = {"places": counts[name]}
        if counts[name]:
            runner = OnnxRunner(model.SerializeToString(), threads=threads)
            times = time_in_turns({"old": original.run, "new": runner.run}, samples, _ROUNDS)
            ratios = [old / new for old, new in zip(times["old"], times["new"], strict=True)]
            row |= {
                "nodes": [nodes, len(model.graph.node)],
                "speedup": round(median(ratios), 2),
                "speedup_range": [round(min(ratios), 2), round(max(ratios), 2)],
                **measure_agreement(expected, [runner.run(sample) for sample in samples]).as_json(),
            }
        rows[name] = row
    return rows
