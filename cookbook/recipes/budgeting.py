"""The plan that keeps the fewest layers in float and still meets an accuracy budget."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

from cookbook.core.digests import contents_digest
from cookbook.core.errors import InputError
from cookbook.core.progress import announce
from cookbook.core.text import counted
from cookbook.core.tower import Quantization
from cookbook.measure.estimates import Estimate
from cookbook.quantize.budget import best_count, fewest_within, matching
from cookbook.quantize.metrics import Outputs
from cookbook.quantize.ranges import calibrate
from cookbook.quantize.schemes import Wishes, choose_scheme
from cookbook.quantize.trials import Trials
from cookbook.recipes.budget_data import Split
from cookbook.runtimes.runner import Arrays

_SCAN_SAMPLES = 8


@dataclass(frozen=True)
class Budget:
    max_drop: float | None = None  # in the metric's points. None quantizes all but the pinned.
    keep_float: Sequence[str] = ()
    max_float: float = 100  # percent of the weights that are not pinned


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

    def as_json(self) -> dict[str, Any]:
        return {
            "met": self.met,
            "metric": self.metric,
            "float_score": self.float_score,
            "score": round(self.float_score - self.drop, 4),
            "drop": self.drop,
            "drop_interval": self.interval and [self.interval.low, self.interval.high],
            "layers": self.layers,
            "float_layers": self.float_layers,
            "pinned": self.pinned,
            "sensitivity": self.sensitivity,
            "tried": {str(count): drop for count, drop in sorted(self.tried.items())},
        }


def calibrated_scheme(trials: Trials, wishes: Wishes, samples: Sequence[Arrays]) -> Quantization:
    """Only static ranges come from the samples."""
    scheme = choose_scheme(wishes, trials.graph.settings, trials.layers, len(samples))
    if not scheme.calibration:
        return scheme
    digest = contents_digest(array.tobytes() for sample in samples for array in sample.values())
    ranges = calibrate(trials.quantizer.observe, samples, scheme.calibration)
    return scheme.changed(ranges=ranges, calibration_digest=digest)


def meet_budget(
    graphs: Mapping[str, Trials], data: Split, wishes: Wishes, budget: Budget
) -> Outcome:
    """The calibration samples rank the layers. The held-out ones say how many stay float."""
    prefixes = {part: f"{part}." * (len(graphs) > 1) for part in graphs}
    sizes = {
        prefixes[part] + name: layer.weights
        for part, trials in graphs.items()
        for name, layer in trials.layers.items()
    }
    if not sizes:
        raise InputError("This graph has no convolution or linear layer, so nothing to quantize.")
    pinned = matching(sizes, budget.keep_float)
    schemes = {
        part: calibrated_scheme(graphs[part], wishes, data.calibration[part]) for part in graphs
    }
    fixed = {*pinned, *(prefixes[p] + n for p in graphs for n in schemes[p].float_layers or ())}
    if fixed == set(sizes):
        raise InputError("Every layer is kept in float, so nothing is left. Narrow --keep-float.")

    def own(part: str, names: Collection[str]) -> tuple[str, ...]:
        return tuple(name for name in graphs[part].layers if prefixes[part] + name in names)

    @cache
    def run(part: str, kept: tuple[str, ...]) -> list[Arrays]:
        plan = (
            None
            if len(kept) == len(graphs[part].layers)
            else schemes[part].changed(float_layers=kept)
        )
        return graphs[part].run(plan, data.held_out[part])

    def outputs(kept: Collection[str]) -> Outputs:
        return {part: run(part, own(part, kept)) for part in graphs}

    metric, reference = data.metric, outputs(sizes)
    float_score = metric.score(reference, reference)
    losses: dict[str, float] = {}
    for part, trials in graphs.items() if budget.max_drop is not None else ():
        free = own(part, set(sizes) - fixed)
        scan = trials.scan(schemes[part], free, data.calibration[part][:_SCAN_SAMPLES])
        losses |= {prefixes[part] + name: loss for name, loss in scan.items()}
    ranked = sorted(losses, key=lambda name: -losses[name])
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
    )
