"""Reading an ONNX file that something else wrote."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from cookbook.backends.config import DEFAULT_OPSET
from cookbook.backends.graph import ImportedGraph, TensorSpec
from cookbook.backends.onnxruntime.graphs import LIMIT_GB, opset_of, save_graph, too_large_for_onnx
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
