"""Bundles beside each other on this machine, and which of them fits a budget. No torch."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from cookbook.backends import usual_targets
from cookbook.backends.agreement import Agreement, measure_agreement, tolerance_for
from cookbook.bench.harness import Row
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.graph_files import graph_runtime
from cookbook.bundle.parts import Part
from cookbook.core.errors import CheckError, needs_extra
from cookbook.core.files import MANIFEST, PathLike, to_path
from cookbook.core.processes import isolated, usable_cores
from cookbook.core.progress import track
from cookbook.core.timing import milliseconds, own_peak_mb
from cookbook.resolve import load
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.targets import Target

_ROUNDS, _SECONDS, _LEAST_RUNS = 3, 1.0, 4
_DEFAULT_MODEL = "torchvision:mobilenet_v3_small"


@dataclass(frozen=True)
class Trial:
    agreement: Agreement
    load_ms: float
    peak_mb: float
    ours_ms: list[float]
    bare_ms: list[float]


def thread_sweep(most: int | None) -> list[int]:
    most = most or usable_cores()
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def bench_parts(
    parts: Sequence[tuple[str, Part]], threads: Sequence[int], *, small: bool
) -> list[Row]:
    """Time each graph and thread count in a process of its own, in alternating rounds."""
    cases = [(at, count) for at in range(len(parts)) for count in threads]
    plan = cases * (1 if small else _ROUNDS)
    trials, seconds = defaultdict(list), _SECONDS / (5 if small else 1)
    for at, count in track(plan, "Timing", len(plan)):
        trials[at, count].append(isolated(_trial, parts[at][1], count, seconds))
    return [_row(*parts[at], count, trials[at, count]) for at, count in cases]


def recommend(rows: Sequence[Row], max_mb: float | None, max_ms: float | None) -> list[Row]:
    """Pick each model's lowest p95 within the budget, or else what comes nearest to it."""

    def excess(row: Row) -> float:
        shares = [row["peak_mb"] / (max_mb or np.inf), row["p95_ms"] / (max_ms or np.inf)]
        return float(max(1, *shares))

    choices = []
    for model in dict.fromkeys(row["model"] for row in rows):
        own = [row for row in rows if row["model"] == model]
        best = min(own, key=lambda row: (not row["parity_ok"], excess(row), row["p95_ms"]))
        kept = {key: best[key] for key in ("model", "runtime", "threads", "p95_ms", "peak_mb")}
        choices.append(kept | {"fits": best["parity_ok"] and excess(best) == 1})
    return choices


def _row(model: str, part: Part, threads: int, trials: list[Trial]) -> Row:
    ours = np.concatenate([trial.ours_ms for trial in trials])
    bare = np.concatenate([trial.bare_ms for trial in trials])
    # Each of our calls stands beside a bare one, so a slow spell hits both.
    ratios = [float(np.median(np.divide(trial.bare_ms, trial.ours_ms))) for trial in trials]
    agreement, graph = trials[0].agreement, part.graph
    return {
        "case": f"{model}, {graph.label}, threads {threads}",
        "model": model,
        "runtime": graph.label,
        "threads": threads,
        "parity_ok": agreement.within(tolerance_for(graph.settings)),
        "cosine_min": agreement.as_json()["cosine_min"],
        "compared_with": "its source model" if part.from_torch else "its own outputs at build time",
        "size_mb": round(graph.size_mb, 1),
        "load_ms": round(median(trial.load_ms for trial in trials), 1),
        "p50_ms": round(float(np.median(ours)), 3),
        "p95_ms": round(float(np.percentile(ours, 95)), 3),
        "runs": len(ours),
        "peak_mb": round(max(trial.peak_mb for trial in trials), 1),
        "peer": "the bare runtime",
        "ours_ms": round(float(np.median(ours)), 3),
        "peer_ms": round(float(np.median(bare)), 3),
        "speedup": round(median(ratios), 3),
        "speedup_range": [round(min(ratios), 3), round(max(ratios), 3)],
    }


def _trial(part: Part, threads: int, seconds: float) -> Trial:
    module = part.graph.runner_module()  # importing is not loading
    start = time.perf_counter()
    runner = part.graph.open(threads)
    load_ms = (time.perf_counter() - start) * 1e3
    agreement = measure_agreement(part.expected, [runner.run(probe) for probe in part.probes])
    bare = module.bare_call(runner, probe := part.probes[0])
    ours_ms, bare_ms = _in_turns([lambda: runner.run(probe), bare], seconds)
    return Trial(agreement, load_ms, own_peak_mb(), ours_ms, bare_ms)


def _in_turns(calls: Sequence[Callable[[], object]], seconds: float) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in calls]
    order, end = list(zip(calls, times, strict=True)), time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < _LEAST_RUNS:
        order.reverse()
        for call, own in order:
            own.append(milliseconds(call))
    return times


def gather(
    references: Sequence[PathLike], *, random_weights: bool
) -> tuple[list[tuple[str, Part]], list[dict[str, str]]]:
    """Return the graphs to time with their models' names, and the exports that failed."""
    parts, failures = [], []
    names: dict[str, str] = {}  # one for each set of weights, however its bundles were made
    for reference in references or [_DEFAULT_MODEL]:
        for runtime, bundle in _bundles(reference, random_weights or not references):
            if isinstance(bundle, CheckError):
                reason = str(bundle)
                failures.append({"model": str(reference), "runtime": runtime, "reason": reason})
                continue
            own = bundle.parts
            name = names.setdefault(bundle.snapshot.space_id, bundle.snapshot.name)
            parts += [(name if len(own) == 1 else f"{name} {side}", own[side]) for side in own]
    return parts, failures


def _bundles(model: PathLike, random_weights: bool) -> Iterator[tuple[str, Bundle | CheckError]]:
    if (to_path(model) / MANIFEST).is_file() or graph_runtime(model):
        yield "", load(model)
        return
    with needs_extra("convert", "Timing a model that is no bundle"):
        from cookbook.lab.models import exporter

        export = exporter(resolve_model(model, random_weights=random_weights))
        names = usual_targets(or_installed=True)
        for target in (*map(Target, names), Target("onnx", dynamic=True)):
            label = f"{target.to}, dynamic shapes" if target.dynamic else target.to
            try:
                yield label, export(target)
            except CheckError as error:
                yield label, error
