"""Int8 for MNN: its converter rounds the layers that a file of ours lists, by our scales."""

import json
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cookbook.core.tower import Quantization
from cookbook.export.to_mnn import run_converter
from cookbook.quantize.mnn_file import Convolution, read_convolutions
from cookbook.quantize.quantizer import Layer, int8_layers, numbered
from cookbook.quantize.rounding import grid_of, round_channels
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.mnn_runtime import MnnRunner, read_tensor
from cookbook.runtimes.runner import Arrays

_WAS_LINEAR = "__matmul_converted"
_INT8 = {"bits": 8, "clampMin": -127, "clampMax": 127}


class MnnQuantizer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        found = read_convolutions(graph.path)
        names = numbered(c.name.removesuffix(_WAS_LINEAR).rsplit(":", 1)[0] for c in found)
        self._convolutions = dict(zip(names, found, strict=True))
        self._tensors = tuple(dict.fromkeys(t for c in found for t in (c.reads, c.writes)))
        self.layers = {
            name: Layer(c.weights.size, not c.name.endswith(_WAS_LINEAR))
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
        pipeline = {
            "version": "3",
            "algo": [{"type": "QUANTIZE", "quantParams": {"layer": layers}}],
        }
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "plan.json").write_text(json.dumps(pipeline))
            flags = ["-f", "MNN", "--modelFile", str(self._graph.path.absolute())]
            flags += ["--optimizeLevel", "0", "--compressionParamsFile", "plan.json"]
            run_converter(flags, path, folder, None)

    @cached_property
    def _runner(self) -> MnnRunner:
        graph = self._graph
        return MnnRunner(
            graph.path, graph.inputs, graph.outputs, graph.settings, threads=1, keep=self._tensors
        )


def _static(layer: Convolution, plan: Quantization) -> dict[str, Any]:
    """Without an `opName`: with one, the converter rounds the weights and ignores the rest."""

    def end(tensor: str) -> list[dict[str, Any]]:
        scale, zero = grid_of(plan, tensor)
        return [{"name": tensor, "scales": [scale], "zeroPoint": zero, **_INT8}]

    bias = layer.bias / grid_of(plan, layer.reads).scale
    scales = round_channels(layer.weights, plan, bias)[1].tolist()
    weights = {"name": layer.name, "scales": scales, **_INT8}
    return {"input": end(layer.reads), "output": end(layer.writes), "weight": [weights]}


def _dynamic(layer: Convolution, bits: int) -> dict[str, Any]:
    """0 bits leave a layer float."""
    weights = {"name": layer.name, "bits": bits, "asymmetric": True, "blockSize": -1}
    return {"opName": layer.name, "weight": [weights]}
