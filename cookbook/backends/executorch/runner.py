"""ExecuTorch's Python runtime. Unlike its C++ one, it takes torch's tensors, and so needs torch."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

import torch

from cookbook.backends.graph import Arrays, Graph, checked_inputs, shaped_output
from cookbook.core.errors import InputError
from cookbook.core.processes import quietly

with quietly():
    from executorch.extension.pybindings import portable_lib
    from executorch.runtime import Runtime

# The process has one pool of threads. Graphs take turns, and it is resized while none holds it.
_turns = threading.Lock()
_loaded: "WeakSet[ExecuTorchRunner]" = WeakSet()


class ExecuTorchRunner:
    def __init__(self, graph: Graph, threads: int) -> None:
        self.inputs, self.outputs = graph.inputs, graph.outputs
        try:
            with _turns, quietly() as printed:
                if portable_lib._threadpool_get_thread_count() != threads and not _loaded:
                    portable_lib._unsafe_reset_threadpool(threads)
                self._program = Runtime.get().load_program(graph.path.read_bytes())
                self.method = self._program.load_method("forward")
                _loaded.add(self)
        except RuntimeError as error:
            said = printed.last_lines() or error
            cause = f"ExecuTorch cannot load {graph.path} ({said})."
            raise InputError(cause, "Export it again.") from error

    def run(self, arrays: Arrays) -> Arrays:
        tensors = [torch.tensor(array) for array in checked_inputs(self.inputs, arrays).values()]
        with _turns:
            try:
                found = self.method.execute(tensors)
            except RuntimeError as error:
                # It only prints which operator failed, so run again and listen.
                with quietly() as printed, suppress(RuntimeError):
                    self.method.execute(tensors)
                at = re.search(r" in operator [\w:.]+", printed.text)
                raise InputError(f"ExecuTorch failed{at[0] if at else ''}: {error}") from error
            pairs = zip(self.outputs.items(), found, strict=True)
            return {name: shaped_output(name, spec, out.numpy()) for (name, spec), out in pairs}


def open_graph(graph: Graph, threads: int, callers: int, prepack_weights: bool) -> ExecuTorchRunner:
    return ExecuTorchRunner(graph, threads * callers)


def bare_call(runner: ExecuTorchRunner, arrays: Arrays) -> Callable[[], object]:
    tensors = [torch.tensor(array) for array in arrays.values()]
    return lambda: runner.method.execute(tensors)
