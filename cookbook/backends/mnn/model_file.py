"""Reading and extending MNN's flatbuffer, for which its wheel has no schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table
from numpy.typing import NDArray

# Fields of the schema's Net, Op and Convolution2D, by their place.
_OPERATORS, _OUTPUT_NAMES, _TENSOR_NAMES = 3, 4, 7
_NET_POINTERS, _NET_BYTES = (0, 1, 2, 4, 10, 11), (5, 6, 9)
_READS, _MAIN_TYPE, _MAIN, _NAME, _WRITES, _TYPE = range(6)
COMMON, WEIGHTS, BIAS = range(3)
CONVOLUTION, DEPTHWISE = 12, 13


class Byte(int):
    """A field of one byte, such as a flag or most enumerations. A plain int has four."""


Fields = dict[int, Any]  # a new table: numbers, strings, arrays and further tables, by place


class Fixed(NamedTuple):
    """A table of the file, whose arrays can be changed where they lie."""

    table: Table

    def number(self, field: int, default: int = 0, *, is_byte: bool = False) -> int:
        kind = number_types.Int8Flags if is_byte else number_types.Int32Flags
        return int(self.table.GetSlot(4 + 2 * field, default, kind))

    def place(self, field: int) -> int | None:
        """Return where the table, string or vector in a field starts."""
        offset = self.table.Offset(4 + 2 * field)
        return int(self.table.Indirect(self.table.Pos + offset)) if offset else None

    def child(self, field: int) -> "Fixed":
        return Fixed(Table(self.table.Bytes, self.place(field)))

    def array(self, field: int, dtype: str) -> NDArray[Any]:
        if (at := self.place(field)) is None:
            return np.zeros(0, dtype)
        count = self.table.Get(number_types.Uint32Flags, at)
        return np.frombuffer(self.table.Bytes, dtype, count, at + 4)

    def items(self, field: int) -> range:
        """Return the offset of each pointer in a vector."""
        start = (self.place(field) or 0) + 4
        return range(start, start + 4 * len(self.array(field, "<u4")), 4)


@dataclass(eq=False)
class Operator:
    kind: int
    name: str
    reads: NDArray[np.int32]
    writes: NDArray[np.int32]
    main: Fixed  # its parameters
    stored: Fixed


class ModelFile:
    def __init__(self, file: Path) -> None:
        self._data = data = bytearray(file.read_bytes())
        self._net = net = Fixed(Table(data, int.from_bytes(data[:4], "little")))
        self.tensors, self.outputs = (
            [net.table.String(at).decode() for at in net.items(field)]
            for field in (_TENSOR_NAMES, _OUTPUT_NAMES)
        )
        stored = (Fixed(Table(data, net.table.Indirect(at))) for at in net.items(_OPERATORS))
        self.operators = [
            Operator(
                each.number(_TYPE),
                each.array(_NAME, "u1").tobytes().decode(),
                each.array(_READS, "<i4"),
                each.array(_WRITES, "<i4"),
                each.child(_MAIN) if each.place(_MAIN) else each,
                each,
            )
            for each in stored
        ]

    def save(self, operators: Sequence[Operator | Fields], path: Path) -> None:
        """Write a new root in front of the old bytes, to which it points for all that stays."""
        builder, old = flatbuffers.Builder(len(self._data) + 2**20), self._data
        builder.Prep(16, len(old))
        end = builder.CreateByteVector(bytes(old)) - 4  # offsets count from the buffer's end

        def pointers(offsets: list[int]) -> int:
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return int(builder.EndVector())

        places = {field: self._net.place(field) for field in _NET_POINTERS}
        offsets = {field: end - at for field, at in places.items() if at is not None}
        offsets[_OPERATORS] = pointers(
            [
                end - each.stored.table.Pos if isinstance(each, Operator) else _table(builder, each)
                for each in operators
            ]
        )
        offsets[_TENSOR_NAMES] = pointers([builder.CreateString(name) for name in self.tensors])
        numbers = {field: Byte(self._net.number(field, is_byte=True)) for field in _NET_BYTES}
        builder.Finish(_table(builder, numbers, offsets))
        path.write_bytes(builder.Output())


def new_operator(
    kind: int, name: str, reads: Sequence[int], writes: int, main_type: int, main: Fields
) -> Fields:
    ends = {_READS: np.array(reads, "<i4"), _WRITES: np.array([writes], "<i4")}
    return {**ends, _MAIN_TYPE: Byte(main_type), _MAIN: main, _NAME: name, _TYPE: kind}


def _table(builder: Any, fields: Fields, offsets: dict[int, int] | None = None) -> int:
    offsets = dict(offsets or {})
    for field, value in fields.items():
        if isinstance(value, dict):
            offsets[field] = _table(builder, value)
        elif isinstance(value, str):
            offsets[field] = builder.CreateString(value)
        elif isinstance(value, np.ndarray):
            offsets[field] = builder.CreateNumpyVector(value)
    builder.StartObject(max((*fields, *offsets), default=0) + 1)
    for field, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(field, offset, 0)
    for field, value in fields.items():
        if isinstance(value, int):
            write = builder.PrependInt8Slot if isinstance(value, Byte) else builder.PrependInt32Slot
            write(field, value, None)
    return int(builder.EndObject())
