"""Our distance kernel beside SciPy, numpy and numkong, and the three places to measure in."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numkong
import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from cookbook.bench.harness import Request, Row, compare
from cookbook.core.timing import time_in_turns
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.vectors.distances import Metric, distances

_DIM = 512
_SCIPY: dict[Metric, str] = {"cosine": "cosine", "euclidean": "euclidean", "manhattan": "cityblock"}
_MODEL = "features:timm/resnet18.a1_in1k"
Work = dict[str, Callable[[Any], object]]


def run(request: Request) -> list[Row]:
    return bench_kernel(small=request.small) + bench_routes(small=request.small)


def bench_kernel(*, small: bool) -> list[Row]:
    """Time made-up vectors on one thread. Each peer has the gallery in its best form."""
    random, rows = np.random.default_rng(0), []
    gallery = random.standard_normal((200 if small else 10_000, _DIM), np.float32)
    queries = list(random.standard_normal((8, 1, _DIM), np.float32))
    doubles, lengths = gallery.astype(np.float64), np.linalg.norm(gallery, axis=1)
    in_numpy: Work = {
        "cosine": lambda q: 1 - gallery @ q[0] / (lengths * np.linalg.norm(q)),
        "euclidean": lambda q: np.sqrt(lengths**2 - 2 * (gallery @ q[0]) + q[0] @ q[0]),
        "manhattan": lambda q: np.abs(gallery - q).sum(axis=1),
    }
    for metric, name in _SCIPY.items():
        work: Work = {
            "ours": partial(distances, rows=gallery, metric=metric),
            "SciPy": partial(cdist, XB=doubles, metric=name),
            "numpy, float32 sums": in_numpy[metric],
        }
        if metric != "manhattan":
            kind = "angular" if metric == "cosine" else metric
            work["numkong"] = lambda q, kind=kind: numkong.cdist(q, gallery, metric=kind)  # type: ignore[misc]
        rows += _timed(f"{metric}, 1 against {len(gallery):,} x {_DIM}", work, queries, small)
    return rows


def bench_routes(*, small: bool) -> list[Row]:
    """Time pixels to cosine distances, network included. Ours is MNN and then the kernel."""
    from cookbook.bundle.encoders import FeatureExtractor
    from cookbook.lab.models import exporter
    from cookbook.toolchain.targets import Target
    from cookbook.verification.mnn_head import HEADS, with_head
    from cookbook.verification.ncnn_layer import DistanceLayer, WithLayer

    export = exporter(resolve_model(_MODEL))
    mnn, ncnn = (FeatureExtractor(export(Target(name))) for name in ("mnn", "ncnn"))
    random = np.random.default_rng(0)
    gallery = random.standard_normal((200 if small else 10_000, _DIM), np.float32)
    shape = (3, mnn.preprocessing.height, mnn.preprocessing.width, 3)
    pictures = list(random.integers(0, 256, shape, np.uint8))

    def on_host(features: Any) -> Any:
        return distances(features[None], gallery)[0]

    with tempfile.TemporaryDirectory() as folder:
        graph = with_head(mnn, gallery, HEADS["cosine"], Path(folder, "model.mnn"))
        layer = WithLayer(ncnn, DistanceLayer(on_host), Path(folder, "model.param"))
    work: Work = {
        "ours": lambda pixels: on_host(mnn.of_pixels(pixels)),
        "inside the MNN graph": lambda pixels: graph.run(mnn.inputs(pixels)),
        "ncnn, custom layer": lambda pixels: layer.run(ncnn.inputs(pixels)),
        "ncnn, then the kernel": lambda pixels: on_host(ncnn.of_pixels(pixels)),
        "MNN without a distance": mnn.of_pixels,
    }
    return _timed(f"ResNet-18 and {len(gallery):,} cosine distances", work, pictures, small)


def _timed(case: str, work: Work, inputs: list[Any], small: bool) -> list[Row]:
    with threadpool_limits(1):
        times = time_in_turns(work, inputs, 1 if small else 9)
    ours = times.pop("ours")
    return [compare(case, peer, ours, ms) for peer, ms in times.items()]
