"""A torch module as a graph for any runtime. It counts only once it has agreed with torch."""

import re
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import onnx
import torch

from cookbook.backends.agreement import Agreement, measure_agreement, tolerance_for
from cookbook.backends.config import PLAIN_ONNX
from cookbook.backends.graph import Arrays, Conversion, Graph
from cookbook.backends.layers import locate_crash, locate_drift, run_graph
from cookbook.backends.onnxruntime.converter import export_onnx
from cookbook.backends.onnxruntime.rewrites import apply_rewrites
from cookbook.core.errors import CheckError, InputError, first_line, needs_extra
from cookbook.core.processes import CrashError, add_to_log, isolated, quietly
from cookbook.core.progress import announce
from cookbook.toolchain.models.modules import TorchRunner

_OPERATOR = re.compile(r"\b(?:aten|prims?|torchvision|tfl?|stablehlo|vhlo)(?:::|\.)\w+")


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
    runtime, graph = graph.settings.runtime, _as_checked_here(graph)
    expected = [TorchRunner(module, graph.inputs).run(sample) for sample in samples]
    try:
        _write(module, samples[0], graph, log, plain)
        agreement = measure_agreement(expected, _run(graph, samples, log))
        if not agreement.within(tolerance_for(graph.settings)):
            cause = _locate(module, samples, expected, graph, log)
            raise CheckError(f"it disagrees with torch ({agreement}). {cause}")
    except CheckError as error:
        raise ExportError(runtime, error, log) from error
    return agreement


def _as_checked_here(graph: Graph) -> Graph:
    """Fall back to the CPU, with a notice: a host need not have the device's GPU."""
    if graph.settings.backend != "cpu" and not graph.runner_module().find_gpu():
        kind = graph.settings.backend.title()
        announce(f"There is no {kind} device here, so the export is checked on the CPU.")
        return graph.on_cpu()
    return graph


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

    purpose = f"Exporting to {settings.runtime}"
    converter = graph.runtime.module("converter", purpose)
    extra = needs_extra(graph.runtime.host_extra, purpose)
    with tempfile.TemporaryDirectory() as scratch, extra, _failing(log):
        converter.convert(Conversion(module, examples, graph, to_onnx, Path(scratch), log))


@contextmanager
def _failing(log: Path) -> Iterator[None]:
    """Send a converter's traceback to the log, and raise a short error that names the operator."""
    try:
        yield
    except (CheckError, InputError, ModuleNotFoundError, MemoryError, OSError):
        raise
    except Exception as error:
        add_to_log(log, "".join(traceback.format_exception(error)))
        causes: list[BaseException] = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        texts = [re.sub(r"\x1b\[\d+m", "", str(cause)) for cause in reversed(causes)]
        operators = list(dict.fromkeys(_OPERATOR.findall(" ".join(texts))))[:3]
        said = first_line(texts[0]).strip(": ")[:300]
        at = f" at {', '.join(operators)}" if operators else ""
        raise CheckError(f"the converter stopped{at}: {said}") from error


def _run(graph: Graph, samples: Sequence[Arrays], log: Path) -> list[Arrays]:
    try:
        return isolated(run_graph, graph, list(samples), log=log)
    except CrashError as crash:
        where = locate_crash(graph, samples[0]) or crash.printed.last_lines()
        raise CheckError(f"the runtime crashed on the new graph, and {crash}: {where}") from crash
    except InputError as error:
        raise CheckError(error.cause) from error


def _locate(
    module: torch.nn.Module,
    samples: Sequence[Arrays],
    expected: Sequence[Arrays],
    graph: Graph,
    log: Path,
) -> str:
    """Name the first layer that drifts from a plain ONNX export, if that one agrees with torch."""
    found, tolerance = _run(graph, samples, log), tolerance_for(graph.settings)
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
            if not measure_agreement(expected, _run(reference, samples, log)).within(tolerance):
                return hint + "So does plain ONNX: is the model random, or does it keep state"
            drifting = isolated(locate_drift, reference, graph, wrong[0], wrong[0], log=log)
        except (CheckError, InputError):
            drifting = None
    return hint + (f"Layer {drifting}" if drifting else "No layer could be singled out")


class ExportError(CheckError):
    def __init__(self, runtime: str, error: CheckError, log: Path) -> None:
        self.reason = error.cause.rstrip(". ")
        super().__init__(f"The export to {runtime} failed: {self.reason}.", error.fix, log=log)
