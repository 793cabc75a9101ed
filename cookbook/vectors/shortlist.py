"""The approximate index: PCA, then faiss's IVF-PQ. It only names rows worth scoring exactly."""

import math
import struct
import zlib
from typing import Any, BinaryIO, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from cookbook.vectors.embeddings import Floats

_FORMAT = 1
_HEADER = struct.Struct("<8sI64sIII")  # magic, format, stamp, the basis's shape, CRC of the rest
_MAGIC = b"CKBKIVPQ"

_VARIANCE_KEPT = 0.9
_FEWEST_AXES = 256
_AXES_PER_CODE = 3  # of four bits
_MOST_CODES = 192
# A sentence lies far from every photo, so its neighbours are spread over many clusters.
_PROBES_PER_ROOT = 7  # of the number of clusters: 39% of them at 100,000 rows, 22% at a million
_TRAINING_ROWS_PER_LIST = 40
_CHUNK = 4096


class Shortlister:
    def __init__(self, basis: Floats, index: Any) -> None:
        self._basis, self._index = basis, index

    @classmethod
    def build(cls, vectors: Floats) -> Self:
        """Reads `vectors` in chunks, so they may be mapped from a file larger than memory."""
        lists = math.isqrt(len(vectors))
        count = min(len(vectors), lists * _TRAINING_ROWS_PER_LIST)
        sample = np.sort(np.random.default_rng(0).choice(len(vectors), count, replace=False))
        chunks = np.array_split(sample, -(-count // _CHUNK))
        center = np.mean([vectors[rows].mean(axis=0) for rows in chunks], axis=0)
        scatter = np.zeros((len(center), len(center)))
        for rows in chunks:
            centered = vectors[rows] - center
            scatter += centered.T @ centered
        basis, codes = _principal_axes(scatter)

        description = f"IVF{lists},PQ{codes}x4fsr"
        index = faiss.index_factory(basis.shape[1], description, faiss.METRIC_INNER_PRODUCT)
        index.cp.niter = 8
        index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1  # or it warns
        index.train(np.concatenate([(vectors[rows] - center) @ basis for rows in chunks]))
        for start in range(0, len(vectors), _CHUNK):
            index.add((vectors[start : start + _CHUNK] - center) @ basis)
        index.nprobe = min(round(_PROBES_PER_ROOT * math.sqrt(lists)), lists)
        return cls(basis, index)

    def rows_for(self, query: Floats, count: int) -> NDArray[np.int64]:
        """Ascending. The centre adds the same to every score, so the query is not centred."""
        projected = np.einsum("ij,jk->ik", query, self._basis)
        rows: NDArray[np.int64] = self._index.search(projected, count)[1][0]
        return np.sort(rows[rows >= 0])

    def write(self, stream: BinaryIO, stamp: str) -> None:
        # Not straight to the file: faiss would turn a full disk's error into one of its own.
        body = [self._basis.tobytes()]

        def collect(piece: bytes) -> int:
            body.append(piece)
            return len(piece)

        faiss.write_index(self._index, faiss.PyCallbackIOWriter(collect))
        checksum = zlib.crc32(struct.pack("<II", *self._basis.shape))
        for piece in body:
            checksum = zlib.crc32(piece, checksum)
        stream.write(_HEADER.pack(_MAGIC, _FORMAT, stamp.encode(), *self._basis.shape, checksum))
        stream.writelines(body)

    @staticmethod
    def is_whole(stream: BinaryIO, stamp: str | None = None) -> bool:
        """Return whether a file matches its checksum, and has this stamp if one is given."""
        header = stream.read(_HEADER.size).ljust(_HEADER.size)
        _, _, own, dimension, axes, _ = _HEADER.unpack(header)
        checksum = zlib.crc32(struct.pack("<II", dimension, axes))
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
        wanted = own if stamp is None else stamp.encode()
        return header == _HEADER.pack(_MAGIC, _FORMAT, wanted, dimension, axes, checksum)

    @classmethod
    def read(cls, stream: BinaryIO, stamp: str) -> Self | None:
        """Read an index, or None unless it is whole and has this stamp: faiss checks nothing."""
        if not cls.is_whole(stream, stamp):
            return None
        stream.seek(0)
        *_, dimension, axes, _ = _HEADER.unpack(stream.read(_HEADER.size))
        basis = np.frombuffer(stream.read(4 * dimension * axes), "<f4").reshape(dimension, axes)
        try:
            return cls(basis, faiss.read_index(faiss.PyCallbackIOReader(stream.read)))
        except RuntimeError:  # written by a later faiss
            return None


def _principal_axes(scatter: NDArray[np.float64]) -> tuple[Floats, int]:
    """Return the axes to keep, dealt so that codes get equal variance, and the number of codes."""
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(scatter))
    needed = np.searchsorted(np.cumsum(variances), _VARIANCE_KEPT * variances.sum()) + 1
    kept = min(max(int(needed), _FEWEST_AXES), len(axes))
    codes = min(-(-kept // (4 * _AXES_PER_CODE)) * 4, _MOST_CODES)
    dealt = np.arange(-(-kept // codes) * codes).reshape(-1, codes)
    dealt[1::2] = dealt[1::2, ::-1]
    padded = np.pad(axes, ((0, 0), (0, max(dealt.size - len(axes), 0))))
    return np.ascontiguousarray(padded[:, dealt.T.ravel()], "<f4"), codes
