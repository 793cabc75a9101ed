"""Reading an ONNX file that something else wrote."""

import math
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from cookbook.backends.config import DEFAULT_OPSET
from cookbook.backends.graph import ImportedGraph, TensorSpec
from cookbook.backends.onnxruntime.graphs import (
    LIMIT_GB,
    attributes_of,
    has_subgraphs,
    opset_of,
    save_graph,
    too_large_for_onnx,
)
from cookbook.core.errors import InputError, first_line

_INT8_OPSET = 18
_INTEGER_OPERATORS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")


def files_of(path: Path) -> list[Path]:
    """Return the file, and those beside it that hold its weights."""
    tensors = _load(path, with_weights=False).graph.initializer
    names = {
        note.value for each in tensors for note in each.external_data if note.key == "location"
    }
    files = [path, *(path.parent / name.lstrip("/") for name in sorted(names))]
    for file in files:
        if not file.is_file() or ".." in file.relative_to(path.parent).parts:
            raise InputError(f"{path} keeps its weights in {file.name}.", "Copy that beside it.")
    if sum(file.stat().st_size for file in files) > LIMIT_GB * 1e9:
        raise too_large_for_onnx(path)
    return files


def read(path: Path) -> ImportedGraph:
    model = _load(path, with_weights=True)
    if opset_of(model) < _INT8_OPSET:
        with suppress(RuntimeError):  # it then runs and converts as it is, and cannot be quantized
            model = onnx.version_converter.convert_version(model, DEFAULT_OPSET)
    _plain_weights(model.graph)
    _name_nodes(model.graph)
    is_quantized = any(node.op_type in _INTEGER_OPERATORS for node in model.graph.node)
    if not is_quantized and opset_of(model) >= _INT8_OPSET and not has_subgraphs(model.graph):
        model = _as_exported_today(model)
    inputs, outputs = (_specs(path, ends) for ends in (model.graph.input, model.graph.output))
    return ImportedGraph(inputs, outputs, partial(save_graph, model), is_quantized, opset_of(model))


def _load(path: Path, *, with_weights: bool) -> onnx.ModelProto:
    if path.stat().st_size > LIMIT_GB * 1e9:
        raise too_large_for_onnx(path)
    try:
        model = onnx.load(path, "protobuf", load_external_data=with_weights)
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        cause = f"{path} is no whole ONNX model ({first_line(error)})."
        raise InputError(cause, "Copy or export it again.") from error
    if not model.graph.node:
        raise InputError(f"{path} holds no ONNX graph.", "Copy or export it again.")
    return model


def _plain_weights(graph: onnx.GraphProto) -> None:
    """Old exporters list weights among the inputs too, where no runtime may fold them."""
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [end for end in graph.input if end.name not in constants]
    del graph.input[:]
    graph.input.extend(inputs)


def _as_exported_today(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give it what a repair looks for: constants as weights, HardSwish as one node, and shapes."""
    graph = model.graph
    uses = Counter(tensor for node in graph.node for tensor in node.input)
    uses.update(end.name for end in graph.output)
    ends, gates, dropped = {end.name for end in graph.output}, {}, set()
    for node in graph.node:
        given = attributes_of(node) if node.op_type in ("Constant", "HardSigmoid") else {}
        if "value" in given and node.output[0] not in ends:
            graph.initializer.append(given["value"])
            graph.initializer[-1].name = node.output[0]
            dropped.add(node.name)
        elif math.isclose(given.get("alpha", 0), 1 / 6, rel_tol=1e-6):
            if given.get("beta", 0.5) == 0.5 and uses[node.output[0]] == 1:
                gates[frozenset((*node.input, *node.output))] = node
        elif node.op_type == "Mul" and (gate := gates.get(frozenset(node.input))):
            node.op_type, node.input[:] = "HardSwish", gate.input
            dropped.add(gate.name)
    for at in reversed(range(len(graph.node))):
        if graph.node[at].name in dropped:
            del graph.node[at]
    return onnx.shape_inference.infer_shapes(model)


def _name_nodes(graph: onnx.GraphProto) -> None:
    """A plan names layers by their nodes, which the format lets go without a name."""
    taken: set[str] = set()
    for at, node in enumerate(graph.node):
        if not node.name or node.name in taken:
            node.name = f"{node.op_type}_{at}"
        taken.add(node.name)


def _specs(path: Path, ends: "list[onnx.ValueInfoProto]") -> dict[str, TensorSpec]:
    specs = {}
    for end in ends:
        if not (tensor := end.type.tensor_type).elem_type:
            raise InputError(
                f"'{end.name}' of {path} is no tensor.", "Export it with tensors only."
            )
        shape = tuple(max(axis.dim_value, 0) or None for axis in tensor.shape.dim)
        specs[end.name] = TensorSpec(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return specs
