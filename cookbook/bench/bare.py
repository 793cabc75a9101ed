"""Each runtime called as its own examples do, with no guard: the peer of our runners."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays


def bare_call(graph: Graph, runner: Any, arrays: Arrays) -> Callable[[], object]:
    """On the runner's own loaded model, so that only the calls differ."""
    runtime = graph.settings.runtime
    if runtime == "onnxruntime":
        return lambda: runner.session.run(None, arrays)
    if runtime == "tflite-micro":
        codes = runner.codes(arrays)
        return lambda: runner.micro.run(codes)
    narrow = {n: a.astype(np.int32) if a.dtype == np.int64 else a.copy() for n, a in arrays.items()}
    return {"ncnn": _ncnn, "mnn": _mnn, "tflite": _tflite}[runtime](graph, runner, narrow)


def _ncnn(graph: Graph, runner: Any, arrays: Arrays) -> Callable[[], object]:
    import ncnn

    def call() -> object:
        with runner.net.create_extractor() as extractor:
            for at, array in enumerate(arrays.values()):
                axis = runner.batch_axes[f"in{at}"]
                extractor.input(f"in{at}", ncnn.Mat(array, batch_index=axis).clone())
            return [np.array(extractor.extract(f"out{at}")[1]) for at in range(len(graph.outputs))]

    return call


def _mnn(graph: Graph, runner: Any, arrays: Arrays) -> Callable[[], object]:
    from cookbook.runtimes.mnn_runtime import host_tensor, read_tensor

    interpreter, session = runner.interpreter, runner.session
    sinks, sources = (
        interpreter.getSessionInputAll(session),
        interpreter.getSessionOutputAll(session),
    )
    floats = {name: spec.dtype.kind == "f" for name, spec in graph.outputs.items()}

    def call() -> object:
        for name, sink in sinks.items():
            sink.copyFrom(host_tensor(arrays[name]))
        interpreter.runSession(session)
        return [read_tensor(sources[name], is_float=kind) for name, kind in floats.items()]

    return call


def _tflite(graph: Graph, runner: Any, arrays: Arrays) -> Callable[[], object]:
    interpreter, values = runner.interpreter, list(arrays.values())
    sinks = {
        tensor["index"]: values[int(tensor["name"].partition(":")[0].rpartition("_")[2])]
        for tensor in interpreter.get_input_details()
    }
    sources = [tensor["index"] for tensor in interpreter.get_output_details()]

    def call() -> object:
        for sink, array in sinks.items():
            interpreter.set_tensor(sink, array)
        interpreter.invoke()
        return [interpreter.get_tensor(source) for source in sources]

    return call
