"""A distance as a custom layer at the end of an ncnn graph."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
from numpy.typing import ArrayLike

from cookbook.backends.graph import Arrays
from cookbook.backends.ncnn.runner import Line, NcnnRunner, read_param, write_param
from cookbook.bundle.encoders import FeatureExtractor
from cookbook.core.errors import InputError
from cookbook.vectors.embeddings import Floats

LAYER = "GalleryDistance"


class DistanceLayer(ncnn.Layer):  # type: ignore[misc]
    """`measure` takes the features to a value for each row of a gallery."""

    def __init__(self, measure: Callable[[Floats], ArrayLike]) -> None:
        super().__init__()
        self.one_blob_only = True  # and without support_packing, ncnn hands over plain float32
        self._measure = measure

    def forward(self, bottom: Any, top: Any, options: Any) -> int:
        values = np.asarray(self._measure(bottom.numpy().ravel()), np.float32)
        top.clone_from(ncnn.Mat(values), options.blob_allocator)
        return 0


class WithLayer:
    """The network with one more line in its .param file, which is written to `file`."""

    def __init__(self, extractor: FeatureExtractor, layer: Any, file: Path) -> None:
        graph = extractor.graph
        if graph.settings.runtime != "ncnn":
            raise InputError(f"This needs a bundle for ncnn, not {graph.label}.", "Use --to ncnn.")
        features = f"out{list(graph.outputs).index(extractor.output)}"
        added = Line(LAYER, "distance", [features], ["distances"], [])
        write_param(file, [*read_param(graph.path), added])
        self._runner = NcnnRunner(graph, 1)
        self._layer, self.inputs = layer, graph.inputs  # ncnn keeps no reference to the layer
        net = self._runner.net
        net.clear()
        net.register_custom_layer(LAYER, lambda: layer, lambda _: None)
        if net.load_param(str(file)) or net.load_model(str(graph.path.with_suffix(".bin"))):
            raise InputError(f"ncnn cannot load {file}.", "Export the network again.")

    def run(self, arrays: Arrays) -> Arrays:
        with self._runner.extractor(arrays) as extractor:
            return {"distances": self._runner.extract(extractor, "distances")}
