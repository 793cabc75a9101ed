"""TFLite Micro on the host, with floats at both ends so that it compares with any other runner."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.graph import Arrays, Graph, as_int32, checked_inputs, shaped_output
from cookbook.micro.fit import LARGEST_ARENA
from cookbook.micro.interpreter import Micro
from cookbook.micro.single_op import check_layout


def quantize_values(values: NDArray[Any], tensor: Any) -> NDArray[np.int8]:
    scale, zero_point = tensor.quantization.scale[0], tensor.quantization.zeroPoint[0]
    return np.asarray(np.clip(np.rint(values / scale) + zero_point, -128, 127), np.int8)


def dequantize_values(quantized: NDArray[Any], tensor: Any) -> NDArray[Any]:
    if quantized.dtype != np.int8:
        return quantized
    scale, zero_point = tensor.quantization.scale[0], tensor.quantization.zeroPoint[0]
    return np.asarray(scale * (quantized.astype(np.float32) - zero_point), np.float32)


class MicroRunner:
    """Runs a bundle's model, whose checksum stands in for the checks that the runtime lacks."""

    def __init__(self, graph: Graph) -> None:
        check_layout()
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self._turns, self._channels_last = threading.Lock(), graph.settings.channels_last
        # Pages of the arena that it never uses cost nothing.
        self.micro = Micro(graph.path.read_bytes(), LARGEST_ARENA)

    def quantized(self, arrays: Arrays) -> list[NDArray[Any]]:
        given = zip(checked_inputs(self.inputs, arrays).items(), self.micro.inputs, strict=True)
        values = [
            quantize_values(array, tensor) if array.dtype.kind == "f" else as_int32(name, array)
            for (name, array), tensor in given
        ]
        turned = self._channels_last
        return [
            each.transpose(0, 2, 3, 1) if turned and each.ndim == 4 else each for each in values
        ]

    def run(self, arrays: Arrays) -> Arrays:
        with self._turns:
            found = self.micro.run(self.quantized(arrays))
        ends = zip(self.outputs.items(), self.micro.outputs, found, strict=True)
        return {
            name: shaped_output(name, spec, dequantize_values(values, tensor))
            for (name, spec), tensor, values in ends
        }


def open_graph(graph: Graph, threads: int, callers: int, prepack_weights: bool) -> MicroRunner:
    return MicroRunner(graph)


def bare_call(runner: MicroRunner, arrays: Arrays) -> Callable[[], object]:
    quantized = runner.quantized(arrays)
    return lambda: runner.micro.run(quantized)
