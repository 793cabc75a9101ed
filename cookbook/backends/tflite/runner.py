"""TFLite on the CPU: LiteRT, or its predecessor where a board has only that."""

import threading
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.backends.graph import Arrays, Graph, as_int32, checked_inputs, shaped_output
from cookbook.core.errors import InputError
from cookbook.core.processes import quietly

try:
    from ai_edge_litert import interpreter as tflite
except ModuleNotFoundError as missing:
    if not find_spec("tflite_runtime"):
        raise
    if not np.__version__.startswith("1."):  # it would import, and fail later with a SystemError
        fix = "Install ai-edge-litert, or 'numpy<2'."
        raise InputError("tflite-runtime does not work with numpy 2.", fix) from missing
    from tflite_runtime import interpreter as tflite


OpResolverType = tflite.OpResolverType


def open_interpreter(file: Path, threads: int, **options: Any) -> Any:
    try:
        with quietly():
            interpreter = tflite.Interpreter(str(file), num_threads=threads, **options)
            interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"TFLite cannot load {file} ({' '.join(str(error).split())}).",
            "Export it again, or upgrade the runtime.",
        ) from error
    return interpreter


def ends_of(interpreter: Any) -> tuple[list[int], list[int]]:
    """Return the indices of the inputs and of the outputs.

    litert-torch's signature has args_0 and output_0 and so on, which the graph lists in any order.
    """
    signature: dict[str, dict[str, int]]
    signature = next(iter(interpreter._get_full_signature_list().values()), {})

    def end(key: str, prefix: str, listed: list[dict[str, Any]]) -> list[int]:
        named = [signature.get(key, {}).get(f"{prefix}_{at}", -1) for at in range(len(listed))]
        return [int(each["index"]) for each in listed] if -1 in named else named

    sinks = end("inputs", "args", interpreter.get_input_details())
    return sinks, end("outputs", "output", interpreter.get_output_details())


class TfliteRunner:
    def __init__(self, graph: Graph, threads: int, **options: Any) -> None:
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self._turns = threading.Lock()
        self.interpreter = open_interpreter(graph.path, threads, **options)
        self.sinks, self.sources = ends_of(self.interpreter)
        if (len(self.sinks), len(self.sources)) != (len(self.inputs), len(self.outputs)):
            cause = f"TFLite cannot load {graph.path}: it has other inputs or outputs."
            raise InputError(cause, "Export it again.")
        self.types = {each["index"]: each["dtype"] for each in self.interpreter.get_input_details()}

    def run(self, arrays: Arrays) -> Arrays:
        checked = checked_inputs(self.inputs, arrays)
        with self._turns:
            try:
                for sink, (name, array) in zip(self.sinks, checked.items(), strict=True):
                    narrow = as_int32(name, array) if self.types[sink] == np.int32 else array
                    self.interpreter.set_tensor(sink, narrow)
                self.interpreter.invoke()
            except RuntimeError as error:
                raise InputError(f"TFLite failed on these inputs: {error}") from error
            return {
                name: shaped_output(name, spec, self.interpreter.get_tensor(source))
                for source, (name, spec) in zip(self.sources, self.outputs.items(), strict=True)
            }


def open_graph(graph: Graph, threads: int, callers: int, prepack_weights: bool) -> TfliteRunner:
    return TfliteRunner(graph, threads * callers)  # callers take turns, so a run gets their cores


def bare_call(runner: TfliteRunner, arrays: Arrays) -> Callable[[], object]:
    interpreter, given = runner.interpreter, zip(runner.sinks, arrays.values(), strict=True)
    feeds = [(sink, array.astype(runner.types[sink])) for sink, array in given]

    def call() -> object:
        for sink, array in feeds:
            interpreter.set_tensor(sink, array)
        interpreter.invoke()
        return [interpreter.get_tensor(source) for source in runner.sources]

    return call
