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

from cookbook.core.errors import CheckError, InputError, needs_extra
from cookbook.core.isolation import CrashError, isolated
from cookbook.core.progress import announce
from cookbook.core.quiet import add_to_log, quietly
from cookbook.core.tower import PLAIN_ONNX
from cookbook.export import to_onnx
from cookbook.export.graph_file import in_float16, save_graph
from cookbook.export.to_mnn import export_mnn, keep_gelu_exact, keep_last_names
from cookbook.inspection.diagnosis import locate_crash, locate_drift, run_graph
from cookbook.inspection.rewrites import apply_rewrites
from cookbook.measure.agreement import Agreement, measure_agreement, tolerance_for
from cookbook.models.torch_runner import TorchRunner
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays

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
        said = str(error).rstrip(". ")
        raise CheckError(f"The export to {runtime} failed: {said}. The log is {log}") from error
    return agreement


def _as_checked_here(graph: Graph) -> Graph:
    """A host need not have the device's GPU."""
    if graph.settings.backend == "vulkan":
        graph.runner_class()
        from cookbook.runtimes.ncnn_runtime import vulkan_device

        if not vulkan_device():
            announce("There is no Vulkan device here, so the export is checked on the CPU.")
            return graph.on_cpu()
    return graph


def _write(
    module: torch.nn.Module, example: Arrays, graph: Graph, log: Path, plain: Path | None = None
) -> None:
    settings = graph.settings
    examples = [torch.tensor(array) for array in example.values()]
    purpose = f"Exporting to {settings.runtime}"
    with tempfile.TemporaryDirectory() as folder, needs_extra("convert", purpose), _failing(log):
        onnx_file = None
        if settings.opset:
            ends, dynamic = (list(graph.inputs), list(graph.outputs)), bool(settings.dynamic)
            if plain and settings.opset == PLAIN_ONNX.opset and not dynamic:
                model = onnx.load(plain)
            else:
                with quietly(log):
                    model = to_onnx.export_onnx(
                        module, examples, *ends, settings.opset, dynamic=dynamic
                    )
            model = apply_rewrites(model, settings.rewrites or ())[0]
            if settings.runtime == "onnxruntime":
                half = settings.precision == "float16"
                save_graph(in_float16(model) if half else model, graph.path)
                return
            to_onnx.name_tensors(model.graph)
            if settings.runtime == "mnn":
                keep_gelu_exact(model.graph)
                keep_last_names(model.graph)
            onnx.save(model, onnx_file := Path(folder, "net.onnx"))
            del model
        if settings.runtime == "ncnn":
            from cookbook.export.to_ncnn import export_ncnn

            export_ncnn(module, examples, graph, onnx_file, log)
        elif onnx_file:
            export_mnn(onnx_file, graph, log)
        else:
            from cookbook.export.to_tflite import export_tflite

            export_tflite(module, examples, graph.path, log)


@contextmanager
def _failing(log: Path) -> Iterator[None]:
    """Converters raise pages of any kind. The pages go to the log, and the operator to the user."""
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
        first_line = texts[0].strip().partition("\n")[0].strip(": ")[:300]
        at = f" at {', '.join(operators)}" if operators else ""
        raise CheckError(f"the converter stopped{at}: {first_line}") from error


def _run(graph: Graph, samples: Sequence[Arrays], log: Path) -> list[Arrays]:
    try:
        return isolated(run_graph, graph, list(samples), log=log)
    except CrashError as crash:
        where = locate_crash(graph, samples[0]) or crash.printed.last_lines()
        raise CheckError(
            f"the runtime crashed on the converted graph, and {crash}: {where}"
        ) from crash
    except InputError as error:
        raise CheckError(str(error).partition(" Export it again")[0]) from error


def _locate(
    module: torch.nn.Module,
    samples: Sequence[Arrays],
    expected: Sequence[Arrays],
    graph: Graph,
    log: Path,
) -> str:
    """Against a plain ONNX export, if that one agrees with torch."""
    found, tolerance = _run(graph, samples, log), tolerance_for(graph.settings)
    wrong = [
        sample
        for sample, a, b in zip(samples, expected, found, strict=True)
        if not measure_agreement([a], [b]).within(tolerance)
    ]
    if wrong[0] is not samples[0]:
        hint = "It is right on the example, so the model may branch on its input's values. "
    else:
        hint = ""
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
