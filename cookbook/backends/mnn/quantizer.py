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
from flatbuffers.number_types import Int32Flags
from flatbuffers.table import Table
from numpy.typing import NDArray

from cookbook.backends.config import Quantization
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.mnn.converter import run_converter
from cookbook.backends.mnn.runner import MnnRunner, read_tensor
from cookbook.backends.quantizer import (
    Quantizer,
    QuantLayer,
    int8_layers,
    numbered,
    qparams_of,
    round_channels,
)

# Fields of the schema's Net, Op and Convolution2D, by their place.
_OPERATORS, _TENSOR_NAMES = 3, 7
_READS, _MAIN, _NAME, _WRITES, _TYPE = 0, 2, 3, 4, 5
_WEIGHTS, _BIAS = 1, 2
_CONVOLUTION_TYPES = (12, 13)  # plain and depthwise
_WAS_LINEAR = "__matmul_converted"
_INT8 = {"bits": 8, "clampMin": -127, "clampMax": 127}


@dataclass(frozen=True)
class Convolution:
    name: str
    reads: str
    writes: str
    weights: NDArray[np.float32]  # a row for each output channel
    bias: NDArray[np.float32]


def read_convolutions(file: Path) -> list[Convolution]:
    data = file.read_bytes()
    net = Table(data, int.from_bytes(data[:4], "little"))
    tensors = [net.String(at).decode() for at in _items(net, _TENSOR_NAMES)]
    found = []
    for operator in (Table(data, net.Indirect(at)) for at in _items(net, _OPERATORS)):
        if operator.GetSlot(_slot(_TYPE), 0, Int32Flags) not in _CONVOLUTION_TYPES:
            continue
        main = Table(data, operator.Indirect(_field(operator, _MAIN)))
        reads, writes = _array(operator, _READS, "<i4"), _array(operator, _WRITES, "<i4")
        weights, bias = _array(main, _WEIGHTS, "<f4"), _array(main, _BIAS, "<f4")
        if len(reads) == 1 and weights.size and bias.size:
            name = operator.String(_field(operator, _NAME)).decode()
            rows = weights.reshape(len(bias), -1)
            found.append(Convolution(name, tensors[reads[0]], tensors[writes[0]], rows, bias))
    return found


def _slot(field: int) -> int:
    return 4 + 2 * field


def _field(table: Table, field: int) -> int:
    return int(table.Pos + table.Offset(_slot(field)))


def _items(table: Table, field: int) -> range:
    """Return the offset of each four-byte item of a vector."""
    offset = table.Offset(_slot(field))
    if not offset:
        return range(0)
    return range(table.Vector(offset), table.Vector(offset) + 4 * table.VectorLen(offset), 4)


def _array(table: Table, field: int, dtype: str) -> NDArray[Any]:
    items = _items(table, field)
    return np.frombuffer(table.Bytes, dtype, len(items), items.start)


class MnnQuantizer(Quantizer):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        found = read_convolutions(graph.path)
        names = numbered(c.name.removesuffix(_WAS_LINEAR).rsplit(":", 1)[0] for c in found)
        self._convolutions = dict(zip(names, found, strict=True))
        self._tensors = tuple(dict.fromkeys(t for c in found for t in (c.reads, c.writes)))
        self.layers = {
            name: QuantLayer(c.weights.size, not c.name.endswith(_WAS_LINEAR))
            for name, c in self._convolutions.items()
        }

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
