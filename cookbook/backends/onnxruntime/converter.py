"""ONNX, with nodes named after their torch modules."""

import ast
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import onnx
import torch

from cookbook.backends.graph import Conversion
from cookbook.backends.onnxruntime.graphs import in_float16, opset_of, save_graph
from cookbook.core.errors import CheckError

_FIRST_DYNAMO_OPSET = 18


def export_onnx(
    module: torch.nn.Module,
    examples: Sequence[torch.Tensor],
    inputs: Sequence[str],
    outputs: Sequence[str],
    opset: int,
    *,
    dynamic: bool = False,
) -> onnx.ModelProto:
    """Export with torch's dynamo exporter, or below opset 18 with its older, tracing one."""
    arguments = tuple(examples)
    names: Any = {"input_names": [*inputs], "output_names": [*outputs], "opset_version": opset}
    if opset >= _FIRST_DYNAMO_OPSET:
        shapes: Any = None
        if dynamic:
            arguments, shapes = _with_free_axes(arguments)
        options = {"dynamo": True, "verbose": False, "dynamic_shapes": shapes, **names}
        program = torch.onnx.export(module, arguments, **options)
        assert program
        # It names a value after its operator, such as "embedding", even if an output is called so.
        for value in (value for node in program.model.graph for value in node.outputs):
            if value.name in (*inputs, *outputs) and not value.is_graph_output():
                value.name = f"{value.name}/inner"
        graph: onnx.ModelProto = program.model_proto
    else:
        file, free = io.BytesIO(), {name: [0] for name in inputs} if dynamic else None
        torch.onnx.export(module, arguments, file, dynamo=False, dynamic_axes=free, **names)  # type: ignore[arg-type]
        graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(file.getvalue()))
    # Asked for an opset that it cannot reach, the exporter writes another and returns normally.
    if (written := opset_of(graph)) != opset:
        raise CheckError(f"torch wrote opset {written}, not {opset}.", f"Ask for {written}.")
    _name_nodes(graph.graph)
    return graph


def _with_free_axes(examples: Sequence[torch.Tensor]) -> tuple[tuple[torch.Tensor, ...], Any]:
    """Free every axis that the model allows. A batch of 1 would be taken for a constant."""
    doubled = tuple(torch.cat([x, x]) if x.ndim > 1 and len(x) == 1 else x for x in examples)
    shapes = torch.export.ShapesCollection()
    for example in doubled:
        shapes[example] = dict.fromkeys(range(example.ndim), torch.export.Dim.AUTO)
    return doubled, shapes


def _name_nodes(graph: onnx.GraphProto) -> None:
    """Name each node `module:Operator`, so that a plan outlives the exporter's numbering."""
    taken: Counter[str] = Counter()
    for node in graph.node:
        module = re.sub(r"^(tower(\.|$))+", "", _module_of(node))
        name = f"{module}:{node.op_type}"
        taken[name] += 1
        node.name = name if taken[name] == 1 else f"{module}#{taken[name]}:{node.op_type}"
        # These hold stack traces, and so the paths of the machine that exported.
        del node.metadata_props[:]
        node.doc_string = ""
    del graph.metadata_props[:]


def _module_of(node: onnx.NodeProto) -> str:
    # A convolution with its batch norm folded in would be named for the batch norm.
    if node.op_type == "Conv" and node.input[1].endswith(".weight"):
        return str(node.input[1].removesuffix(".weight"))
    notes = {note.key: note.value for note in node.metadata_props}
    if scopes := ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]")):
        return str(scopes[-2]) if len(scopes) > 1 else ""
    path: list[str] = []  # the older exporter writes /tower/features/features.0/features.0.1/Conv
    for scope in node.name.split("/")[1:-1]:
        names = scope.split(".")
        shared = max(n for n in range(len(names)) if not n or path[-n:] == names[:n])
        path += names[shared:]
    return ".".join(path)


def convert(job: Conversion) -> None:
    model = job.onnx()
    half = job.graph.settings.precision == "float16"
    save_graph(in_float16(model) if half else model, job.graph.path)
