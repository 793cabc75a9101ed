"""A diff for a terminal, for a pull request, and as rows for a notebook's table."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from cookbook.core.diff import Change, Diff, Result
from cookbook.core.effects import ADVICE, Effect
from cookbook.core.text import counted, printable

_MOST_RESULTS = 30
_MOST_NAMES = 3
_LONGEST_VALUE = 60
_SAME = "No differences."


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
    return f"{', '.join(effects).capitalize()}. {ADVICE[effects[0]]}"


def _moved_identities(diff: Diff) -> list[tuple[str, str, str]]:
    return [(name, old, new) for name, (old, new) in diff.identities.items() if old != new]


def _sides(change: Change) -> tuple[str, str]:
    """Of two lists of names, only those that the other lacks."""
    old, new = change.old, change.new
    if change.key.endswith("float_layers"):
        return _names(old, new), _names(new, old)
    return _value(old), _value(new)


def _names(names: list[str] | None, others: list[str] | None) -> str:
    if names is None:
        return "null"
    own = [name for name in names if name not in (others or ())]
    listed = ", ".join([*own[:_MOST_NAMES], *["..."][: len(own) > _MOST_NAMES]])
    return counted(len(names), "layer") + (f", with {listed}" if own else "")


def _value(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch("[0-9a-f]{40,}", value):
        return f"{value[:12]}...{value[-4:]}"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _results(diff: Diff) -> tuple[list[tuple[str, str, str, str]], list[str]]:
    """Rows for the results that moved, and a line for each kind that is left out."""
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
    """A span in which nothing is markup, whatever backticks and bars the text holds."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{printable(text)}{pad}{fence}".replace("|", "\\|")
