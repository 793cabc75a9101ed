"""Setting figures into a page, between `<!-- figures: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tools.figures.runs import RUNS

MARKED = re.compile(r"(<!-- figures: ([\w-]+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
Results = Mapping[str, Any]  # by the run's name
Render = Callable[..., str]


@dataclass(frozen=True)
class Block:
    runs: tuple[str, ...]
    render: Render  # it takes each run's results
    shows_commands: bool

    def text(self, results: Results) -> str:
        if not all(name in results for name in self.runs):  # a new figure, before its first run
            return ""
        shown = self.runs if self.shows_commands else ()
        commands = "\n".join(f"    cookbook {RUNS[name].words}" for name in shown)
        body = self.render(*(results[name] for name in self.runs))
        return "\n" + "".join(f"{part}\n\n" for part in (commands, body) if part)


BLOCKS: dict[str, Block] = {}


def block(*runs: str, shows_commands: bool = True) -> Callable[[Render], Render]:
    """The function's name is the block's."""

    def register(render: Render) -> Render:
        BLOCKS[render.__name__] = Block(runs, render, shows_commands)
        return render

    return register


def filled(page: str, results: Results) -> str:
    return MARKED.sub(lambda found: found[1] + BLOCKS[found[2]].text(results) + found[4], page)


def table(head: str, rows: Iterable[Iterable[object]]) -> str:
    """`head` has the headings with bars between."""
    lines = [head.split("|"), ["---"] * len(head.split("|")), *rows]
    return "\n".join("| " + " | ".join(str(cell).strip() for cell in line) + " |" for line in lines)


def short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def speedup(row: Mapping[str, Any]) -> str:
    return "{:.2f}x [{:.2f}, {:.2f}]".format(row["speedup"], *row["speedup_range"])


def estimate(found: Mapping[str, float], key: str = "value", digits: int = 1) -> str:
    return "{1:.{0}f} [{2:.{0}f}, {3:.{0}f}]".format(
        digits, found[key], found["low"], found["high"]
    )
