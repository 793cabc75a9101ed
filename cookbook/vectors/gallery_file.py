"""A gallery as one file that is mapped, not read. It is a cache: any doubt means rebuilding it."""

import math
import mmap
import struct
from collections.abc import Callable, Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from cookbook.vectors.codes import CodedRows, Frame, encode, fit_frame, row_layout
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery import Gallery

FORMAT = 2
_MAGIC = b"CKBKSCAN"
_HEADER = struct.Struct("<8sIIQ64s")  # magic, format, dimension, rows, stamp
_ALIGNMENT = 64
_CHECKSUM_BYTES = 16  # in the padding after the header, where an older release left zeros

Labels = NDArray[np.int64]
Chunks = Callable[[], Iterable[tuple[Labels, Floats]]]


class Mapped(NamedTuple):
    gallery: Gallery
    labels: Labels  # of its rows
    stamp: str


def write_gallery(stream: BinaryIO, stamp: str, rows: int, dimension: int, chunks: Chunks) -> None:
    """Write labelled unit vectors, holding one chunk at a time. `chunks` is called twice."""
    frame = fit_frame((vectors for _, vectors in chunks()), dimension)
    *positions, end = _offsets(rows, dimension)
    stream.truncate(end)
    stream.write(_header(stamp, rows, dimension))

    def append(section: int, array: NDArray[Any]) -> None:
        stream.seek(positions[section])
        positions[section] += stream.write(array.tobytes())

    for section, array in enumerate(frame):
        append(section, array)
    for labels, vectors in chunks():
        arrays: list[NDArray[Any]] = [labels, *encode(vectors, frame)]
        for section, array in enumerate(arrays, start=len(frame)):
            append(section, array)
    checksum = _checksum(stream)
    stream.seek(_HEADER.size)
    stream.write(checksum)
    stream.flush()


def is_whole(stream: BinaryIO, *, sealed: bool = True) -> bool:
    """Check a gallery's file. Unless it must be `sealed`, one without a checksum passes."""
    stream.seek(_HEADER.size)
    recorded = stream.read(_CHECKSUM_BYTES)
    return (not sealed and recorded == bytes(_CHECKSUM_BYTES)) or recorded == _checksum(stream)


def _checksum(stream: BinaryIO) -> bytes:
    stream.seek(0)
    checksum = xxh3_128(stream.read(_HEADER.size))
    stream.seek(_CHECKSUM_BYTES, 1)
    while block := stream.read(2**18):
        checksum.update(block)
    return checksum.digest()


def map_gallery(stream: BinaryIO) -> Mapped | None:
    """Map a gallery's file into memory, or return None if it is not whole."""
    stream.seek(0)
    header = stream.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return None
    _, _, dimension, rows, padded = _HEADER.unpack(header)
    stamp = padded.rstrip(b"\0").decode(errors="replace")
    *offsets, end = _offsets(rows, dimension)
    if header != _header(stamp, rows, dimension) or stream.seek(0, 2) != end:
        return None
    layout = list(zip(_layout(rows, dimension), offsets, strict=True))

    def arrays(advice: int) -> list[NDArray[Any]]:
        memory = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        memory.madvise(advice)
        return [
            np.frombuffer(memory, kind, math.prod(shape), offset).reshape(shape)
            for (shape, kind), offset in layout
        ]

    center, spread, labels, in_bulk, *coded = arrays(mmap.MADV_NORMAL)
    # A search reads few float rows, and reading ahead would fetch megabytes around each.
    _, _, _, scattered, *_ = arrays(mmap.MADV_RANDOM)
    gallery = Gallery._over(CodedRows(scattered, *coded), Frame(center, spread), in_bulk)
    return Mapped(gallery, labels, stamp)


def open_gallery(path: Path, stamp: str | None = None) -> Mapped | None:
    """Open a gallery's file. With `stamp`, a file with another one counts as absent."""
    try:
        with path.open("rb") as stream:
            mapped = map_gallery(stream)
    except OSError:
        return None
    return mapped if mapped and stamp in (None, mapped.stamp) else None


def _header(stamp: str, rows: int, dimension: int) -> bytes:
    return _HEADER.pack(_MAGIC, FORMAT, dimension, rows, stamp.encode())


def _layout(rows: int, dimension: int) -> list[tuple[tuple[int, ...], str]]:
    frame = [((dimension,), "<f4")] * len(Frame._fields)
    return [*frame, ((rows,), "<i8"), *row_layout(rows, dimension)]


def _offsets(rows: int, dimension: int) -> list[int]:
    """Return where each array starts, and last the file's size."""
    arrays = (math.prod(shape) * np.dtype(t).itemsize for shape, t in _layout(rows, dimension))
    return list(accumulate(-(-n // _ALIGNMENT) * _ALIGNMENT for n in (_HEADER.size, *arrays)))
