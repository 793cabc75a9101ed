"""A graph on disk, and the contract of every runtime: named arrays in, named arrays out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from cookbook.backends import RUNTIMES, Runtime
from cookbook.core.errors import InputError
from cookbook.core.files import contents_digest

if TYPE_CHECKING:
    from cookbook.backends.config import RuntimeConfig

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int | None, ...]  # None where any size will do
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


Specs = Mapping[str, TensorSpec]


class Runner(Protocol):
    @property
    def inputs(self) -> Mapping[str, TensorSpec]: ...

    def run(self, arrays: Arrays) -> Arrays:
        """Check the inputs, run, and return arrays that no later call changes. Thread-safe."""
        ...


def checked_inputs(specs: Mapping[str, TensorSpec], arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Return the arrays made contiguous. Other names, shapes or types are refused."""
    if set(arrays) != set(specs):
        raise InputError(f"The model takes the inputs {sorted(specs)}, not {sorted(arrays)}.")
    checked = {}
    for name, spec in specs.items():
        array = np.asarray(arrays[name])
        if array.shape != spec.shape and not _fits(array.shape, spec.shape):
            raise InputError(f"'{name}' must have the shape {spec.shape}, not {array.shape}.")
        if array.dtype != spec.dtype:
            raise InputError(f"'{name}' must be {spec.dtype}, not {array.dtype}.", "Convert it.")
        checked[name] = array if array.flags.c_contiguous else np.ascontiguousarray(array)
    return checked


def as_int32(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Narrow for a runtime without int64 or bool. A value that would wrap is refused."""
    if array.dtype.kind == "f" or array.dtype.name in ("uint8", "int8"):
        return array
    narrow = array.astype(np.int32)
    if not np.array_equal(narrow, array):
        raise InputError(f"'{name}' holds a value beyond 32 bits, which this runtime lacks.")
    return narrow


def shaped_output(name: str, spec: TensorSpec, array: NDArray[Any]) -> NDArray[Any]:
    """Copy into the shape and type that torch gave. Runtimes drop or add axes of size 1."""
    if [size for size in array.shape if size != 1] != [size for size in spec.shape if size != 1]:
        raise InputError(f"The output '{name}' has the shape {array.shape}, not {spec.shape}.")
    return np.array(array, spec.dtype, order="C").reshape(spec.shape)  # type: ignore[arg-type]


def _fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    fit = (size > 0 and want in (None, size) for size, want in zip(shape, wanted, strict=False))
    return len(shape) == len(wanted) and all(fit)


def run_single(runner: Runner, array: NDArray[Any]) -> NDArray[Any]:
    """Run a model that has one input and one output."""
    (name,) = runner.inputs
    (output,) = runner.run({name: array}).values()
    return output


def unit_vector(runner: Runner, tensor: NDArray[Any]) -> NDArray[np.float32]:
    """Run a tower on one input: dynamic int8 scales could span a batch and tie a vector to it."""
    vector: NDArray[np.float32] = run_single(runner, tensor)[0]
    length = float(np.linalg.norm(vector))
    if not abs(length - 1) < 1e-3:
        raise InputError(
            f"The model is broken on this machine: it gave a vector of length {length:.3g}, not 1.",
            "Build the bundle again, or try photo-search-fp32.",
        )
    return vector


@dataclass(frozen=True)
class Graph:
    path: Path
    settings: "RuntimeConfig"
    inputs: Specs
    outputs: Specs
    runtime: Runtime = field(init=False, repr=False)  # held, so that it travels to a subprocess

    def __post_init__(self) -> None:
        object.__setattr__(self, "runtime", RUNTIMES[self.settings.runtime])

    @property
    def files(self) -> list[Path]:
        return [self.path.with_name(name) for name in self.runtime.files(self.path.stem)]

    @property
    def size_mb(self) -> float:
        return sum(file.stat().st_size for file in self.files) / 1e6

    @property
    def label(self) -> str:
        settings = self.settings
        notes = [settings.backend, settings.precision, settings.dynamic and "dynamic shapes"]
        unusual = [note for note in notes if note and note not in ("cpu", "float32")]
        return ", ".join([settings.runtime, *unusual])

    def on_cpu(self) -> Self:
        return replace(self, settings=self.settings.changed(backend="cpu"))

    def open(self, threads: int, callers: int = 1, *, prepack_weights: bool = True) -> Runner:
        """Load the graph. `threads` share each run, and `callers` threads may run it at once.

        Without `prepack_weights` it may load sooner and run slower, which pays for a run or two.
        """
        if threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}.")
        runner: Runner = self.runner_module().open_graph(self, threads, callers, prepack_weights)
        return runner

    def runner_module(self) -> ModuleType:
        return self.runtime.module("runner", f"Running {self.path.name}")


def tensor_specs(arrays: Arrays) -> Specs:
    return {name: TensorSpec(array.shape, array.dtype) for name, array in arrays.items()}


def narrowed(arrays: Arrays) -> list[NDArray[Any]]:
    """Return writable copies, with int64 as int32, for a bare call of a runtime."""
    return [a.astype(np.int32) if a.dtype == np.int64 else a.copy() for a in arrays.values()]


@dataclass(frozen=True)
class Conversion:
    """What a runtime's converter is given. It writes `graph.files`, or raises `CheckError`."""

    module: Any  # in torch, which this half never imports. None where the source is ONNX
    examples: Sequence[Any]
    graph: Graph
    onnx: Callable[[], Any]  # exports the module, at the graph's opset and with its rewrites
    scratch: Path  # an empty folder
    log: Path


@dataclass(frozen=True)
class ImportedGraph:
    """What a runtime's importer finds in a file that something else wrote."""

    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    write: Callable[[Path], object]  # the graph's files, as a bundle holds them
    is_quantized: bool
    opset: int | None = None


def footprint(graph: Graph, sample: Arrays) -> tuple[float, float]:
    """Return the better of two runs on one thread in ms, and this process's peak in MB."""
    from cookbook.core.timing import own_peak_mb, time_in_turns

    times = time_in_turns({"run": graph.open(1).run}, [sample], rounds=2)
    return min(times["run"]), own_peak_mb()


def samples_digest(samples: Iterable[Arrays]) -> str:
    return contents_digest(array.tobytes() for sample in samples for array in sample.values())
