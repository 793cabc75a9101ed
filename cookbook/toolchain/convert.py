"""A torch module as a graph for any runtime. It counts only once it has agreed with torch."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx
import torch

from cookbook.backends.agreement import Agreement, measure_agreement, tolerance_for
from cookbook.backends.config import PLAIN_ONNX
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import locate_drift
from cookbook.backends.onnxruntime.converter import export_onnx
from cookbook.backends.onnxruntime.rewrites import apply_rewrites
from cookbook.core.errors import CheckError, InputError
from cookbook.core.processes import isolated, quietly
from cookbook.toolchain.checked import (
    ExportError,
    as_checked_here,
    held_to,
    run_isolated,
    write_graph,
)
from cookbook.toolchain.models.modules import TorchRunner


def convert(
    module: torch.nn.Module,
    samples: Sequence[Arrays],
    graph: Graph,
    log: Path,
    plain: Path | None = None,
) -> Agreement:
    """Write `graph`, and run it on all `samples` in another process.

    `plain` is the module's plain ONNX export, if one is at hand. It spares tracing it again.
    """
    runtime, graph = graph.settings.runtime, as_checked_here(graph)
    expected = [TorchRunner(module, graph.inputs).run(sample) for sample in samples]

    def explain(agreement: Agreement) -> str:
        cause = _locate(module, samples, expected, graph, log)
        return f"it disagrees with torch ({agreement}). {cause}"

    try:
        _write(module, samples[0], graph, log, plain)
        return held_to(expected, run_isolated(graph, samples, log), graph, explain)
    except CheckError as error:
        raise ExportError(runtime, error, log) from error


def _write(
    module: torch.nn.Module, example: Arrays, graph: Graph, log: Path, plain: Path | None = None
) -> None:
    settings = graph.settings
    examples = [torch.tensor(array) for array in example.values()]

    def to_onnx() -> onnx.ModelProto:
        assert settings.opset
        ends, dynamic = (list(graph.inputs), list(graph.outputs)), bool(settings.dynamic)
        if plain and settings.opset == PLAIN_ONNX.opset and not dynamic:
            model = onnx.load(plain)
        else:
            with quietly(log):
                model = export_onnx(module, examples, *ends, settings.opset, dynamic=dynamic)
        return apply_rewrites(model, settings.rewrites or ())[0]

    write_graph(graph, module, examples, to_onnx, log)


def _locate(
    module: torch.nn.Module,
    samples: Sequence[Arrays],
    expected: Sequence[Arrays],
    graph: Graph,
    log: Path,
) -> str:
    """Name the first layer that drifts from a plain ONNX export, if that one agrees with torch."""
    found, tolerance = run_isolated(graph, samples, log), tolerance_for(graph.settings)
    wrong = [
        sample
        for sample, a, b in zip(samples, expected, found, strict=True)
        if not measure_agreement([a], [b]).within(tolerance)
    ]
    branches = "It is right on the example, so the model may branch on its input's values. "
    hint = "" if wrong[0] is samples[0] else branches
    with tempfile.TemporaryDirectory() as folder:
        reference = replace(graph, path=Path(folder, "reference.onnx"), settings=PLAIN_ONNX)
        try:
            _write(module, samples[0], reference, log)
            if not measure_agreement(expected, run_isolated(reference, samples, log)).within(
                tolerance
            ):
                return hint + "So does plain ONNX: is the model random, or does it keep state"
            drifting = isolated(locate_drift, reference, graph, wrong[0], wrong[0], log=log)
        except (CheckError, InputError):
            drifting = None
    return hint + (f"Layer {drifting}" if drifting else "No layer could be singled out")
