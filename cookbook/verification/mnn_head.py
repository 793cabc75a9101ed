"""A distance as the last operators of an MNN graph, so that features never leave the runtime."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.backends.graph import Runner, TensorSpec
from cookbook.backends.mnn.runner import MNN  # type: ignore[attr-defined]
from cookbook.bundle.encoders import FeatureExtractor
from cookbook.core.errors import InputError
from cookbook.vectors.embeddings import Floats

F = MNN.expr
OUTPUT = "distances"
Head = Callable[[Any, Any], Any]  # features of (1, d) and a gallery of (n, d), to n distances


def _length(rows: Any) -> Any:
    return F.sqrt(F.reduce_sum(F.square(rows), [1]))


def _dots(features: Any, gallery: Any) -> Any:
    return F.reshape(F.matmul(features, gallery, False, True), [-1])


HEADS: dict[str, Head] = {
    "euclidean": lambda x, rows: _length(rows - x),
    "cosine": lambda x, rows: F.scalar(1.0) - _dots(x, rows) / (_length(x) * _length(rows)),
    "inner_product": _dots,
    "manhattan": lambda x, rows: F.reduce_sum(F.abs(rows - x), [1]),
}


def with_head(extractor: FeatureExtractor, gallery: Floats, head: Head, file: Path) -> Runner:
    """Write the network with the head and the gallery in it, and load that file."""
    graph = extractor.graph
    if graph.settings.runtime != "mnn":
        raise InputError(f"This needs a bundle for MNN, not {graph.label}.", "Use --to mnn.")
    features = F.convert(F.load_as_dict(str(graph.path))[extractor.output], F.NCHW)
    rows = np.ascontiguousarray(gallery, np.float32)
    found = head(F.reshape(features, [1, -1]), F.const(rows, rows.shape, F.NCHW))
    found.name = OUTPUT
    F.save([found], str(file))
    outputs = {OUTPUT: TensorSpec((len(rows),), np.dtype(np.float32))}
    return replace(graph, path=file, outputs=outputs).open(threads=1)
