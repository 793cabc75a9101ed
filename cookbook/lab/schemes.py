"""One model under many schemes: what each loses, and what it costs."""

import csv
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from cookbook.backends.agreement import sample_cosines
from cookbook.backends.config import Quantization
from cookbook.backends.graph import Arrays, Graph, footprint
from cookbook.backends.onnxruntime.graphs import in_float16, save_graph
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.snapshot import NETWORK
from cookbook.core.processes import isolated, parallel_map, usable_cores
from cookbook.core.progress import warn
from cookbook.inputs.captions import read_captions
from cookbook.toolchain.demo import (
    Sample,
    calibration_sample,
    check_sample,
    demo_folder,
    demo_labels,
)
from cookbook.toolchain.evaluation.metrics import COSINE, Outputs, recall_at_1
from cookbook.toolchain.models.exportable import like
from cookbook.toolchain.quantization.data import Split, split_data
from cookbook.toolchain.quantization.schemes import QuantOptions, choose_scheme
from cookbook.toolchain.quantization.search import QuantizationSession, calibrated_scheme
from cookbook.toolchain.towers import Towers

Row = dict[str, float]
_CALIBRATION = 8  # for static ranges. A transformer's tensors are many and large.


class SchemeTable:
    """Time, size and memory are those of the first graph, which in photo search is the image's."""

    def __init__(self, graphs: Mapping[str, QuantizationSession], data: Split) -> None:
        self.rows: dict[str, Row] = {}
        self.outputs: dict[str, Outputs] = {}
        self._graphs, self._data = graphs, data
        self._calibrated: dict[tuple[str, str | None], Quantization] = {}
        self.add_graphs("float32", {part: session.graph for part, session in graphs.items()})

    def add(self, name: str, options: QuantOptions) -> None:
        self.add_plans(name, {part: self.scheme(part, options) for part in self._graphs})

    def add_plans(self, name: str, plans: Mapping[str, Quantization]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            written = {p: self._graphs[p].write(plan, Path(folder)) for p, plan in plans.items()}
            self.add_graphs(name, written)

    def add_float16(self) -> None:
        paths = {part: session.graph.path for part, session in self._graphs.items()}
        self.add_onnx("float16", {part: in_float16(onnx.load(paths[part])) for part in paths})

    def add_onnx(self, name: str, models: Mapping[str, onnx.ModelProto]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            graphs = {
                part: replace(self._graphs[part].graph, path=Path(folder, f"{part}.onnx"))
                for part in models
            }
            for part, graph in graphs.items():
                save_graph(models[part], graph.path)
            self.add_graphs(name, graphs)

    def add_graphs(self, name: str, graphs: Mapping[str, Graph], data: Split | None = None) -> None:
        """Add a row, with the other graphs in float. `data` is the same samples, resized."""
        samples = (data or self._data).held_out
        found = {
            part: list(parallel_map(graph.open(1, usable_cores()).run, samples[part]))
            for part, graph in graphs.items()
        }
        reference = self.outputs.get("float32", found)
        self.outputs[name] = {**reference, **found}
        metric, first = self._data.metric, next(iter(self._graphs))
        row = {metric.name: round(metric.score(self.outputs[name], reference), 1)}
        for part, outputs in self.outputs[name].items():
            label = f"{part} cosine" if len(self._graphs) > 1 else "mean cosine"
            row[label] = round(float(sample_cosines(outputs, reference[part]).mean()), 4)
        ms, peak_mb = isolated(footprint, graphs[first], samples[first][0])
        costs = {"ms": ms, "file MB": graphs[first].size_mb, "peak MB": peak_mb}
        self.rows[name] = row | {key: float(f"{value:.3g}") for key, value in costs.items()}

    def scheme(self, part: str, options: QuantOptions) -> Quantization:
        """Return the plan for these options. Each calibration method runs once."""
        session, samples = self._graphs[part], self._data.calibration[part]
        scheme = choose_scheme(options, session.graph.settings, session.layers, len(samples))
        key = (part, scheme.calibration)
        if key not in self._calibrated:
            self._calibrated[key] = calibrated_scheme(session, options, samples)
        known = self._calibrated[key]
        return scheme.changed(ranges=known.ranges, calibration_digest=known.calibration_digest)

    def steady(self) -> dict[str, Row]:
        """Return the rows without what depends on the machine."""
        return {
            name: {key: value for key, value in row.items() if key not in ("ms", "peak MB")}
            for name, row in self.rows.items()
        }


def search_split(towers: Towers, size: int, photos: str, captions: str) -> tuple[Sample, Split]:
    """Split photo search's data. A user's photos have no captions, so cosine judges them."""
    if captions:
        data = read_captions(Path(captions).expanduser())
        rows = [row for row in zip(data.captions, data.answers, strict=True) if row[1] < size]
        sample = Sample(data.photos[:size], [text for text, _ in rows])
        metric = recall_at_1([answer for _, answer in rows])
    else:
        sample = check_sample(size, towers.snapshot.preprocessing, photos)
        metric = COSINE if photos else recall_at_1(range(len(sample.photos)))

    def inputs(of: Sample) -> dict[str, list[Arrays]]:
        return {
            "image": [{"pixels": tensor} for tensor in towers.tensors("image", of)],
            "text": [{"tokens": tensor} for tensor in towers.tensors("text", of)],
        }

    tuning = calibration_sample(min(size, _CALIBRATION))
    return sample, Split(inputs(tuning), inputs(sample), metric)


def classifier_split(bundle: Bundle, size: int, photos: str, *, labelled: bool) -> Split:
    """Split a classifier's data. The demo's labels suit only an ImageNet model."""
    if photos:
        return split_data(bundle, Path(photos).expanduser(), None, None, size)
    if not bundle.snapshot.preprocessing:
        return _made_up_split(bundle, size)
    folder = demo_folder()
    if not labelled:
        return split_data(bundle, folder, None, None, size)
    with tempfile.TemporaryDirectory() as scratch:
        with (labels := Path(scratch, "labels.csv")).open("w", encoding="utf-8") as stream:
            csv.writer(stream).writerows([("file", "label"), *demo_labels().items()])
        return split_data(bundle, folder, labels, None, size)


def _made_up_split(bundle: Bundle, size: int) -> Split:
    warn(
        "This model brings no preprocessing, so its inputs are made up: noise like its examples. "
        "That shows size and speed, and little of accuracy. Set mean and std, or set photos to a "
        "folder of .npz inputs."
    )
    random, example = np.random.default_rng(0), bundle.part().probes[0]
    tuning, held_out = ([like(example, random) for _ in range(n)] for n in (_CALIBRATION, size))
    return Split({NETWORK: tuning}, {NETWORK: held_out}, COSINE)
