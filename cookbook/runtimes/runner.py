"""The contract of every runtime: named arrays in, named arrays out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Runner(Protocol):
    @property
    def inputs(self) -> Mapping[str, TensorSpec]: ...

    def run(self, arrays: Arrays) -> Arrays:
        """Check the inputs, run, and return arrays that no later call changes. Thread-safe."""
        ...


def checked_inputs(specs: Mapping[str, TensorSpec], arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Contiguous arrays of exactly the expected names, shapes and types, or an error."""
    if set(arrays) != set(specs):
        raise InputError(f"The model takes the inputs {sorted(specs)}, not {sorted(arrays)}.")
    checked = {}
    for name, spec in specs.items():
        array = np.asarray(arrays[name])
        if array.shape != spec.shape:
            raise InputError(f"'{name}' must have the shape {spec.shape}, not {array.shape}.")
        if array.dtype != spec.dtype:
            raise InputError(f"'{name}' must be {spec.dtype}, not {array.dtype}. Convert it first.")
        checked[name] = np.ascontiguousarray(array)
    return checked


def run_single(runner: Runner, array: NDArray[Any]) -> NDArray[Any]:
    """Run a model that has one input and one output."""
    (name,) = runner.inputs
    (output,) = runner.run({name: array}).values()
    return output
