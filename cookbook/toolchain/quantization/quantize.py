"""`quantize`: from a float32 bundle to an int8 one, within an accuracy budget."""

import base64
import io
import math
import os
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from cookbook.backends.agreement import SPLIT_THE_OUTPUT
from cookbook.backends.config import Calibration, Quantization
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import slowest_operator
from cookbook.bundle.bundle import EXTRAS, Bundle
from cookbook.bundle.parts import write_network_probes, write_search_probes
from cookbook.bundle.snapshot import NETWORK, FaceSnapshot, SearchSnapshot
from cookbook.bundle.writing import check_replaceable, writing_bundle
from cookbook.core.display import Blocks, Report, Table
from cookbook.core.errors import (
    CheckError,
    InputError,
    check_at_least,
    check_choice,
    needs_extra,
    reporting_os_errors,
)
from cookbook.core.files import PathLike, atomic_file, to_path
from cookbook.core.progress import warn
from cookbook.core.timing import time_in_turns
from cookbook.resolve import BundleRef, load
from cookbook.toolchain.demo import CALIBRATION_ROWS
from cookbook.toolchain.quantization.data import CNN_CALIBRATION_ROWS, UserMetric, split_data
from cookbook.toolchain.quantization.schemes import QuantOptions, is_cnn
from cookbook.toolchain.quantization.search import Budget, Outcome, QuantizationSession, meet_budget

_LAYERS_SHOWN = 8
_LARGE_DROP = {"cosine": 2}  # points, and 5 for any other metric


@dataclass(frozen=True)
class QuantizationReport(Outcome, Report):
    """What quantizing cost. In Jupyter it also shows a plot of the scan.

    Attributes:
        ok: The budget was met.
        metric: The name of the metric.
        float_score: The float model's score on the held-out samples, in points.
        drop: The points that int8 loses on them.
        float_layers: The names of the layers that stay float.
        sensitivity: With `max_drop`, each layer's loss of cosine when it alone is int8.
    """

    max_drop: float | None
    samples: dict[str, int]
    plot: str | None = None
    made: dict[str, Any] = field(default_factory=dict)  # the bundle, its identities and its costs

    @property
    def ok(self) -> bool:
        return self.met

    def results(self) -> dict[str, Any]:
        """Return what the snapshot records of the search."""
        derived = ("plans", "interval", "plot", "made", "lost_channels")
        return {key: value for key, value in vars(self).items() if key not in derived} | {
            "score": round(self.float_score - self.drop, 4),
            "drop_interval": self.interval and [self.interval.low, self.interval.high],
            "tried": {str(count): drop for count, drop in sorted(self.tried.items())},
        }

    def as_json(self) -> dict[str, Any]:
        return {"bundle": None, **self.results(), "plot": self.plot, **self.made}

    def blocks(self) -> Blocks:
        report, losses, kept = self.as_json(), self.sensitivity, self.float_layers
        if worst := sorted(losses, key=lambda name: -losses[name])[:_LAYERS_SHOWN]:
            cells = [(n, f"{losses[n]:.1e}", "float" if n in kept else "") for n in worst]
            yield from (Table(cells, ("most sensitive layers", "1 - cosine", "stays")), "")
        interval = f", 95% interval {report['drop_interval']}" if self.interval else ""
        rows = [
            ("samples", "{calibration} to calibrate, {held_out} held out".format(**self.samples)),
            (self.metric, "{float_score:.2f} in float32, {score:.2f} now".format(**report)),
            ("drop", f"{self.drop:g} points{interval}"),
            ("float layers", f"{len(kept)} of {self.layers}, {len(self.pinned)} pinned"),
        ]
        if self.made:
            rows += [
                ("size", "{float_size_mb} MB in float32, {size_mb} now".format(**report)),
                ("one thread here", "{float_ms:.3g} ms in float32, {ms:.3g} now".format(**report)),
            ]
        yield Table([*rows, *((key, report[key]) for key in ("plot", "bundle") if report[key])])

    def png(self) -> bytes:
        from matplotlib.figure import Figure

        figure, stream = Figure(figsize=(9, 3.4), layout="constrained"), io.BytesIO()
        title = f"{self.metric} drops by {self.drop:g} points"
        draw_sensitivity(figure.subplots(), title, self.sensitivity, self.float_layers)
        figure.savefig(stream, format="png", dpi=120)
        return stream.getvalue()

    def _repr_html_(self) -> str:
        html = super()._repr_html_()
        if self.sensitivity and find_spec("matplotlib"):
            source = f"data:image/png;base64,{base64.b64encode(self.png()).decode()}"
            html += f'<img alt="Each layer\'s loss in int8" width="800" src="{source}">'
        return html


class BudgetError(CheckError):
    def __init__(self, report: QuantizationReport) -> None:
        self.report = report
        super().__init__(
            f"No plan is within {report.max_drop:g} points, so no bundle was written. The best "
            f"drops {report.drop:g}, with {len(report.float_layers)} of {report.layers} layers "
            "in float.",
            f"Allow that with --max-drop {report.drop}, or keep the float bundle.",
        )


@reporting_os_errors()
def quantize(
    bundle: BundleRef,
    *,
    calibration: PathLike | Iterable[Any],
    out: PathLike,
    max_drop: float | None = None,
    metric: UserMetric = None,
    labels: PathLike | None = None,
    captions: PathLike | None = None,
    keep_float: str | Sequence[str] = (),
    max_float: float = 100,
    samples: int = 500,
    plot: PathLike | None = None,
    activations: Literal["static", "dynamic"] | None = None,
    method: Calibration | None = None,
    weight_bits: int | None = None,
    per_tensor: bool = False,
    symmetric: bool = False,
    repair: bool = True,
) -> Bundle:
    """Make a float32 bundle int8, keeping in float the layers that an accuracy budget needs.

    Args:
        bundle: What `export` returned, or anything that `load` takes.
        calibration: A folder of photos or `.npz` files, or for a text model a file of
            sentences. Or any iterable, such as a DataLoader, of inputs
            or of `(inputs, labels)` batches. Inputs are tensors or arrays, alone, in a tuple
            or in a dict, and are used as they are. Paths and Pillow images are preprocessed.
            Labels are class numbers or names. A quarter calibrate, up to 32 or for a CNN 128,
            and the rest are held out.
        out: The new bundle's folder.
        max_drop: The points of the metric that may be lost. Without it, the loss is only reported.
        metric: `top-1`, `agreement`, `boxes`, `cosine`, `recall`, or a function of `(outputs,
            reference, files)`.
            By default, the first that the data allows: top-1 or recall with labels or
            captions, agreement for a classifier, boxes for a detector, and else cosine.
        labels: For a folder, a CSV with the columns `file` and `label`.
        captions: For photo search, a CSV with the columns `file` and `caption`.
        keep_float: Layers to pin in float, by torch name or pattern, such as `head.*`.
        max_float: The percent of the weights that may stay float, besides the pinned.
        samples: How many samples are held out, at most. An iterable is read no further.
        plot: A PNG file for the scan.
        activations: `static` or `dynamic`. By default, static for a network of convolutions.
        method: For static ranges: `minmax`, `percentile`, `kl`, or `auto` as for a CNN.
        weight_bits: 4, 7 or 8.
        per_tensor: Use one scale for a layer's weights, not one for each channel.
        symmetric: Centre static ranges on zero.
        repair: Even out a CNN's channels and correct its biases before rounding it.

    Returns:
        The `Bundle`, whose `report` is a `QuantizationReport`.

    Raises:
        CheckError: No plan meets the budget, and nothing is written. Its `report` has the best.

    Example:
        int8 = cookbook.quantize(exported, calibration=loader, max_drop=1, out="int8")
    """
    with needs_extra("host", "Quantizing"):
        import_module("onnx")
    check_at_least(0, max_drop=max_drop, max_float=max_float)
    check_at_least(1, samples=samples)
    check_choice("kind of activations", activations or "static", ("static", "dynamic"))
    if labels and captions:
        raise InputError("Labels are for a classifier, and captions for photo search.", "Give one.")
    check_replaceable(folder := to_path(out).resolve())
    plot_file = _checked_plot(to_path(plot).resolve(), folder, max_drop) if plot else None
    if isinstance((source := load(bundle)).snapshot, FaceSnapshot):
        fix = "Quantize an embedder alone, and put it in with: cookbook build faces --embedder"
        raise InputError("A faces bundle is not quantized as a whole.", fix)
    if folder == source.folder.resolve():
        raise InputError(f"The float bundle {folder} would be lost.", "Choose another --out.")
    graphs, answers = float_graphs(source), captions or labels
    given = to_path(calibration) if isinstance(calibration, str | os.PathLike) else calibration
    data = split_data(
        source,
        given,
        to_path(answers) if answers else None,
        metric,
        samples,
        has_budget=max_drop is not None,
        rows=CNN_CALIBRATION_ROWS
        if all(is_cnn(g.layers) for g in graphs.values())
        else CALIBRATION_ROWS,
    )
    options = QuantOptions(activations, method, weight_bits, per_tensor, symmetric, repair)
    pinned = [keep_float] if isinstance(keep_float, str) else keep_float
    outcome = meet_budget(graphs, data, options, Budget(max_drop, pinned, max_float))
    if not math.isfinite(outcome.drop):
        raise CheckError("The int8 model gives NaN.", "Try other --activations, or --keep-float.")
    if outcome.lost_channels:
        cause = f"In int8, the output {outcome.lost_channels}, whatever the {outcome.metric} says."
        fix = f"{SPLIT_THE_OUTPUT} Or pin its last layers with --keep-float."
        if max_drop is not None and metric in (None, "cosine") and outcome.metric == "cosine":
            raise CheckError(cause, fix)
        warn(f"{cause} {fix}")
    first = next(iter(graphs))
    counts = {"calibration": len(data.calibration[first]), "held_out": len(data.held_out[first])}
    report = QuantizationReport(**vars(outcome), max_drop=max_drop, samples=counts)
    if plot_file and report.sensitivity:
        with atomic_file(plot_file) as stream:
            stream.write(report.png())
        report = replace(report, plot=str(plot_file))
    if not report.met:
        raise BudgetError(report)

    made = write_quantized(source, graphs, report.plans, folder, {"budget": report.results()})
    costs = _costs(graphs[first].graph, made.part().graph, data.held_out[first][:3])
    made.report = replace(report, made={**made.as_json(), **costs})
    if max_drop is not None and report.interval and report.interval.high > max_drop:
        warn("The interval reaches past the budget, so other data may miss it. More samples help.")
    if max_drop is None and report.drop > _LARGE_DROP.get(report.metric, 5):
        warn(
            f"INT8 HAS DAMAGED THIS MODEL: its {report.metric} falls from {report.float_score:.1f} "
            f"to {report.float_score - report.drop:.1f}. Give --max-drop 1 to keep the worst "
            "layers in float, or keep the float bundle."
        )
    if costs["ms"] > costs["float_ms"]:
        blame = slowest_operator(made.part().graph, data.held_out[first][0])
        warn(
            f"It is smaller, but not faster on this CPU{blame and f': {blame}'}. For speed here, "
            "keep the float bundle. Other CPUs differ, so time both on the device: cookbook bench"
        )
    return made


def float_graphs(bundle: Bundle) -> dict[str, QuantizationSession]:
    """Return a session for each graph. Int8 photo search starts again from its checkpoint."""
    graphs = {name: part.graph for name, part in bundle.parts.items()}
    if bundle.is_for_search and any(graph.settings.quantization for graph in graphs.values()):
        from cookbook.toolchain.towers import Towers

        towers = Towers(bundle.search_snapshot)
        graphs |= {n: towers.float_graph(n) for n, g in graphs.items() if g.settings.quantization}
    for precision in {graph.settings.precision for graph in graphs.values()} - {"float32"}:
        raise InputError(
            f"{bundle.folder} is {precision}, and quantizing starts from float32.",
            "Name the bundle that 'cookbook export' writes without --precision.",
        )
    return {name: QuantizationSession(graph) for name, graph in graphs.items()}


def write_quantized(
    bundle: Bundle,
    graphs: Mapping[str, QuantizationSession],
    plans: Mapping[str, Quantization],
    out: Path,
    results: dict[str, Any],
) -> Bundle:
    """Write the bundle under these plans. Its probes hold its own outputs."""
    snapshot = bundle.snapshot.changed(results=results, data={}, tolerances={}).with_versions()
    for name, plan in plans.items():
        snapshot = snapshot.with_settings(name, graphs[name].graph.settings.with_plan(plan))
    with writing_bundle(out, snapshot) as draft:
        for name in set(EXTRAS) & set(bundle.digests):
            shutil.copyfile(bundle.folder / name, draft / name)
        written = {name: graphs[name].write(plan, draft) for name, plan in plans.items()}
        if isinstance(snapshot, SearchSnapshot):
            write_search_probes(draft, snapshot)
        else:
            probes = bundle.part().probes
            write_network_probes(draft, probes, list(map(written[NETWORK].open(1).run, probes)))
    return Bundle.open(out)


def draw_sensitivity(
    axes: Any, title: str, losses: Mapping[str, float], float_layers: Collection[str]
) -> None:
    """Draw one bar a layer, most sensitive first, with the worst three named."""
    ranked = sorted(losses, key=lambda name: -losses[name])
    heights = [max(losses[name], 1e-8) for name in ranked]
    for label, color, stays in (("stays float", "tab:red", True), ("int8", "tab:blue", False)):
        if places := [at for at, name in enumerate(ranked) if (name in float_layers) == stays]:
            axes.bar(places, [heights[at] for at in places], color=color, label=label, log=True)
    for place, name in enumerate(ranked[:3]):
        axes.annotate(
            name,
            (place, heights[place]),
            xytext=(0.2, 0.94 - 0.08 * place),
            textcoords="axes fraction",
            fontsize=9,
            arrowprops={"arrowstyle": "-", "color": "gray", "linewidth": 0.6, "relpos": (0, 0.5)},
        )
    axes.set(title=title, xlabel="layers, most sensitive first", xticks=[])
    axes.set_ylabel("1 - cosine, with this layer alone in int8")
    axes.set_ylim(top=heights[0] * 4)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right")


def _checked_plot(plot: Path, out: Path, max_drop: float | None) -> Path:
    if max_drop is None:
        raise InputError("Only a budget scans the layers.", "Give --max-drop, or leave --plot out.")
    if plot.suffix.lower() != ".png" or plot.is_dir() or out in plot.parents:
        raise InputError(f"Cannot draw {plot}.", "Name a .png file outside the bundle.")
    with needs_extra("plots", "--plot"):
        import_module("matplotlib")  # better to learn now than after the scan
    return plot


def _costs(source: Graph, quantized: Graph, samples: list[Arrays]) -> dict[str, float]:
    """Time and size the first graph, which in photo search is the one that indexing waits for."""
    pair = {"float_": source, "": quantized}
    times = time_in_turns({key: pair[key].open(1).run for key in pair}, samples, rounds=3)
    sizes = {f"{key}size_mb": round(graph.size_mb, 2) for key, graph in pair.items()}
    return {f"{key}ms": round(min(times[key]), 3) for key in pair} | sizes
