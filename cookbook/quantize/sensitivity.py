"""Measuring what each layer loses in int8, and choosing the layers that stay float."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import onnx
from numpy.typing import NDArray

from cookbook.core.parallel import parallel_map
from cookbook.core.progress import track
from cookbook.core.tower import Quantization
from cookbook.quantize.for_onnxruntime import apply_plan, quantize_layers
from cookbook.quantize.onnx_layers import find_layers, layer_sizes
from cookbook.quantize.surgery import cut_points, subgraph
from cookbook.runtimes.onnx_runtime import OnnxRunner
from cookbook.runtimes.runner import run_single
from cookbook.vectors.embeddings import paired_cosines

Samples = Sequence[NDArray[Any]]


def run_graph(graph: onnx.ModelProto, samples: Samples) -> list[NDArray[Any]]:
    return _run_chain([_runner(graph)], samples)


def cosine_loss(reference: Samples, outputs: Samples) -> float:
    """One minus the mean cosine. Losses of separate layers add up, nearly."""
    return max(float(1 - paired_cosines(reference, outputs).mean()), 0.0)


def scan_layers(
    graph: onnx.ModelProto,
    samples: Samples,
    scheme: Quantization,
    only: Collection[str] | None = None,
    progress: str = "Scanning layers",
) -> dict[str, float]:
    """The loss at the tower's output when one layer is int8 and all others are float.

    This runs the real int8 kernels. The graph is cut into pieces, so that each measurement
    rebuilds one piece and starts from that piece's stored input.
    """
    found = find_layers(graph, convolutions=scheme.convolutions)
    layers = {name: node for name, node in found.items() if only is None or name in only}
    names = {node.name: name for name, node in layers.items()}
    cuts = cut_points(graph, names)
    pieces = [subgraph(graph, start, end) for start, end in pairwise(cuts)]
    runners = [_runner(piece) for piece in pieces]
    reference = _run_chain(runners, samples)

    def losses() -> Iterator[tuple[str, float]]:
        inputs = samples
        for at, piece in enumerate(pieces):
            for name, node in find_layers(piece, convolutions=scheme.convolutions).items():
                if node.name in names:
                    changed = _runner(quantize_layers(piece, {name}, scheme))
                    outputs = _run_chain([changed, *runners[at + 1 :]], inputs)
                    yield names[node.name], float(f"{cosine_loss(reference, outputs):.3g}")
            inputs = _run_chain([runners[at]], inputs)

    return dict(track(losses(), progress, len(layers)))


def choose_float_layers(
    graph: onnx.ModelProto, samples: Samples, scheme: Quantization, losses: dict[str, float]
) -> tuple[str, ...]:
    """Keep layers in float until the whole tower meets the target cosine.

    A float layer costs memory and time by its size, so the order is by loss for each weight.
    """
    assert scheme.target_cosine
    reference = run_graph(graph, samples)
    sizes = layer_sizes(graph)
    ranked = sorted(losses, key=lambda name: -losses[name] / sizes[name])
    kept = 0
    while kept < len(ranked):
        quantized = apply_plan(graph, scheme.changed(float_layers=ranked[:kept]))
        excess = cosine_loss(reference, run_graph(quantized, samples)) - (1 - scheme.target_cosine)
        if excess <= 0:
            break
        # The scan predicts how many more it takes, and the next round measures whether it did.
        while excess > 0 and kept < len(ranked):
            excess -= losses[ranked[kept]]
            kept += 1
    return tuple(ranked[:kept])


def _runner(graph: onnx.ModelProto) -> OnnxRunner:
    return OnnxRunner(graph.SerializeToString(), threads=1)


def _run_chain(runners: Sequence[OnnxRunner], samples: Samples) -> list[NDArray[Any]]:
    return list(parallel_map(partial(_through, runners), samples))


def _through(runners: Sequence[OnnxRunner], array: NDArray[Any]) -> NDArray[Any]:
    for runner in runners:
        array = run_single(runner, array)
    return array
