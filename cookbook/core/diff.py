"""What differs between two snapshots, and what each difference costs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cookbook.core.effects import ADVICE, COSTS, STEERING, Cost, Effect
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.core.section import Section
from cookbook.core.snapshot import RECORDS

_TIMING = re.compile(r"(?:^|[._ ])(?:[mun]s|seconds|speedup|latency|timings?|fps)(?:$|[._ ])")


@dataclass(frozen=True)
class Change:
    key: str
    old: Any
    new: Any
    effects: tuple[Effect, ...]
    why: str


@dataclass(frozen=True)
class Result:
    """One measured value, which is None on a side that did not measure it."""

    key: str
    old: Any
    new: Any

    @property
    def change(self) -> float | None:
        numbers = all(type(value) in (int, float) for value in (self.old, self.new))
        return float(f"{self.new - self.old:.10g}") if numbers else None

    @property
    def is_timing(self) -> bool:
        return _TIMING.search(self.key) is not None


@dataclass(frozen=True)
class Diff:
    changes: list[Change]
    results: list[Result]  # those that moved, came or went
    identities: dict[str, tuple[str, str]]

    @property
    def effects(self) -> list[Effect]:
        return [e for e in ADVICE if any(e in change.effects for change in self.changes)]

    def grouped(self) -> dict[tuple[Effect, ...], list[Change]]:
        """The changes other than results, by their effects, the dearest first."""
        groups: dict[tuple[Effect, ...], list[Change]] = {}
        for change in self.changes:
            if not change.key.startswith("results."):
                groups.setdefault(change.effects, []).append(change)
        return dict(sorted(groups.items(), key=lambda g: [e not in g[0] for e in ADVICE]))

    def as_json(self) -> dict[str, Any]:
        return {
            "changes": [vars(change) for change in self.changes],
            "effects": self.effects,
            "identities": {k: {"old": a, "new": b} for k, (a, b) in self.identities.items()},
            "results": [vars(result) | {"change": result.change} for result in self.results],
        }


def diff_snapshots(old: AnySnapshot, new: AnySnapshot) -> Diff:
    """A record that only one side holds is no change: the other side did not measure it."""
    before, after = dict(fields(old)), dict(fields(new))
    changes = []
    for field in sorted({*before, *after}):
        one, other = (dict(leaves(side.get(field), field)) for side in (before, after))
        keys = one.keys() & other.keys() if field in RECORDS else {*one, *other}
        changes += [
            Change(key, one.get(key), other.get(key), *_cost(field, old, new))
            for key in sorted(keys)
            if one.get(key) != other.get(key)
        ]
    one, other = dict(leaves(old.results)), dict(leaves(new.results))
    results = [Result(key, one.get(key), other.get(key)) for key in sorted({*one, *other})]
    identities = {name: (value, getattr(new, name)) for name, value in old.identities().items()}
    return Diff(changes, [r for r in results if r.old != r.new], identities)


def fields(section: Section, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each field under its dotted name, with its value as JSON."""
    values = section.model_dump(mode="json")
    for name, value in section:
        if isinstance(value, Section):
            yield from fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, values[name]


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, f"{key}.{name}" if key else name)
    else:
        yield key, value


def _cost(field: str, old: AnySnapshot, new: AnySnapshot) -> Cost:
    name, _, setting = field.partition(".")
    towers = filter(None, (getattr(snapshot, name, None) for snapshot in (old, new)))
    if setting in STEERING and not all(tower.resolved for tower in towers):
        effects = COSTS[f"{name}.quantization.float_layers"].effects
        return Cost(effects, "it steers the scan that the next build will run")
    return COSTS[name if name == "video" else field]
