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
    shape: tuple[int | None, ...]  # None where any size will do
    dtype: np.dtype[Any]


Specs = Mapping[str, TensorSpec]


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
        if array.shape != spec.shape and not _fits(array.shape, spec.shape):
            raise InputError(f"'{name}' must have the shape {spec.shape}, not {array.shape}.")
        if array.dtype != spec.dtype:
            raise InputError(f"'{name}' must be {spec.dtype}, not {array.dtype}. Convert it first.")
        checked[name] = array if array.flags.c_contiguous else np.ascontiguousarray(array)
    return checked


def as_int32(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """For runtimes without 64-bit integers or booleans. A value that would wrap is refused."""
    if array.dtype.kind == "f":
        return array
    narrow = array.astype(np.int32)
    if not np.array_equal(narrow, array):
        raise InputError(f"'{name}' holds a value beyond 32 bits, which this runtime lacks.")
    return narrow


def shaped_output(name: str, spec: TensorSpec, array: NDArray[Any]) -> NDArray[Any]:
    """A copy in the shape and type that torch gave. Runtimes drop or add axes of size 1."""
    if [size for size in array.shape if size != 1] != [size for size in spec.shape if size != 1]:
        raise InputError(f"The output '{name}' has the shape {array.shape}, not {spec.shape}.")
    return np.array(array, spec.dtype, order="C").reshape(spec.shape)  # type: ignore[arg-type]


def _fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    sizes = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(
        size > 0 and want in (None, size) for size, want in sizes
    )


def run_single(runner: Runner, array: NDArray[Any]) -> NDArray[Any]:
    """Run a model that has one input and one output."""
    (name,) = runner.inputs
    (output,) = runner.run({name: array}).values()
    return output
