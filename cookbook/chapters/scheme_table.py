"""One model under many schemes: what each loses, and what it costs."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import onnx

from cookbook.core.parallel import parallel_map, usable_cores
from cookbook.core.tower import Quantization
from cookbook.export.graph_file import in_float16, save_graph
from cookbook.measure.footprint import footprint
from cookbook.quantize.metrics import Outputs, cosines
from cookbook.quantize.schemes import Wishes, choose_scheme
from cookbook.quantize.trials import Trials
from cookbook.recipes.budget_data import Split
from cookbook.recipes.budgeting import calibrated_scheme
from cookbook.runtimes.graphs import Graph

Row = dict[str, float]


class SchemeTable:
    """Time, size and memory are those of the first graph, which in photo search is the image's."""

    def __init__(self, graphs: Mapping[str, Trials], data: Split) -> None:
        self.rows: dict[str, Row] = {}
        self.outputs: dict[str, Outputs] = {}
        self._graphs, self._data = graphs, data
        self._calibrated: dict[tuple[str, str | None], Quantization] = {}
        self.add_graphs("float32", {part: trials.graph for part, trials in graphs.items()})

    def add(self, name: str, wishes: Wishes) -> None:
        self.add_plans(name, {part: self.scheme(part, wishes) for part in self._graphs})

    def add_plans(self, name: str, plans: Mapping[str, Quantization]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            written = {p: self._graphs[p].write(plan, Path(folder)) for p, plan in plans.items()}
            self.add_graphs(name, written)

    def add_float16(self) -> None:
        models = {p: in_float16(onnx.load(trials.graph.path)) for p, trials in self._graphs.items()}
        self.add_onnx("float16", models)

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
        """A graph that is left out stays float. `data` is the same samples, at another size."""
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
            row[label] = round(float(cosines(outputs, reference[part]).mean()), 4)
        ms, peak_mb = footprint(graphs[first], samples[first][0])
        costs = {"ms": ms, "file MB": graphs[first].size_mb, "peak MB": peak_mb}
        self.rows[name] = row | {key: float(f"{value:.3g}") for key, value in costs.items()}

    def scheme(self, part: str, wishes: Wishes) -> Quantization:
        """Each method calibrates once."""
        trials, samples = self._graphs[part], self._data.calibration[part]
        scheme = choose_scheme(wishes, trials.graph.settings, trials.layers, len(samples))
        key = (part, scheme.calibration)
        if key not in self._calibrated:
            self._calibrated[key] = calibrated_scheme(trials, wishes, samples)
        known = self._calibrated[key]
        return scheme.changed(ranges=known.ranges, calibration_digest=known.calibration_digest)

    def steady(self) -> dict[str, Row]:
        """The rows without what depends on the machine."""
        return {
            name: {key: value for key, value in row.items() if key not in ("ms", "peak MB")}
            for name, row in self.rows.items()
        }
