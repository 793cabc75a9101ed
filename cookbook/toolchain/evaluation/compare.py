"""`compare`: two bundles on the same inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.backends.agreement import (
    Agreement,
    Tolerance,
    dead_channels,
    measure_agreement,
    tolerance_for,
    worst_of,
)
from cookbook.backends.graph import Arrays
from cookbook.backends.layers import Drifting, locate_drift, run_graph
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.parts import Part
from cookbook.bundle.predictions import boxes_in_common
from cookbook.core.display import Blocks, Report, Table
from cookbook.core.errors import CheckError, InputError, reporting_os_errors
from cookbook.core.files import PathLike, to_path
from cookbook.core.processes import CrashError, isolated
from cookbook.core.progress import warn
from cookbook.inputs.folders import decodable_photos
from cookbook.resolve import BundleRef, load

_PHOTOS = 16
_LEAST_BOXES = 90  # percent. An object near the least score may fall on either side


@dataclass(frozen=True)
class Comparison(Report):
    """How closely two bundles agree.

    Attributes:
        ok: Every output is within the tolerance, and there is no fault.
        worst: The worst `Agreement` of any output.
        outputs: Each output's name with its `Agreement`.
        samples: The number of inputs that were run.
        tolerance: The least `cosine` and the largest `error` that pass.
        first_drifting_layer: With `layers`, the name of the first layer that drifts, or None.
        faults: What the tolerance cannot see: other preprocessing, tokens or labels, a lost
            channel, or a detector's boxes that differ.
        boxes: For two detectors on photos, the percent of their boxes that match. Else None.
    """

    outputs: dict[str, Agreement]
    samples: int
    tolerance: Tolerance
    drifting: Drifting | None = None
    traced: bool = False
    faults: tuple[str, ...] = ()
    boxes: float | None = None

    @property
    def worst(self) -> Agreement:
        return worst_of(list(self.outputs.values()))

    @property
    def ok(self) -> bool:
        return self.worst.within(self.tolerance) and not self.faults

    @property
    def first_drifting_layer(self) -> str | None:
        return self.drifting.name if self.drifting else None

    def as_json(self) -> dict[str, Any]:
        passing = self.worst.passing_tolerance()
        report: dict[str, Any] = {
            "ok": self.ok,
            **self.worst.as_json(),
            "samples": self.samples,
            "tolerance": self.tolerance._asdict(),
            "passing_tolerance": passing and passing._asdict(),
            "outputs": {name: agreement.as_json() for name, agreement in self.outputs.items()},
            "faults": list(self.faults),
            "boxes": self.boxes,
        }
        if self.traced:
            report["first_drifting_layer"] = self.first_drifting_layer
            report["drift"] = self.drifting and vars(self.drifting)
        return report

    def blocks(self) -> Blocks:
        rows = [
            (name, *(vars(found).values() if found.is_finite else ["NaN"] * 3))
            for name, found in self.outputs.items()
        ]
        yield Table(rows, ("output", "worst cosine", "largest error", "as a share"))
        needed, passing = self.tolerance, self.worst.passing_tolerance()
        yield from self.faults
        if self.boxes is not None:
            yield f"{self.boxes:g}% of their boxes match."
        yield (
            f"They {'agree' if self.ok else 'differ'} on {self.samples} inputs, "
            f"at --cosine {needed.cosine} --error {needed.error}."
        )
        if passing and not (self.ok or self.faults):
            yield f"They would pass at --cosine {passing.cosine} --error {passing.error}."
        if self.traced:
            yield f"Layer {self.drifting}." if self.drifting else "No layer drifts."


@reporting_os_errors()
def compare(
    old: BundleRef,
    new: BundleRef,
    *,
    layers: bool = False,
    photos: PathLike | None = None,
    cosine: float | None = None,
    error: float | None = None,
) -> Comparison:
    """Run two bundles on the first one's probes, and say whether and where they differ.

    Args:
        old: The bundle that is taken to be right, or anything that `load` takes.
        new: The bundle to check. It may be for another runtime or precision.
        layers: Also find the first layer that drifts.
        photos: A folder. Both also run on 16 of its photos, each with its own preprocessing.
        cosine: The least cosine that passes. By default, that of the coarser precision.
        error: The largest error that passes, as a share of an output's largest value.

    Returns:
        A `Comparison`. A difference raises nothing: read its `ok`.

    Example:
        assert cookbook.compare("float", "int8").ok
    """
    bundles = load(old), load(new)
    references, parts = (bundle.parts for bundle in bundles)
    if references.keys() != parts.keys():
        raise InputError("One bundle is for photo search, and the other a single network.")
    usual = min(tolerance_for(p.graph.settings) for p in (*references.values(), *parts.values()))
    given = {"cosine": cosine, "error": error}
    tolerance = usual._replace(**{key: value for key, value in given.items() if value is not None})
    files: list[Path] = []
    if photos:
        picture, other = (next(iter(side.values())).preprocessing for side in (references, parts))
        if not (picture and other):
            raise InputError("Photos need preprocessing in both.", "Export with --mean and --std.")
        files = decodable_photos(to_path(photos), _PHOTOS, picture)
    outputs, drifting, count, boxes = {}, None, 0, None
    faults = list(_other_settings(*bundles))
    for name, reference in references.items():
        part = parts[name]
        _check_comparable(reference, part)
        theirs = list(reference.probes)
        ours: list[Arrays] = [dict(zip(part.graph.inputs, p.values(), strict=True)) for p in theirs]
        if reference.preprocessing and part.preprocessing:
            theirs += reference.photo_inputs(files)
            ours += replace(part, probes=ours).photo_inputs(files)
        expected, found = _run(reference, theirs), _run(part, ours)
        for first, second in zip(reference.graph.outputs, part.graph.outputs, strict=True):
            pair = [{"": row[first]} for row in expected], [{"": row[second]} for row in found]
            outputs[first if len(parts) == 1 else f"{name} {first}"] = measure_agreement(*pair)
        count += len(ours)
        if lost := dead_channels(expected, found):
            faults.append(f"The output {lost}.")
        if files and all(bundle.snapshot.task_kind == "detection" for bundle in bundles):
            sides = zip(bundles, (expected, found), strict=True)
            decoded = [[each.boxes(row) for row in rows[-len(files) :]] for each, rows in sides]
            pairs, total = np.sum(boxes_in_common(*decoded), axis=0)
            boxes = round(float(200 * pairs / total), 1) if total else None
            if boxes is not None and boxes < _LEAST_BOXES:
                faults.append(f"Fewer than {_LEAST_BOXES}% of their boxes match.")
        if layers and not drifting:
            plans = (each.graph.settings.quantization for each in (reference, part))
            if any(plan and plan.repair and plan.repair.scales for plan in plans):
                warn(
                    "A repair has scaled some layers' channels, so those will seem to drift. To "
                    "find the layers that int8 harms, give 'cookbook quantize' a --max-drop."
                )
            each = [measure_agreement([a], [b]) for a, b in zip(expected, found, strict=True)]
            at = max(range(len(each)), key=lambda at: each[at].relative_error)
            drifting = isolated(locate_drift, reference.graph, part.graph, theirs[at], ours[at])
    comparison = Comparison(outputs, count, tolerance, drifting, layers, tuple(faults), boxes)
    # Before an integer output, nothing clears a layer that was merely fused away.
    is_unproven = comparison.ok and drifting and drifting.is_finite and not drifting.partner
    return replace(comparison, drifting=None) if is_unproven else comparison


def _other_settings(old: Bundle, new: Bundle) -> Iterator[str]:
    """The probes are tensors, so they pass through none of what comes before and after a graph."""
    for name in ("preprocessing", "text", "tokenizer"):
        a, b = (getattr(bundle.snapshot, name, None) for bundle in (old, new))
        for key, value in a if a and b else ():
            if key != "decode" and value != getattr(b, key):  # a speed-up, which --photos measures
                yield f"Their {name}.{key} differs: {value}, and {getattr(b, key)}."
    if old.labels and new.labels and old.labels != new.labels:
        yield "Their labels differ."


def _check_comparable(reference: Part, part: Part) -> None:
    for end in ("inputs", "outputs"):
        a, b = (", ".join(map(str, getattr(p.graph, end).values())) for p in (reference, part))
        if a != b:
            fix = "Compare two exports of one architecture, or see 'cookbook drift'."
            raise InputError(f"The two have other {end}: {a}, and {b}.", fix)


def _run(part: Part, samples: list[Arrays]) -> list[Arrays]:
    try:
        return isolated(run_graph, part.graph, samples)
    except CrashError as crash:
        raise CheckError(f"{part.graph.path} crashed its runtime, and {crash}.") from crash
