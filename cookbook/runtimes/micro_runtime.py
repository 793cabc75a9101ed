"""TFLite Micro on the host, with floats at both ends so that it compares with any other runner."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.tower import Tower
from cookbook.micro.fit import LARGEST_ARENA
from cookbook.micro.interpreter import Micro
from cookbook.micro.single_op import check_layout
from cookbook.runtimes.runner import Arrays, Specs, as_int32, checked_inputs, shaped_output


def to_codes(values: NDArray[Any], tensor: Any) -> NDArray[np.int8]:
    scale, zero = tensor.quantization.scale[0], tensor.quantization.zeroPoint[0]
    codes: NDArray[np.int8] = np.clip(np.rint(values / scale) + zero, -128, 127).astype(np.int8)
    return codes


def from_codes(codes: NDArray[Any], tensor: Any) -> NDArray[np.float32]:
    scale, zero = tensor.quantization.scale[0], tensor.quantization.zeroPoint[0]
    return np.asarray(scale * (codes.astype(np.float32) - zero), np.float32)


class MicroRunner:
    """For a model from a bundle, whose checksum stands in for the checks that the runtime lacks."""

    def __init__(
        self, file: Path, inputs: Specs, outputs: Specs, settings: Tower, *, threads: int
    ) -> None:
        check_layout()
        self.inputs, self._outputs = inputs, outputs
        self._turns = threading.Lock()
        # Pages of the arena that it never uses cost nothing.
        self.micro = Micro(file.read_bytes(), LARGEST_ARENA)

    def codes(self, arrays: Arrays) -> list[NDArray[Any]]:
        given = zip(checked_inputs(self.inputs, arrays).items(), self.micro.inputs, strict=True)
        return [
            to_codes(array, tensor) if array.dtype.kind == "f" else as_int32(name, array)
            for (name, array), tensor in given
        ]

    def run(self, arrays: Arrays) -> Arrays:
        with self._turns:
            found = self.micro.run(self.codes(arrays))
        ends = zip(self._outputs.items(), self.micro.outputs, found, strict=True)
        return {
            name: shaped_output(name, spec, from_codes(c, tensor) if c.dtype == np.int8 else c)
            for (name, spec), tensor, c in ends
        }
