"""The one search for a plan: the fewest layers to keep in float for a metric's budget."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from cookbook.backends.agreement import cosine_loss, dead_channels, measure_agreement, tolerance_for
from cookbook.backends.config import Quantization, Ranges
from cookbook.backends.editor import editor_for, write_repaired
from cookbook.backends.graph import Arrays, Graph, samples_digest
from cookbook.backends.quantizer import Quantizer, QuantLayer, bounded, quantizer_for
from cookbook.core.errors import InputError, did_you_mean
from cookbook.core.processes import parallel_map, usable_cores
from cookbook.core.progress import announce, track, warn
from cookbook.core.statistics import Estimate
from cookbook.core.text import counted
from cookbook.toolchain.evaluation.metrics import Outputs
from cookbook.toolchain.quantization.data import Split
from cookbook.toolchain.quantization.repair import choose_repair
from cookbook.toolchain.quantization.schemes import QuantOptions, calibrate, choose_scheme


class QuantizationSession:
    """One float graph, tried under plan after plan on its real runtime."""

    def __init__(self, graph: Graph, make: Callable[[Graph], Quantizer] = quantizer_for) -> None:
        self.graph, self._make = graph.on_cpu(), make
        self.quantizer = make(graph)

    @property
    def layers(self) -> dict[str, QuantLayer]:
        return self.quantizer.layers

    @contextmanager
    def repaired(self, plan: Quantization) -> Iterator[tuple[Graph, Quantizer]]:
        """Yield the float graph that the plan rounds, and its quantizer."""
        if not plan.repair:
            yield self.graph, self.quantizer
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.graph.path.name)
            write_repaired(self.graph, plan, path)
            graph = replace(self.graph, path=path)
            yield graph, self._make(graph)

    def write(self, plan: Quantization, folder: Path) -> Graph:
        path = folder / self.graph.path.name
        with self.repaired(plan) as (_, quantizer):
            quantizer.write(plan, path)
        return replace(self.graph, path=path, settings=self.graph.settings.with_plan(plan))

    def run(self, plan: Quantization | None, samples: Sequence[Arrays]) -> list[Arrays]:
        with tempfile.TemporaryDirectory() as folder:
            graph = self.write(plan, Path(folder)) if plan else self.graph
            return list(parallel_map(graph.open(1, usable_cores()).run, samples))

    def scan(
        self, scheme: Quantization, layers: Sequence[str], samples: Sequence[Arrays]
    ) -> dict[str, float]:
        """Return 1 minus the outputs' mean cosine, for each layer when it alone is int8."""

        def whole_graph_scan() -> Iterator[tuple[str, float]]:
            reference, all_layers = self.run(None, samples), self.quantizer.layers_under(scheme)
            for layer in layers:
                plan = scheme.changed(float_layers=set(all_layers) - {layer})
                yield layer, cosine_loss(self.run(plan, samples), reference)

        losses = self.quantizer.quick_scan(scheme, layers, samples) or whole_graph_scan()
        return dict(track(losses, "Scanning layers", len(layers)))


@dataclass(frozen=True)
class Budget:
    max_drop: float | None = None  # in the metric's points. None quantizes all but the pinned.
    keep_float: Sequence[str] = ()
    max_float: float = 100  # percent of the weights that are not pinned
    scan_samples: int = 8


@dataclass(frozen=True)
class Outcome:
    """Where a bundle has two graphs, a layer's name starts with its graph's."""

    plans: dict[str, Quantization]
    metric: str
    float_score: float
    drop: float
    interval: Estimate | None
    met: bool
    layers: int
    float_layers: list[str]
    pinned: list[str]
    sensitivity: dict[str, float]
    tried: dict[int, float]  # the drop, by how many layers stayed float beyond the pinned
    lost_channels: str  # empty, or which


def calibrated_scheme(
    session: QuantizationSession, options: QuantOptions, samples: Sequence[Arrays]
) -> Quantization:
    """Choose a scheme, and if it is static, take its repair and its ranges from the samples."""
    scheme = choose_scheme(options, session.graph.settings, session.layers, len(samples))
    if not scheme.calibration:
        return scheme
    method = scheme.calibration
    bounds: Ranges = ()
    # One scale for a layer's weights could not hold what evening out the channels moves there.
    if scheme.repair and options.repair and not options.per_tensor:
        repair, bounds = choose_repair(editor_for(session.graph), scheme, samples)
        scheme = scheme.changed(repair=repair)
    if scheme.repair and not _keeps_outputs(session, scheme, samples[:2]):
        warn("Repairing would change this graph's outputs, so it is rounded as it is.")
        scheme, bounds = scheme.changed(repair=None), ()
    with session.repaired(scheme) as (_, quantizer):
        ranges = bounded(calibrate(quantizer.observe, samples, method), bounds)
    return scheme.changed(ranges=ranges, calibration_digest=samples_digest(samples))


def _keeps_outputs(
    session: QuantizationSession, scheme: Quantization, samples: Sequence[Arrays]
) -> bool:
    expected = session.run(None, samples)
    with session.repaired(scheme.changed(float_layers=set(session.layers))) as (graph, _):
        found = list(map(graph.open(1).run, samples))
    is_nan = any(np.isnan(values).any() for row in expected for values in row.values())
    return is_nan or measure_agreement(expected, found).within(tolerance_for(graph.settings))


def meet_budget(
    graphs: Mapping[str, QuantizationSession],
    data: Split,
    options: QuantOptions | Quantization,
    budget: Budget,
) -> Outcome:
    """Find each graph's plan, under the user's options or under a scheme that is given whole.

    The calibration samples rank the layers, by loss for each weight, since a float layer costs
    memory and time by its size. The held-out samples say how many of them stay float.
    """
    prefixes = {part: f"{part}." if len(graphs) > 1 else "" for part in graphs}
    given = options if isinstance(options, Quantization) else None
    layers = {p: s.quantizer.layers_under(given) if given else s.layers for p, s in graphs.items()}
    sizes = {prefixes[p] + name: layer.weights for p in graphs for name, layer in layers[p].items()}
    if not sizes:
        raise InputError("This graph has no convolution or linear layer, so nothing to quantize.")
    pinned = matching(sizes, budget.keep_float)
    schemes = {
        part: options
        if isinstance(options, Quantization)
        else calibrated_scheme(session, options, data.calibration[part])
        for part, session in graphs.items()
    }
    fixed = {*pinned, *(prefixes[p] + n for p in graphs for n in schemes[p].float_layers or ())}
    if fixed == set(sizes):
        raise InputError("Every layer is kept in float: nothing is left.", "Narrow --keep-float.")

    def own(part: str, names: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name in layers[part] if prefixes[part] + name in names)

    @cache
    def run(part: str, kept: tuple[str, ...]) -> list[Arrays]:
        plan = schemes[part].changed(float_layers=kept) if len(kept) < len(layers[part]) else None
        return graphs[part].run(plan, data.held_out[part])

    def outputs(kept: Collection[str]) -> Outputs:
        return {part: run(part, own(part, kept)) for part in graphs}

    metric, reference = data.metric, outputs(sizes)
    float_score = metric.score(reference, reference)
    if float_score <= metric.chance:
        warn(
            f"The float model's {metric.name} is only {float_score:g}, no better than a guess, "
            "so the drop says little. Check that the labels are this model's classes."
        )
    losses: dict[str, float] = {}
    for part, session in graphs.items() if budget.max_drop is not None else ():
        free = own(part, set(sizes) - fixed)
        scan = session.scan(schemes[part], free, data.calibration[part][: budget.scan_samples])
        losses |= {prefixes[part] + name: loss for name, loss in scan.items()}
    ranked = sorted(losses, key=lambda name: -losses[name] / sizes[name])
    room = sum(map(sizes.__getitem__, ranked)) * budget.max_float / 100
    most = sum(total <= room for total in accumulate(sizes[name] for name in ranked[:-1]))

    def drop_with(count: int) -> float:
        drop = metric.drop(outputs({*fixed, *ranked[:count]}), reference)
        announce(f"With {counted(len(fixed) + count, 'float layer')}, {metric.name} drops {drop:g}")
        return drop

    allowed = float("inf") if budget.max_drop is None else budget.max_drop
    tried = fewest_within(drop_with, most, allowed)
    count = best_count(tried, allowed)
    kept = {*fixed, *ranked[:count]}
    return Outcome(
        {part: schemes[part].changed(float_layers=own(part, kept)) for part in graphs},
        metric.name,
        float_score,
        tried[count],
        metric.drop_interval(outputs(kept), reference),
        tried[count] <= allowed,
        len(sizes),
        [name for name in sizes if name in kept],
        pinned,
        losses,
        tried,
        " ".join(dead_channels(reference[part], outputs(kept)[part]) for part in graphs).strip(),
    )


def fewest_within(drop_with: Callable[[int], float], most: int, budget: float) -> dict[int, float]:
    """Return the drop for each count that was tried, from 0 to `most` layers.

    A trial costs a run over all the held-out data. So the count doubles until the budget is met,
    and then the gap to the last miss is halved.
    """
    tried, missed, count = {}, -1, 0
    while True:
        tried[count] = drop_with(count)
        if tried[count] <= budget:
            break
        if count == most:
            return tried
        missed, count = count, min(max(2 * count, 1), most)
    while count - missed > 1:
        middle = (missed + count) // 2
        tried[middle] = drop_with(middle)
        missed, count = (missed, middle) if tried[middle] <= budget else (middle, count)
    return tried


def best_count(tried: dict[int, float], budget: float) -> int:
    """Return the least count within the budget, or else the one that lost the least."""
    within = [count for count, drop in tried.items() if drop <= budget]
    return min(within) if within else min(sorted(tried), key=tried.__getitem__)


def matching(layers: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """Return the layers that match. A pattern is a layer or a module, and may have * and ?."""
    names, found = list(layers), set()
    for pattern in patterns:
        forms = (pattern, f"{pattern}.*", f"{pattern}#*")
        hits = {n for n in names if n == pattern or any(fnmatchcase(n, form) for form in forms)}
        if not hits:
            some = ", ".join(names if len(names) <= 6 else [*names[:3], "...", *names[-3:]])
            fix = f"{did_you_mean(pattern, names)} The layers are: {some}"
            raise InputError(f"No layer matches '{pattern}'.", fix)
        found |= hits
    return [name for name in names if name in found]
