"""Rewrites of an ONNX graph: LayerNorm as one operator, GELU by tanh, batch norm folded away."""

import math
from collections.abc import Callable, Collection
from itertools import permutations
from statistics import median
from typing import Any, get_args

import numpy as np
import onnx
from onnxscript import ir
from onnxscript.rewriter import pattern
from onnxscript.rewriter.rules.common import fuse_batchnorm_into_conv_rule

from cookbook.backends.agreement import measure_agreement
from cookbook.backends.config import DEFAULT_OPSET, Rewrite
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.onnxruntime.graphs import opset_of
from cookbook.backends.onnxruntime.runner import OnnxRunner
from cookbook.core.timing import time_in_turns

_ROUNDS = 7


def apply_rewrites(
    model: onnx.ModelProto, names: Collection[Rewrite]
) -> tuple[onnx.ModelProto, dict[Rewrite, int]]:
    """Return a new graph, at opset 20 or more, and how many places each rewrite changed."""
    if not names:
        return model, {}
    if opset_of(model) < DEFAULT_OPSET:
        model = onnx.version_converter.convert_version(model, DEFAULT_OPSET)
    editable = ir.from_proto(onnx.shape_inference.infer_shapes(model))
    editable.ir_version = max(editable.ir_version, 9)
    before = {node.outputs[0].name: node for node in editable.graph}
    counts = {name: _REWRITES[name](editable) for name in names}
    ir.passes.common.RemoveUnusedNodesPass()(editable)
    for node in editable.graph:  # stored plans refer to the new nodes by these names
        if (old := before.get(output := node.outputs[0].name, node)) is not node:
            module = (old.name or "").rpartition(":")[0] or old.name
            node.name = f"{module}:{node.op_type}:{output}"
    return ir.to_proto(editable), counts


def _fuse_layernorm(model: Any) -> int:
    """onnxscript's own rule needs a learned scale, and absorbs nodes that stored plans name."""

    def written_out(op: Any, x: Any, axis: Any, same_axis: Any, epsilon: Any) -> Any:
        mean = op.ReduceMean(x, axis, _outputs=["mean"])
        square = pattern.OrValue([op.Pow(x - mean, 2), op.Mul(x - mean, x - mean)])
        variance = op.ReduceMean(square, same_axis, _outputs=["variance"])
        return (x - mean) / op.Sqrt(variance + epsilon)

    def is_over_last_axis(
        _: Any, x: Any, epsilon: Any, mean: Any, variance: Any, **__: Any
    ) -> bool:
        if not (x.shape and isinstance(x.shape[-1], int) and _scalar(epsilon) > 0):
            return False
        return all(
            _scalar(node.inputs[1]) in (-1, len(x.shape) - 1)
            and node.attributes.get_int("keepdims", 1)
            for node in (mean.producer(), variance.producer())
        )

    def fused(op: Any, x: Any, epsilon: Any, **_: Any) -> Any:
        name = f"layernorm/ones {len(model.graph.initializers)}"
        ones = op.initializer(ir.tensor(np.ones(x.shape[-1], np.float32)), name)
        return op.LayerNormalization(x, ones, axis=-1, epsilon=_scalar(epsilon))

    rule = pattern.RewriteRule(written_out, fused, is_over_last_axis, remove_nodes=False)
    return int(rule.apply_to_model(model))


def _approximate_gelu(model: Any) -> int:
    """Replace Gelu itself, and x * 0.5 * (1 + erf(x / sqrt(2))) multiplied in any order."""

    def written_out(order: tuple[int, ...], nested_first: bool) -> Callable[..., Any]:
        def product(op: Any, x: Any) -> Any:
            root, inverse = (pattern.Constant(2**power, rel_tol=1e-4) for power in (0.5, -0.5))
            curve = op.Erf(pattern.OrValue([op.Div(x, root), op.Mul(x, inverse)]))
            factors = x, 0.5, pattern.OrValue([op.Add(curve, 1.0), op.Add(1.0, curve)])
            a, b, c = (factors[at] for at in order)
            return op.Mul(op.Mul(a, b), c) if nested_first else op.Mul(a, op.Mul(b, c))

        return product

    forms = [written_out(p, first) for p in permutations(range(3)) for first in (True, False)]
    forms.append(lambda op, x: op.Gelu(x, approximate="none"))
    forms.append(lambda op, x: op.Gelu(x, _allow_other_attributes=False))
    by_tanh = (
        pattern.RewriteRule(form, lambda op, x: op.Gelu(x, approximate="tanh"), remove_nodes=False)
        for form in forms
    )
    return int(pattern.RewriteRuleSet(list(by_tanh)).apply_to_model(model))


def _fold_batchnorm(model: Any) -> int:
    for norm in (node for node in model.graph if node.op_type == "BatchNormalization"):
        for at, value in enumerate(norm.inputs):  # the older exporter shares equal statistics
            if at and (copy := value.producer()) and copy.op_type == "Identity":
                norm.replace_input_with(at, copy.inputs[0])
        # Averaging in half precision can leave a variance just below zero, and its root is NaN.
        if (variance := norm.inputs[4]).const_value is not None:
            variance.const_value = ir.tensor(np.maximum(variance.const_value.numpy(), 0))
    return int(fuse_batchnorm_into_conv_rule.apply_to_model(model))


def _scalar(value: Any) -> float:
    """Return a constant's one number, or else NaN, which equals nothing."""
    tensor = value and ir.convenience.get_const_tensor(value)
    return float(tensor.numpy().item()) if tensor is not None and tensor.size == 1 else math.nan


_REWRITES = {
    "fuse-layernorm": _fuse_layernorm,
    "approximate-gelu": _approximate_gelu,
    "fold-batchnorm": _fold_batchnorm,
}


def measure_rewrites(
    graph: Graph, samples: list[Arrays], threads: int
) -> dict[str, dict[str, Any]]:
    """Apply each rewrite alone, and return its places, speed-up and error."""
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
