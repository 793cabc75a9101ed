import numpy as np

from cookbook.backends.graph import checked_inputs


class ToyRunner:
    def __init__(self, graph):
        self.inputs, (self._output,) = graph.inputs, graph.outputs
        with np.load(graph.path) as stored:
            self._arrays = list(stored.values())

    def run(self, arrays):
        (x,) = checked_inputs(self.inputs, arrays).values()
        for at in range(0, len(self._arrays), 2):
            x = (np.maximum(x, 0) if at else x) @ self._arrays[at].T + self._arrays[at + 1]
        return {self._output: x}


def open_graph(graph, threads, callers, prepack_weights):
    return ToyRunner(graph)


def bare_call(runner, arrays):
    return lambda: runner.run(arrays)
