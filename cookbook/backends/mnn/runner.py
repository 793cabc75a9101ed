"""MNN on the CPU. Never import MNN.tools: that runs pip, and reports the machine's id."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.graph import Arrays, Graph, as_int32, checked_inputs, narrowed, shaped_output
from cookbook.core.errors import InputError
from cookbook.core.processes import quietly

with quietly():
    import MNN

_AGAIN = "Export it again."
_LOW_MEMORY = 2  # without it, int8 weights become floats as they load. The word "low" is ignored.


def host_tensor(array: NDArray[Any]) -> Any:
    kind = MNN.Halide_Type_Float if array.dtype.kind == "f" else MNN.Halide_Type_Int
    return MNN.Tensor(array.shape, kind, array, MNN.Tensor_DimensionType_Caffe)


def read_tensor(tensor: Any, *, is_float: bool) -> NDArray[Any]:
    """Copy out through a plain tensor, because the session's may have its channels packed by 4."""
    kind = MNN.Halide_Type_Float if is_float else MNN.Halide_Type_Int
    host = MNN.Tensor(tensor.getShape(), kind, MNN.Tensor_DimensionType_Caffe)
    tensor.copyToHostTensor(host)
    return np.array(host.getNumpyData()).reshape(tensor.getShape())


class MnnRunner:
    def __init__(self, graph: Graph, threads: int, keep: tuple[str, ...] = ()) -> None:
        """Load the graph. The tensors named in `keep` can still be read after a run."""
        file, inputs, outputs, settings = graph.path, graph.inputs, graph.outputs, graph.settings
        self.inputs, self.outputs = inputs, outputs
        self._turns = threading.Lock()
        precision = "low" if settings.precision == "float16" else "high"
        config: dict[str, Any] = {"backend": "CPU", "precision": precision, "numThread": threads}
        if keep:
            config["saveTensors"] = keep
        if settings.quantization and settings.quantization.activations != "static":
            config["memory"] = _LOW_MEMORY
        try:
            with quietly() as printed:
                self.interpreter = MNN.Interpreter(str(file))
                self.session = self.interpreter.createSession(config)
                self.sinks = self.interpreter.getSessionInputAll(self.session)
                self.sources = self.interpreter.getSessionOutputAll(self.session)
        except Exception as error:  # it raises nothing more specific
            said = printed.last_lines() or error
            raise InputError(f"MNN cannot load {file} ({said}).", _AGAIN) from error
        # MNN copies as many bytes as its own tensor has, whatever it is given.
        for name, sink in self.sinks.items():
            if name not in inputs or tuple(sink.getShape()) != inputs[name].shape:
                raise InputError(f"{file} takes '{name}' as {sink.getShape()}.", _AGAIN)
        if lacking := set(outputs) - set(self.sources):
            raise InputError(f"{file} has no output '{min(lacking)}'.", _AGAIN)

    def run(self, arrays: Arrays) -> Arrays:
        with self._turns:
            self.feed(arrays)
            if status := self.interpreter.runSession(self.session):
                raise InputError(f"MNN could not run the graph (code {status}).", _AGAIN)
            found = self.read_outputs()
        return {name: shaped_output(name, self.outputs[name], found[name]) for name in found}

    def read_outputs(self) -> Arrays:
        floats = {name: spec.dtype.kind == "f" for name, spec in self.outputs.items()}
        return {name: read_tensor(self.sources[name], is_float=floats[name]) for name in floats}

    def feed(self, arrays: Arrays) -> None:
        for name, array in checked_inputs(self.inputs, arrays).items():
            if name in self.sinks:  # the converter drops an input that nothing reads
                alive = as_int32(name, array)
                self.sinks[name].copyFrom(host_tensor(alive))


def open_graph(graph: Graph, threads: int, callers: int, prepack_weights: bool) -> MnnRunner:
    return MnnRunner(graph, threads * callers)  # callers take turns, so a run gets their cores too


def bare_call(runner: MnnRunner, arrays: Arrays) -> Callable[[], object]:
    values = dict(zip(arrays, narrowed(arrays), strict=True))

    def call() -> object:
        for name, sink in runner.sinks.items():
            sink.copyFrom(host_tensor(values[name]))
        runner.interpreter.runSession(runner.session)
        return runner.read_outputs()

    return call
