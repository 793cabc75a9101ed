"""The convolutions of an MNN model, read from its flatbuffer. Its linear layers are among them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers.number_types import Int32Flags
from flatbuffers.table import Table
from numpy.typing import NDArray

# Fields of the schema's Net, Op and Convolution2D, by their place.
_OPERATORS, _TENSOR_NAMES = 3, 7
_READS, _MAIN, _NAME, _WRITES, _TYPE = 0, 2, 3, 4, 5
_WEIGHTS, _BIAS = 1, 2
_CONVOLUTION_TYPES = (12, 13)  # plain and depthwise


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
    """Where each four-byte item of a vector lies."""
    offset = table.Offset(_slot(field))
    if not offset:
        return range(0)
    return range(table.Vector(offset), table.Vector(offset) + 4 * table.VectorLen(offset), 4)


def _array(table: Table, field: int, dtype: str) -> NDArray[Any]:
    items = _items(table, field)
    return np.frombuffer(table.Bytes, dtype, len(items), items.start)
