import argparse
import math
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cookbook.cli.options import number, positive, user_path
from cookbook.cli.output import complain, say, say_json, say_table
from cookbook.core.errors import CheckError, InputError, needs_extra
from cookbook.core.progress import warn

if TYPE_CHECKING:
    from cookbook.core.bundle import AnyBundle
    from cookbook.quantize.trials import Trials
    from cookbook.recipes.budget_data import Split
    from cookbook.recipes.budgeting import Outcome

HELP = "Make a float32 bundle int8, keeping in float what an accuracy budget needs."
_LAYERS_SHOWN = 8
_points = number("a number, 0 or more", lambda value: value >= 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="from export, or photo search's snapshot")
    parser.add_argument(
        "--calibration", type=user_path, required=True, metavar="DIR", help="photos, or .npz inputs"
    )
    parser.add_argument("--out", type=user_path, required=True, metavar="BUNDLE")

    budget = parser.add_argument_group("the budget")
    budget.add_argument("--max-drop", type=_points, metavar="POINTS", help="of the metric")
    budget.add_argument(
        "--metric", metavar="NAME", help="recall, top-1, agreement, cosine, or file.py:function"
    )
    answers = budget.add_mutually_exclusive_group()
    answers.add_argument("--captions", type=user_path, metavar="CSV", help="file,caption")
    answers.add_argument("--labels", type=user_path, metavar="CSV", help="file,label")
    budget.add_argument(
        "--keep-float", action="append", default=[], metavar="PATTERN", help="such as 'head.*'"
    )
    budget.add_argument(
        "--max-float",
        type=_points,
        default=100,
        metavar="PERCENT",
        help="of the weights at most (default: all but one layer)",
    )
    budget.add_argument(
        "--samples",
        type=positive,
        default=500,
        metavar="N",
        help="held out, at most (default: 500)",
    )
    budget.add_argument(
        "--plot", type=user_path, metavar="PNG", help="of the scan (default: beside the bundle)"
    )

    scheme = parser.add_argument_group("the scheme, in place of the one that suits the model")
    scheme.add_argument("--activations", choices=("static", "dynamic"))
    scheme.add_argument(
        "--method", choices=("minmax", "percentile", "kl"), help="for static ranges"
    )
    scheme.add_argument("--weight-bits", type=int, choices=(4, 7, 8))
    scheme.add_argument("--per-tensor", action="store_true", help="one scale for a layer's weights")
    scheme.add_argument("--symmetric", action="store_true", help="centre static ranges on zero")


def run(arguments: argparse.Namespace) -> int:
    from cookbook.core.bundle import check_replaceable
    from cookbook.recipes.bundles import resolve_any_bundle

    with needs_extra("host", "Quantizing"):
        from cookbook.quantize.schemes import Wishes
        from cookbook.recipes.budget_data import split_data
        from cookbook.recipes.budgeting import Budget, meet_budget
        from cookbook.recipes.quantized import float_graphs, write_quantized

    out = arguments.out.resolve()
    check_replaceable(out)
    plot = _plot_file(arguments, out)
    bundle = resolve_any_bundle(arguments.bundle)
    if out == bundle.folder.resolve():
        raise InputError(f"{out} is the float bundle, which would be lost. Choose another --out.")
    graphs = float_graphs(bundle)
    answers = arguments.captions or arguments.labels
    data = split_data(bundle, arguments.calibration, answers, arguments.metric, arguments.samples)
    wishes = Wishes(*(getattr(arguments, name) for name in Wishes.__dataclass_fields__))
    budget = Budget(arguments.max_drop, arguments.keep_float, arguments.max_float)
    outcome = meet_budget(graphs, data, wishes, budget)
    if not math.isfinite(outcome.drop):
        raise CheckError("The quantized model gives NaN. Try other --activations, or --keep-float.")

    sizes = {
        name: len(next(iter(getattr(data, name).values()))) for name in ("calibration", "held_out")
    }
    results = {**outcome.as_json(), "max_drop": arguments.max_drop, "samples": sizes}
    report: dict[str, Any] = {"bundle": None, **results, "plot": _draw(outcome, plot)}
    if outcome.met:
        made = write_quantized(bundle, graphs, outcome.plans, out, {"budget": results})
        report |= {"bundle": str(out), **made.snapshot.identities(), **_costs(made, graphs, data)}
    if arguments.json:
        say_json(report)
    else:
        _print(report)
    _advise(report, outcome)
    return int(not outcome.met)


def _plot_file(arguments: argparse.Namespace, out: Path) -> Path | None:
    if not arguments.plot:
        return out.with_name(f"{out.name}.sensitivity.png") if find_spec("matplotlib") else None
    plot: Path = arguments.plot.resolve()
    if arguments.max_drop is None:
        raise InputError("Only a budget scans the layers. Give --max-drop, or leave --plot out.")
    if plot.suffix.lower() != ".png" or plot.is_dir() or out in plot.parents:
        raise InputError(f"--plot needs a .png file outside the bundle, not {arguments.plot}.")
    with needs_extra("plots", "--plot"):
        import matplotlib  # noqa: F401  better to learn now than after the scan
    return plot


def _draw(outcome: "Outcome", plot: Path | None) -> str | None:
    if not (plot and outcome.sensitivity):
        return None
    from cookbook.report.plots import plot_sensitivity

    title = f"{outcome.metric} drops by {outcome.drop:g} points"
    plot_sensitivity(title, outcome.sensitivity, outcome.float_layers, plot)
    return str(plot)


def _costs(made: "AnyBundle", graphs: dict[str, "Trials"], data: "Split") -> dict[str, Any]:
    """Of the first graph, which in photo search is the one that indexing waits for."""
    from cookbook.measure.timing import time_in_turns
    from cookbook.runtimes.parts import parts_of

    name, part = next(iter(parts_of(made).items()))
    pair = {"float_": graphs[name].graph, "": part.graph}
    runs = {kind: graph.open(1).run for kind, graph in pair.items()}
    times = time_in_turns(runs, data.held_out[name][:3], rounds=3)
    return {f"{kind}ms": round(min(times[kind]), 3) for kind in pair} | {
        f"{kind}size_mb": round(graph.size_mb, 2) for kind, graph in pair.items()
    }


def _print(report: dict[str, Any]) -> None:
    losses, kept = report["sensitivity"], report["float_layers"]
    if worst := sorted(losses, key=lambda name: -losses[name])[:_LAYERS_SHOWN]:
        cells = [(name, f"{losses[name]:.1e}", "float" * (name in kept)) for name in worst]
        say_table([("most sensitive layers", "1 - cosine", "stays"), *cells])
        say()
    interval = report["drop_interval"]
    rows = [
        ("samples", "{calibration} to calibrate, {held_out} held out".format(**report["samples"])),
        (report["metric"], "{float_score:.2f} in float32, {score:.2f} now".format(**report)),
        ("drop", f"{report['drop']:g} points" + f", 95% interval {interval}" * bool(interval)),
        ("float layers", f"{len(kept)} of {report['layers']}, {len(report['pinned'])} pinned"),
    ]
    if report["bundle"]:
        rows += [
            ("size", "{float_size_mb} MB in float32, {size_mb} now".format(**report)),
            ("one thread here", "{float_ms:.3g} ms in float32, {ms:.3g} now".format(**report)),
        ]
    say_table([*rows, *((key, report[key]) for key in ("plot", "bundle") if report[key])])


def _advise(report: dict[str, Any], outcome: "Outcome") -> None:
    allowed = report["max_drop"]
    if not outcome.met:
        complain(
            f"No plan is within {allowed:g} points, so no bundle was written. The best drops "
            f"{outcome.drop:g}, with {len(outcome.float_layers)} of {outcome.layers} layers in "
            f"float. Allow that with --max-drop {outcome.drop}, or keep the float bundle."
        )
        return
    if allowed is not None and outcome.interval and outcome.interval.high > allowed:
        warn("The interval reaches past the budget, so other data may miss it. More samples help.")
    if report["ms"] > report["float_ms"]:
        warn("It is smaller, but not faster on this CPU. Time both on the device: cookbook bench")
