"""Running a converter, and then its graph, so that each failure is short and names its cause."""

import re
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cookbook.backends.agreement import (
    SPLIT_THE_OUTPUT,
    Agreement,
    dead_channels,
    measure_agreement,
    tolerance_for,
)
from cookbook.backends.graph import Arrays, Conversion, Graph
from cookbook.backends.layers import locate_crash, run_graph
from cookbook.core.errors import CheckError, InputError, first_line, needs_extra
from cookbook.core.processes import CrashError, add_to_log, isolated
from cookbook.core.progress import announce

_OPERATOR = re.compile(r"\b(?:aten|prims?|torchvision|tfl?|stablehlo|vhlo)(?:::|\.)\w+")


class ExportError(CheckError):
    def __init__(self, runtime: str, error: CheckError, log: Path) -> None:
        self.reason = error.cause.rstrip(". ")
        super().__init__(f"The export to {runtime} failed: {self.reason}.", error.fix, log=log)


def write_graph(
    graph: Graph, module: Any, examples: Sequence[Any], onnx: Callable[[], Any], log: Path
) -> None:
    """Run the runtime's converter. The arguments are those of a `Conversion`."""
    name = graph.settings.runtime
    for end, spec in (*graph.inputs.items(), *graph.outputs.items()):
        if spec.dtype.name in ("uint8", "int8") and not graph.runtime.has_bytes:
            fix = "Make it float32, and convert it in the app."
            raise CheckError(f"'{end}' is {spec.dtype}, which {name} does not take", fix)
    purpose = f"Exporting to {name}"
    converter = graph.runtime.module("converter", purpose)
    extra = needs_extra(graph.runtime.host_extra, purpose)
    with tempfile.TemporaryDirectory() as scratch, extra, _failing(log):
        converter.convert(Conversion(module, examples, graph, onnx, Path(scratch), log))


def held_to(
    expected: Sequence[Arrays],
    found: Sequence[Arrays],
    graph: Graph,
    explain: Callable[[Agreement], str],
) -> Agreement:
    """Return the agreement if it is within the graph's tolerance, and no channel is lost."""
    agreement = measure_agreement(expected, found)
    if not agreement.within(tolerance_for(graph.settings)):
        raise CheckError(explain(agreement))
    if lost := dead_channels(expected, found):
        raise CheckError(f"the output {lost}", SPLIT_THE_OUTPUT)
    return agreement


def as_checked_here(graph: Graph) -> Graph:
    """Fall back to the CPU, with a notice: a host need not have the device's GPU."""
    if graph.settings.backend != "cpu" and not graph.runner_module().find_gpu():
        kind = graph.settings.backend.title()
        announce(f"There is no {kind} device here, so the export is checked on the CPU.")
        return graph.on_cpu()
    return graph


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


def run_isolated(graph: Graph, samples: Sequence[Arrays], log: Path) -> list[Arrays]:
    try:
        return isolated(run_graph, graph, list(samples), log=log)
    except CrashError as crash:
        where = locate_crash(graph, samples[0]) or crash.printed.last_lines()
        raise CheckError(f"the runtime crashed on the new graph, and {crash}: {where}") from crash
    except InputError as error:
        raise CheckError(error.cause) from error
