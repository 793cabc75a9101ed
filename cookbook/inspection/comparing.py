"""Two bundles on the same inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cookbook.core.errors import CheckError, InputError
from cookbook.core.isolation import CrashError, isolated
from cookbook.inspection.diagnosis import locate_drift, run_graph
from cookbook.inspection.drifting import Drifting
from cookbook.measure.agreement import (
    Agreement,
    Tolerance,
    measure_agreement,
    tolerance_for,
    worst_of,
)
from cookbook.runtimes.parts import Part
from cookbook.runtimes.runner import Arrays


@dataclass(frozen=True)
class Comparison:
    outputs: dict[str, Agreement]
    samples: int
    tolerance: Tolerance
    drifting: Drifting | None

    @property
    def worst(self) -> Agreement:
        return worst_of(list(self.outputs.values()))

    @property
    def ok(self) -> bool:
        return self.worst.within(self.tolerance)

    def as_json(self) -> dict[str, Any]:
        passing = self.worst.passing_tolerance()
        return {
            "ok": self.ok,
            **self.worst.as_json(),
            "samples": self.samples,
            "tolerance": self.tolerance._asdict(),
            "passing_tolerance": passing and passing._asdict(),
            "outputs": {name: agreement.as_json() for name, agreement in self.outputs.items()},
        }


def usual_tolerance(*sides: dict[str, Part]) -> Tolerance:
    """That of the coarsest precision."""
    return min(tolerance_for(part.graph.settings) for side in sides for part in side.values())


def compare_parts(
    old: dict[str, Part],
    new: dict[str, Part],
    tolerance: Tolerance,
    photos: Sequence[Path] = (),
    *,
    layers: bool = False,
) -> Comparison:
    """On the first bundle's probes, and on `photos`, which each preprocesses in its own way."""
    if old.keys() != new.keys():
        raise InputError("One bundle is for photo search, and the other a single network.")
    if photos and not any(old[name].preprocessing and new[name].preprocessing for name in old):
        raise InputError("Photos need preprocessing in both bundles. Export with --mean and --std.")
    outputs, drifting, count = {}, None, 0
    for name, reference in old.items():
        part = new[name]
        _check_comparable(reference, part)
        theirs = list(reference.probes)
        ours: list[Arrays] = [dict(zip(part.graph.inputs, p.values(), strict=True)) for p in theirs]
        if reference.preprocessing and part.preprocessing:
            theirs += reference.photo_inputs(photos)
            ours += replace(part, probes=ours).photo_inputs(photos)
        expected, found = _run(reference, theirs), _run(part, ours)
        for first, second in zip(reference.graph.outputs, part.graph.outputs, strict=True):
            pair = [{"": row[first]} for row in expected], [{"": row[second]} for row in found]
            outputs[first if len(old) == 1 else f"{name} {first}"] = measure_agreement(*pair)
        count += len(ours)
        each = [measure_agreement([a], [b]) for a, b in zip(expected, found, strict=True)]
        if layers and not drifting:
            at = max(range(len(each)), key=lambda at: each[at].relative_error)
            drifting = isolated(locate_drift, reference.graph, part.graph, theirs[at], ours[at])
    comparison = Comparison(outputs, count, tolerance, drifting)
    # Before an integer output, nothing clears a layer that was merely fused away.
    is_hearsay = comparison.ok and drifting and drifting.is_finite and not drifting.partner
    return replace(comparison, drifting=None) if is_hearsay else comparison


def _check_comparable(reference: Part, part: Part) -> None:
    for end in ("inputs", "outputs"):
        one, other = (list(getattr(side.graph, end).values()) for side in (reference, part))
        if one != other:
            said = [", ".join(f"{s.dtype} {s.shape}" for s in specs) for specs in (one, other)]
            raise InputError(
                f"The two have other {end}: {said[0]}, and {said[1]}. Compare two exports of one "
                "architecture; for different models, see 'cookbook drift'."
            )


def _run(part: Part, samples: list[Arrays]) -> list[Arrays]:
    try:
        return isolated(run_graph, part.graph, samples)
    except CrashError as crash:
        raise CheckError(f"{part.graph.path} crashed its runtime, and {crash}.") from crash
