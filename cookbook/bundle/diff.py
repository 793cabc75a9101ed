"""What differs between two snapshots, and what each difference costs."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cookbook.backends.config import STEERING
from cookbook.bundle.snapshot import RECORDS, Snapshot, all_costs
from cookbook.core.display import Blocks, Report, Table, abridged
from cookbook.core.schema import NO_EFFECT, QUERIES, Cost, Effect, Section
from cookbook.core.text import counted, printable

_TIMING = re.compile(r"(?:^|[._ ])(?:[mun]s|seconds|speedup|latency|timings?|fps)(?:$|[._ ])")
_ADVICE: dict[Effect, str] = {
    "reindex": "Stored vectors do not fit: embed every photo again",
    "reevaluate": "The answers change: measure quality again",
    "recalibrate": "Scores move: set the thresholds again",
    "rerank": "The next search orders or labels its hits differently; nothing is rebuilt",
    "none": "Nothing to do",
}
_MOST_RESULTS = 30
_LONGEST_VALUE = 60
_SAME = "No differences."


@dataclass(frozen=True)
class Change:
    """One setting that differs.

    Attributes:
        key: Its dotted name in the snapshot.
        old: Its value in the first snapshot.
        new: Its value in the second.
        effects: What the change costs: `reindex`, `reevaluate`, `recalibrate`, `rerank` or `none`.
        why: The reason for that.
    """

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
        with suppress(OverflowError):
            if numbers and math.isfinite(change := float(f"{self.new - self.old:.10g}")):
                return change
        return None

    @property
    def is_timing(self) -> bool:
        return _TIMING.search(self.key) is not None


@dataclass(frozen=True)
class Diff(Report):
    """What differs between two snapshots.

    Attributes:
        ok: Nothing differs.
        changes: A list of `Change`.
        effects: The effects of all changes together.
    """

    changes: list[Change]
    results: list[Result]  # those that moved, came or went
    identities: dict[str, tuple[str, str]]

    @property
    def ok(self) -> bool:
        return not self.changes

    def blocks(self) -> Blocks:
        return diff_lines(self)

    def _repr_html_(self) -> str:
        header = ("old", "new", "effect", "why")
        rows = [(key, *(row.get(c, "") for c in header)) for key, row in diff_rows(self).items()]
        return Table(rows, ("", *header)).as_html() if self.changes else f"<p>{_SAME}</p>"

    @property
    def effects(self) -> list[Effect]:
        return [e for e in _ADVICE if any(e in change.effects for change in self.changes)]

    def grouped(self) -> dict[tuple[Effect, ...], list[Change]]:
        """Group the changes other than results by their effects, the costliest first."""
        groups: dict[tuple[Effect, ...], list[Change]] = {}
        for change in self.changes:
            if not change.key.startswith("results."):
                groups.setdefault(change.effects, []).append(change)
        return dict(sorted(groups.items(), key=lambda g: [e not in g[0] for e in _ADVICE]))

    def as_json(self) -> dict[str, Any]:
        return {
            "changes": [vars(change) for change in self.changes],
            "effects": self.effects,
            "identities": {k: {"old": a, "new": b} for k, (a, b) in self.identities.items()},
            "results": [vars(result) | {"change": result.change} for result in self.results],
        }


def diff_snapshots(old: Snapshot, new: Snapshot) -> Diff:
    """Compare two snapshots. A record that only one side measured is no change."""
    before, after = dict(fields(old)), dict(fields(new))
    changes, costs = [], all_costs()
    for field in sorted({*before, *after}):
        one, other = (dict(leaves(side.get(field), field)) for side in (before, after))
        keys = one.keys() & other.keys() if field in RECORDS else {*one, *other}
        cost = _for_the_task(_cost(costs, field, old, new), old, new)
        changes += [
            Change(key, one.get(key), other.get(key), cost.effects, cost.why)
            for key in sorted(keys)
            if one.get(key) != other.get(key)
        ]
    one, other = dict(leaves(old.results)), dict(leaves(new.results))
    results = [Result(key, one.get(key), other.get(key)) for key in sorted({*one, *other})]
    identities = {name: (value, getattr(new, name)) for name, value in old.identities().items()}
    return Diff(changes, [r for r in results if r.old != r.new], identities)


def fields(section: Section, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each field under its dotted name, with its value as JSON."""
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


def _cost(costs: dict[str, Cost], field: str, old: Snapshot, new: Snapshot) -> Cost:
    name = field.partition(".")[0]
    towers = filter(None, (getattr(snapshot, name, None) for snapshot in (old, new)))
    if field.rpartition(".")[2] in STEERING and not all(tower.resolved for tower in towers):
        effects = costs[f"{name}.quantization.float_layers"].effects
        return Cost("it steers the scan that the next build will run", effects)
    # A section that one side lacks has the cost of its fields.
    inner = (cost for key, cost in costs.items() if key.startswith(f"{field}."))
    outer = (cost for key, cost in costs.items() if f"{field}.".startswith(f"{key}."))
    return next(outer, None) or min(inner, key=lambda cost: cost.effects == NO_EFFECT)


def _for_the_task(cost: Cost, old: Snapshot, new: Snapshot) -> Cost:
    """Only an embedding is stored. A network of no stated task may yet have a threshold."""
    kinds = {old.task_kind, new.task_kind}
    if "embedding" in kinds or "reindex" not in cost.effects:
        return cost
    why = cost.why.replace("put vectors in another space", "give other outputs")
    why = why.replace("puts vectors in another space", "gives other outputs")
    effects: tuple[Effect, ...] = ("reevaluate", "recalibrate") if kinds == {None} else QUERIES
    return Cost(why.replace("the tower", "the network"), effects)


def diff_lines(diff: Diff) -> Iterator[str]:
    if not diff.changes:
        yield _SAME
    for effects, changes in diff.grouped().items():
        yield _heading(effects)
        for change in changes:
            yield f"  {change.key}: {' -> '.join(_sides(change))}"
            yield f"      {change.why}"
        yield ""
    if moved := _moved_identities(diff):
        yield "Identities"
        yield from (f"  {name}: {old} -> {new}" for name, old, new in moved)
        yield ""
    rows, footnotes = _results(diff)
    if rows or (footnotes and diff.changes):
        yield "Results"
        yield from (f"  {key}: {old} -> {new}  {change}".rstrip() for key, old, new, change in rows)
        yield from (f"  {footnote}" for footnote in footnotes)


def diff_markdown(diff: Diff) -> Iterator[str]:
    if not diff.changes:
        yield _SAME
        return
    for effects, changes in diff.grouped().items():
        rows = [(_code(c.key), *map(_code, _sides(c)), c.why) for c in changes]
        yield from _markdown_table(_heading(effects), ("Setting", "Old", "New", "Why"), rows)
    moved = [map(_code, row) for row in _moved_identities(diff)]
    yield from _markdown_table("Identities", ("Identity", "Old", "New"), moved)
    results, footnotes = _results(diff)
    cells = [(*map(_code, row[:3]), row[3]) for row in results]
    yield from _markdown_table("Results", ("Result", "Old", "New", "Change"), cells)
    yield from footnotes


def diff_rows(diff: Diff) -> dict[str, dict[str, str]]:
    rows = {
        change.key: dict(zip(("old", "new"), _sides(change), strict=True))
        | {"effect": ", ".join(effects), "why": change.why}
        for effects, changes in diff.grouped().items()
        for change in changes
    }
    for key, old, new, change in _results(diff)[0]:
        rows[f"results.{key}"] = {"old": old, "new": new, "effect": change}
    return rows


def _heading(effects: tuple[Effect, ...]) -> str:
    return f"{', '.join(effects).capitalize()}. {_ADVICE[effects[0]]}"


def _moved_identities(diff: Diff) -> list[tuple[str, str, str]]:
    return [(name, old, new) for name, (old, new) in diff.identities.items() if old != new]


def _sides(change: Change) -> tuple[str, str]:
    """Format both values. Of two lists of names, only those that the other lacks are shown."""
    old, new = change.old, change.new
    if change.key.endswith("float_layers"):
        return _names(old, new), _names(new, old)
    return _value(old), _value(new)


def _names(names: list[str] | None, others: list[str] | None) -> str:
    if names is None:
        return "null"
    shared = set(others or ())
    own = [name for name in names if name not in shared]
    return counted(len(names), "layer") + (f", with {abridged(own)}" if own else "")


def _value(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch("[0-9a-f]{40,}", value):
        return f"{value[:12]}...{value[-4:]}"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _results(diff: Diff) -> tuple[list[tuple[str, str, str, str]], list[str]]:
    """Return rows for the results that moved, and a line for each kind that is left out."""
    both = [result for result in diff.results if None not in (result.old, result.new)]
    shown = [result for result in both if not _is_detail(result)][:_MOST_RESULTS]
    rows = [
        (r.key, _value(r.old), _value(r.new), "" if r.change is None else f"({r.change:+.4g})")
        for r in shown
    ]
    left_out = {
        "more moved, such as intervals; --json lists all": len(both) - len(shown),
        "only in the old one": sum(result.new is None for result in diff.results),
        "only in the new one": sum(result.old is None for result in diff.results),
    }
    return rows, [f"{count:,} {kind}." for kind, count in left_out.items() if count]


def _is_detail(result: Result) -> bool:
    return result.key.endswith((".low", ".high")) or "_sensitivity." in result.key


def _markdown_table(title: str, head: tuple[str, ...], rows: list[Any]) -> Iterable[str]:
    lines = (f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
    return [f"### {title}", "", *lines, ""] if rows else []


def _code(text: str) -> str:
    """Return a code span in which nothing is markup, whatever backticks and bars the text holds."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{printable(text)}{pad}{fence}".replace("|", "\\|")
