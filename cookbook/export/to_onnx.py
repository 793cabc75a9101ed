"""From a torch module to a static ONNX graph whose nodes carry their module's names."""

import ast
import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import onnx
import torch

from cookbook.core.errors import CheckError
from cookbook.runtimes.runner import TensorSpec


def export_onnx(
    module: torch.nn.Module, inputs: Mapping[str, TensorSpec], output: str, opset: int
) -> onnx.ModelProto:
    examples = tuple(torch.from_numpy(np.ones(spec.shape, spec.dtype)) for spec in inputs.values())
    with _quietly():
        program = torch.onnx.export(
            module,
            examples,
            input_names=list(inputs),
            output_names=[output],
            opset_version=opset,
            dynamo=True,
            verbose=False,
        )
    assert program
    graph: onnx.ModelProto = program.model_proto
    # Asked for an opset that it cannot reach, the exporter writes another and returns normally.
    written = next(entry.version for entry in graph.opset_import if entry.domain == "")
    if written != opset:
        raise CheckError(f"torch wrote opset {written} when asked for {opset}. Ask for {written}.")
    _name_nodes(graph.graph)
    return graph


def _name_nodes(graph: onnx.GraphProto) -> None:
    """Name each node `module:Operator`, so that a plan outlives the exporter's numbering."""
    taken: Counter[str] = Counter()
    for node in graph.node:
        notes = {note.key: note.value for note in node.metadata_props}
        scopes = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]"))
        module = scopes[-2].removeprefix("tower.") if len(scopes) > 1 else ""
        name = f"{module}:{node.op_type}"
        taken[name] += 1
        node.name = name if taken[name] == 1 else f"{module}#{taken[name]}:{node.op_type}"
        # These hold stack traces, and so the paths of the machine that exported.
        del node.metadata_props[:]
    del graph.metadata_props[:]


@contextmanager
def _quietly() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
