"""TFLite on the CPU: LiteRT, or its predecessor where a board has only that."""

import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from cookbook.backends.graph import Arrays, Graph, as_int32, checked_inputs, narrowed, shaped_output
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


class TfliteRunner:
    """The signature's inputs are args_0, args_1 and so on, and its outputs output_0."""

    def __init__(self, graph: Graph, threads: int, **options: Any) -> None:
        file, inputs, outputs = graph.path, graph.inputs, graph.outputs
        self.inputs, self.outputs = inputs, outputs
        self._turns = threading.Lock()
        try:
            with quietly():
                self.interpreter = tflite.Interpreter(str(file), num_threads=threads, **options)
                self.interpreter.allocate_tensors()
            # The order of the graph's own tensors is not that of the arguments.
            (signature,) = self.interpreter._get_full_signature_list().values()
            self.sinks = [signature["inputs"][f"args_{at}"] for at in range(len(inputs))]
            self.sources = [signature["outputs"][f"output_{at}"] for at in range(len(outputs))]
        except (ValueError, RuntimeError, KeyError) as error:
            raise InputError(
                f"TFLite cannot load {file} ({' '.join(str(error).split())}).",
                "Export it again, or upgrade the runtime.",
            ) from error

    def run(self, arrays: Arrays) -> Arrays:
        checked = checked_inputs(self.inputs, arrays)
        with self._turns:
            try:
                for sink, (name, array) in zip(self.sinks, checked.items(), strict=True):
                    narrow = as_int32(name, array) if array.dtype == np.int64 else array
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
    interpreter, feeds = runner.interpreter, list(zip(runner.sinks, narrowed(arrays), strict=True))

    def call() -> object:
        for sink, array in feeds:
            interpreter.set_tensor(sink, array)
        interpreter.invoke()
        return [interpreter.get_tensor(source) for source in runner.sources]

    return call
