"""A graph on disk with all that is needed to run it, whichever runtime it is for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Self

import numpy as np

from cookbook.core.bundle import NETWORK, tower_files
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.graph_files import graph_files
from cookbook.core.network_snapshot import NetworkSnapshot, Tensor
from cookbook.core.snapshot import Side, Snapshot
from cookbook.core.tower import Tower
from cookbook.runtimes.runner import Runner, Specs, TensorSpec

_USUAL = ("cpu", "float32")
_RUNNERS = {
    "onnxruntime": ("onnx_runtime", "OnnxRunner"),
    "ncnn": ("ncnn_runtime", "NcnnRunner"),
    "mnn": ("mnn_runtime", "MnnRunner"),
    "tflite": ("tflite_runtime", "TfliteRunner"),
    "tflite-micro": ("micro_runtime", "MicroRunner"),
}


@dataclass(frozen=True)
class Graph:
    path: Path
    settings: Tower
    inputs: Specs
    outputs: Specs

    @property
    def files(self) -> list[Path]:
        names = graph_files(self.path.stem, self.settings.runtime)
        return [self.path.with_name(name) for name in names]

    @property
    def size_mb(self) -> float:
        return sum(file.stat().st_size for file in self.files) / 1e6

    @property
    def label(self) -> str:
        settings = self.settings
        notes = [note for note in (settings.backend, settings.precision) if note not in _USUAL]
        return ", ".join([settings.runtime, *notes, *["dynamic shapes"][: bool(settings.dynamic)]])

    def on_cpu(self) -> Self:
        return replace(self, settings=self.settings.changed(backend="cpu"))

    def open(self, threads: int, callers: int = 1, *, brief: bool = False) -> Runner:
        """`threads` share each run. Where `callers` must take turns, a run gets their cores too."""
        if threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}.")
        runner, runtime = self.runner_class(), self.settings.runtime
        if runtime == "onnxruntime":
            return runner(self.path, threads=threads, callers=callers, brief=brief)
        if runtime != "ncnn":
            threads *= callers
        return runner(self.path, self.inputs, self.outputs, self.settings, threads=threads)

    def runner_class(self) -> Callable[..., Runner]:
        """Only the runtime that is asked for is imported."""
        module, name = _RUNNERS[self.settings.runtime]
        extra = self.settings.runtime.replace("tflite-micro", "micro")
        with needs_extra(extra, f"Running {self.path.name}"):
            runner: Callable[..., Runner] = getattr(import_module(f"{__package__}.{module}"), name)
        return runner


def tower_inputs(snapshot: Snapshot, side: Side) -> dict[str, TensorSpec]:
    if side == "image":
        shape = (1, 3, snapshot.preprocessing.height, snapshot.preprocessing.width)
        return {"pixels": TensorSpec(shape, np.dtype(np.float32))}
    return {"tokens": TensorSpec((1, snapshot.tokenizer.length), np.dtype(np.int64))}


def tower_graph(snapshot: Snapshot, side: Side, folder: Path) -> Graph:
    outputs = {"vector": TensorSpec((1, snapshot.model.dimension), np.dtype(np.float32))}
    path = folder / tower_files(snapshot, side)[0]
    return Graph(path, snapshot.tower(side), tower_inputs(snapshot, side), outputs)


def network_graph(snapshot: NetworkSnapshot, folder: Path) -> Graph:
    path = folder / graph_files(NETWORK, snapshot.graph.runtime)[0]
    return Graph(path, snapshot.graph, _specs(snapshot.inputs), _specs(snapshot.outputs))


def _specs(tensors: Sequence[Tensor]) -> dict[str, TensorSpec]:
    return {tensor.name: TensorSpec(tensor.shape, np.dtype(tensor.dtype)) for tensor in tensors}
