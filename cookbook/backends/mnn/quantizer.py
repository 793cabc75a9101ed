"""Int8 for MNN: its converter rounds the layers that a file of ours lists, by our scales.

The layers are read from the flatbuffer, where linear ones are convolutions too.
"""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.config import Quantization
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.mnn.converter import run_converter
from cookbook.backends.mnn.model_file import BIAS, CONVOLUTION, DEPTHWISE, WEIGHTS, ModelFile
from cookbook.backends.mnn.runner import MnnRunner, read_tensor
from cookbook.backends.quantizer import (
    Quantizer,
    QuantLayer,
    int8_layers,
    numbered,
    qparams_of,
    round_channels,
)

_WAS_LINEAR = "__matmul_converted"
_INT8 = {"bits": 8, "clampMin": -127, "clampMax": 127}


@dataclass(frozen=True)
class Convolution:
    name: str
    reads: str
    writes: str
    weights: NDArray[np.float32]  # a row for each output channel
    bias: NDArray[np.float32]

    @property
    def is_spatial(self) -> bool:
        return not self.name.endswith(_WAS_LINEAR)


def read_convolutions(file: ModelFile) -> dict[str, Convolution]:
    """Return them by their names as layers."""
    found = []
    for operator in (each for each in file.operators if each.kind in (CONVOLUTION, DEPTHWISE)):
        weights, bias = (operator.main.array(field, "<f4") for field in (WEIGHTS, BIAS))
        if len(operator.reads) == 1 and weights.size and bias.size:
            reads, writes = file.tensors[operator.reads[0]], file.tensors[operator.writes[0]]
            rows = weights.reshape(len(bias), -1)
            found.append(Convolution(operator.name, reads, writes, rows, bias))
    names = (each.name.removesuffix(_WAS_LINEAR).rsplit(":", 1)[0] for each in found)
    return dict(zip(numbered(names), found, strict=True))


class MnnQuantizer(Quantizer):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._convolutions = found = read_convolutions(ModelFile(graph.path))
        self._tensors = tuple(dict.fromkeys(t for c in found.values() for t in (c.reads, c.writes)))
        self.layers = {name: QuantLayer(c.weights.size, c.is_spatial) for name, c in found.items()}

    def observe(self, sample: Arrays) -> Iterator[tuple[str, NDArray[Any]]]:
        runner = self._runner
        runner.run(sample)
        for name in self._tensors:
            tensor = runner.interpreter.getSessionOutput(runner.session, name)
            yield name, read_tensor(tensor, is_float=True)

    def write(self, plan: Quantization, path: Path) -> None:
        chosen = int8_layers(self.layers, plan)
        if plan.activations == "static":
            layers = [_static(c, plan) for name, c in self._convolutions.items() if name in chosen]
        else:
            layers = [_dynamic(c, 8 * (name in chosen)) for name, c in self._convolutions.items()]
        steps = [{"type": "QUANTIZE", "quantParams": {"layer": layers}}]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "plan.json").write_text(json.dumps({"version": "3", "algo": steps}))
            flags = ["-f", "MNN", "--modelFile", str(self._graph.path.absolute())]
            flags += ["--optimizeLevel", "0", "--compressionParamsFile", "plan.json"]
            run_converter(flags, path, folder, None)

    @cached_property
    def _runner(self) -> MnnRunner:
        return MnnRunner(self._graph, 1, keep=self._tensors)


def _static(layer: Convolution, plan: Quantization) -> dict[str, Any]:
    """Return a layer's entry. With an `opName`, the converter would round only its weights."""

    def end(tensor: str) -> list[dict[str, Any]]:
        scale, zero_point = qparams_of(plan, tensor)
        return [{"name": tensor, "scales": [scale], "zeroPoint": zero_point, **_INT8}]

    bias = layer.bias / qparams_of(plan, layer.reads).scale
    scales = round_channels(layer.weights, plan, bias)[1].tolist()
    weights = {"name": layer.name, "scales": scales, **_INT8}
    return {"input": end(layer.reads), "output": end(layer.writes), "weight": [weights]}


def _dynamic(layer: Convolution, bits: int) -> dict[str, Any]:
    """Return a layer's entry. 0 bits leave it in float."""
    weights = {"name": layer.name, "bits": bits, "asymmetric": True, "blockSize": -1}
    return {"opName": layer.name, "weight": [weights]}


QUANTIZER = MnnQuantizer
