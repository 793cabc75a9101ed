"""Int8 for ncnn, written straight into its two files: the wheel has no ncnn2table or ncnn2int8."""

import ctypes
import io
import shutil
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
from numpy.typing import NDArray

from cookbook.backends.config import Quantization
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.ncnn.runner import MAGIC, Line, NcnnRunner, read_param, write_param
from cookbook.backends.quantizer import (
    Quantizer,
    QuantLayer,
    int8_layers,
    numbered,
    qparams_of,
    range_of,
    round_channels,
    round_weights,
)
from cookbook.core.errors import CheckError
from cookbook.core.processes import quietly

_INT8_TAG = struct.pack("<I", 0x000D4B38)
FLOAT_TAG = bytes(4)
# Winograd's 3x3 kernel holds each sum times 576, in 32 bits, and wraps round without a word.
_LARGEST_WINOGRAD_SUM = 2**31 // 576
_NO_WINOGRAD = "31=64"

_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class NcnnQuantizer(Quantizer):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.lines = read_param(graph.path)
        self.blocks = _weights_by_line(self.lines, graph.path.with_suffix(".bin"))
        places = [at for at, line in enumerate(self.lines) if _can_be_int8(line, self.blocks[at])]
        names = numbered(self.lines[at].name.rsplit(":", 1)[0] for at in places)
        self.places = dict(zip(names, places, strict=True))
        self.layers = {
            name: QuantLayer(_weight_count(self.lines[at]), "Conv" in self.lines[at].operator)
            for name, at in self.places.items()
        }

    def observe(self, sample: Arrays) -> Iterator[tuple[str, NDArray[Any]]]:
        """Return each layer's input, under the layer's name."""
        with self.runner.extractor(sample) as extractor:
            extractor.set_light_mode(False)
            for name, at in self.places.items():
                if self.lines[at].operator != "Gemm":
                    yield name, self.runner.extract(extractor, self.lines[at].reads[0])

    def write(self, plan: Quantization, path: Path) -> None:
        lines, blocks = list(self.lines), list(self.blocks)
        chosen = {name: self.places[name] for name in int8_layers(self.layers, plan)}
        # A blob has one reader. If both ends are convolutions, it need not be float in between.
        convolutions = {n: lines[at] for n, at in chosen.items() if self.layers[n].is_convolution}
        readers = {line.reads[0]: name for name, line in convolutions.items() if plan.repair}
        for name, at in chosen.items():
            reader = readers.get(lines[at].writes[0]) if name in convolutions else None
            settings, blocks[at] = _in_int8(name, lines[at], blocks[at], plan, reader)
            lines[at] = replace(lines[at], settings=[*lines[at].settings, *settings])
        write_param(path, lines)
        with path.with_suffix(".bin").open("wb") as stream:
            stream.writelines(blocks)
        shutil.copyfile(self._graph.path.with_suffix(".json"), path.with_suffix(".json"))

    @cached_property
    def runner(self) -> NcnnRunner:
        return NcnnRunner(self._graph, 1)


def _in_int8(
    name: str, line: Line, block: bytes, plan: Quantization, reader: str | None
) -> tuple[list[str], bytes]:
    """Serialize a layer: weights, float bias, then scales, which in ncnn are 1 / step.

    With a `reader`, it writes int8 by that layer's step.
    """
    count = _weight_count(line)
    weights, bias = np.frombuffer(block, "<f4", count, 4), block[4 + 4 * count :]
    if line.operator == "Gemm":  # it has one scale for its weights, and scales its rows as it runs
        quantized, steps = round_weights(weights, 8, None)
        settings = ["18=2"]
    else:
        depthwise = line.operator == "ConvolutionDepthWise"
        channels = line.number(7, 1) if depthwise else line.number(0)
        quantized, steps = round_channels(weights.reshape(channels, -1), plan)
        steps = np.append(steps, [qparams_of(plan, each).scale for each in (name, reader) if each])
        settings = [f"8={(1 if depthwise else 2) + (100 if reader else 0)}"]
        if _largest_sum(quantized, signed=range_of(plan, name)[0] < 0) > _LARGEST_WINOGRAD_SUM:
            settings.append(_NO_WINOGRAD)
    scales = (1 / steps).astype("<f4").tobytes()
    return settings, b"".join([_INT8_TAG, quantized.tobytes(), bytes(-count % 4), bias, scales])


def _largest_sum(quantized: NDArray[np.int8], *, signed: bool) -> int:
    """Bound the accumulator over all inputs. After a ReLU, only one sign's weights add up."""
    above, below = (np.maximum(sign * quantized.astype(int), 0).sum(axis=1) for sign in (1, -1))
    return 127 * int((above + below if signed else np.maximum(above, below)).max())


def _weight_count(line: Line) -> int:
    if line.operator == "Gemm":
        return line.number(8) * line.number(9) * (line.number(5) and not line.number(4))
    keys = {"Convolution": 6, "ConvolutionDepthWise": 6, "InnerProduct": 2}
    return line.number(keys[line.operator]) if line.operator in keys else 0


def _can_be_int8(line: Line, block: bytes) -> bool:
    return _weight_count(line) > 0 and block.startswith(FLOAT_TAG)


class _Recorder(ncnn.DataReader):  # type: ignore[misc]
    def __init__(self, stream: io.BufferedReader) -> None:
        super().__init__()
        self._stream = stream
        self.parts: list[bytes] = []

    def read(self, target: object, size: int) -> int:
        data = self._stream.read(size)
        ctypes.memmove(_address_of(target, None), data, len(data))
        self.parts.append(data)
        return len(data)


def _weights_by_line(lines: list[Line], file: Path) -> list[bytes]:
    """Split the weights by layer. The file marks no boundaries, so ncnn loads each alone."""
    blocks = []
    with file.open("rb") as stream, quietly():
        for line in lines:
            net, recorder = ncnn.Net(), _Recorder(stream)
            blobs = len(line.reads) + len(line.writes)
            if net.load_param_mem(f"{MAGIC}\n1 {blobs}\n{line}\n") or net.load_model(recorder):
                raise CheckError(f"ncnn cannot load the layer {line.name} of {file} on its own.")
            blocks.append(b"".join(recorder.parts))
        if stream.read(1):
            raise CheckError(f"{file} holds more weights than its layers take.", "Export it again.")
    return blocks


QUANTIZER = NcnnQuantizer
