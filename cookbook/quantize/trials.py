"""One float graph, tried under plan after plan on its real runtime."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cookbook.core.parallel import parallel_map, usable_cores
from cookbook.core.progress import track
from cookbook.core.tower import Quantization
from cookbook.quantize.for_onnxruntime import OnnxQuantizer
from cookbook.quantize.metrics import cosines
from cookbook.quantize.quantizer import quantizer_for
from cookbook.quantize.sensitivity import scan_layers
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays


class Trials:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph.on_cpu()
        self.quantizer = quantizer_for(graph)
        self.layers = self.quantizer.layers

    def write(self, plan: Quantization, folder: Path) -> Graph:
        path = folder / self.graph.path.name
        self.quantizer.write(plan, path)
        return replace(self.graph, path=path, settings=self.graph.settings.with_plan(plan))

    @contextmanager
    def under(self, plan: Quantization | None) -> Iterator[Graph]:
        with tempfile.TemporaryDirectory() as folder:
            yield self.write(plan, Path(folder)) if plan else self.graph

    def run(
        self, plan: Quantization | None, samples: Sequence[Arrays], progress: str | None = None
    ) -> list[Arrays]:
        with self.under(plan) as graph:
            runner = graph.open(1, usable_cores())
            return list(track(parallel_map(runner.run, samples), progress, len(samples)))

    def scan(
        self, scheme: Quantization, layers: Sequence[str], samples: Sequence[Arrays]
    ) -> dict[str, float]:
        """One minus the outputs' mean cosine, when a layer is int8 and all others are float."""
        graph = self.graph
        in_one_line = len(graph.inputs) == len(graph.outputs) == 1 and not graph.settings.dynamic
        if isinstance(self.quantizer, OnnxQuantizer) and in_one_line and not scheme.ranges:
            tensors = [next(iter(sample.values())) for sample in samples]
            return scan_layers(self.quantizer.model, tensors, scheme, layers)  # in pieces: quicker
        reference = self.run(None, samples)

        def loss(layer: str) -> float:
            outputs = self.run(scheme.changed(float_layers=set(self.layers) - {layer}), samples)
            return float(f"{max(1 - cosines(outputs, reference).mean(), 0):.3g}")

        return {layer: loss(layer) for layer in track(layers, "Scanning layers", len(layers))}
