"""`audit`: what makes a graph slow, or hard for a runtime or an NPU to take."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import Layer, Timing, profile, trace
from cookbook.core.display import Blocks, Report, Table, abridged
from cookbook.core.errors import reporting_os_errors
from cookbook.resolve import BundleRef, load

COSTLIEST = 20
_MEANS = {"ReduceMean", "Reduction", "MEAN"}
# The mean, the centring, perhaps a square and changes of layout, and then the second mean.
_NORM_STEPS = 3
_PASSING = {"Split", "Raster", "RESHAPE", "Reshape"}


@dataclass(frozen=True)
class GraphAudit:
    operators: dict[str, int]
    timings: list[Timing] | None  # the costliest first; None where the runtime gives none
    largest: list[tuple[str, str, int]]  # by the number of values written
    dynamic_shapes: dict[str, list[int | None]]
    above_four_dimensions: dict[str, list[int]]
    decomposed: dict[str, list[str]]

    def as_json(self) -> dict[str, Any]:
        total = sum(timing.ms for timing in self.timings or ())
        costliest = [
            {"name": name, "operator": kind, "ms": round(ms, 4), "share": round(ms / total, 4)}
            for name, kind, ms in (self.timings or [])[:COSTLIEST]
        ] or [{"name": n, "operator": kind, "ms": None, "values": v} for n, kind, v in self.largest]
        findings = {k: v for k, v in vars(self).items() if k not in ("timings", "largest")}
        return {"costliest": costliest, "total_ms": round(total, 3) or None, **findings}


@dataclass(frozen=True)
class Audit(Report):
    """What is inside a bundle.

    Attributes:
        graphs: For `model`, or `image` and `text`, the dict that `cookbook audit --json` prints.
    """

    graphs: dict[str, dict[str, Any]]

    def blocks(self) -> Blocks:
        for name, report in self.graphs.items():
            yield f"{name}, on {report['runtime']}"
            rows = report["costliest"]
            if report["total_ms"]:
                cells = [
                    (f"{r['ms']:.3f}", f"{r['share']:.1%}", r["operator"], r["name"]) for r in rows
                ]
                yield Table(cells, ("ms", "share", "operator", "layer"))
            else:
                yield "This runtime gives no times for operators. These write the most values:"
                yield Table([(f"{row['values']:,}", row["operator"], row["name"]) for row in rows])
            yield from ("", Table(list(_findings(report))), "")


@reporting_os_errors()
def audit(bundle: BundleRef, *, threads: int = 1) -> Audit:
    """List a bundle's costliest operators and what NPUs dislike, and try the rewrites.

    Args:
        bundle: Anything that `load` takes.
        threads: How many threads share each timed run.

    Returns:
        An `Audit`.

    Example:
        slowest = cookbook.audit("float").graphs["model"]["costliest"][0]["name"]
    """
    graphs = {}
    for name, part in load(bundle).parts.items():
        graph, rewrites = part.graph, {}
        found = audit_graph(graph, part.probes[0], threads).as_json()
        if graph.runtime.runs_onnx:
            from cookbook.backends.onnxruntime.rewrites import measure_rewrites

            rewrites = measure_rewrites(graph, part.probes, threads)
        graphs[name] = {"runtime": graph.label, **found, "rewrites": rewrites}
    return Audit(graphs)


def _findings(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key in ("dynamic_shapes", "above_four_dimensions"):
        shapes = [f"{name} {shape}".replace("None", "any") for name, shape in report[key].items()]
        yield key.replace("_", " ").capitalize(), abridged(shapes) or "none"
    for kind in ("LayerNorm", "GELU"):
        yield f"Decomposed {kind}", abridged(report["decomposed"][kind.lower()]) or "none"
    for name, gain in report["rewrites"].items():
        said = "nothing to rewrite"
        if gain["places"]:
            said = (
                f"{gain['places']} places, {gain['nodes'][0]} to {gain['nodes'][1]} nodes, "
                f"{gain['speedup']}x the speed {gain['speedup_range']}, cosine {gain['cosine_min']}"
            )
        yield f"--rewrite {name}", said
    if not report["rewrites"]:
        yield "Rewrites", "are measured on this model's ONNX bundle"


def audit_graph(graph: Graph, arrays: Arrays, threads: int) -> GraphAudit:
    layers, timings = trace(graph, arrays), profile(graph, arrays, threads)
    specs = graph.open(threads).inputs
    shapes = {name: array.shape for name, array in arrays.items()}
    shapes |= {layer.name: layer.values.shape for layer in layers}
    if graph.runtime.batch_is_implicit:
        shapes = {name: shape[1:] for name, shape in shapes.items()}
    largest = sorted(layers, key=lambda layer: -layer.values.size)[:COSTLIEST]
    return GraphAudit(
        operators=dict(Counter(layer.operator for layer in layers).most_common()),
        timings=timings and sorted(timings, key=lambda timing: -timing.ms),
        largest=[(layer.name, layer.operator, layer.values.size) for layer in largest],
        dynamic_shapes={n: list(spec.shape) for n, spec in specs.items() if None in spec.shape},
        above_four_dimensions={n: list(shape) for n, shape in shapes.items() if len(shape) > 4},
        decomposed={
            "layernorm": [layer.name for layer in layers if _is_variance(layer, layers)],
            "gelu": [layer.name for layer in layers if _is_gelu_curve(layer, layers)],
        },
    )


def _is_variance(layer: Layer, layers: list[Layer]) -> bool:
    """Recognise a mean of squares that follows closely on another mean of as many values."""
    if layer.operator not in _MEANS or not layer.sources:
        return False
    if (layers[layer.sources[0]].values < 0).any():
        return False
    earlier = _ancestors(layer, layers, _NORM_STEPS)
    return any(a.operator in _MEANS and a.values.size == layer.values.size for a in earlier)


def _is_gelu_curve(layer: Layer, layers: list[Layer]) -> bool:
    """Recognise the error function, or a tanh of a sum with a cube."""
    if layer.operator.lower() == "erf":
        return True
    if layer.operator.lower() != "tanh":
        return False
    kinds = [earlier.operator.lower() for earlier in _ancestors(layer, layers, 4)]
    return "add" in kinds and ("pow" in kinds or kinds.count("mul") >= 3)


def _ancestors(layer: Layer, layers: list[Layer], steps: int) -> list[Layer]:
    found = []
    for source in (layers[at] for at in layer.sources if steps):
        found += [source, *_ancestors(source, layers, steps - (source.operator not in _PASSING))]
    return found
