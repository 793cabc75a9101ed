"""Progress on stderr, where it stays clear of results."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from cookbook.core.text import printable

Item = TypeVar("Item")
_WARNING = "warning: "


def announce(message: str) -> None:
    """Write a line of its own, above any bar that is being drawn."""
    bars = getattr(
        sys.modules.get("tqdm"), "tqdm", None
    )  # slow to import, and there is no bar without it
    (bars.write if bars else print)(printable(message), file=sys.stderr)
    sys.stderr.flush()


def warn(message: object) -> None:
    announce(f"{_WARNING}{message}")


def repeat_warnings(printed: str) -> None:
    """Give our own warnings again, from output that was held back for its noise."""
    for line in printed.splitlines():
        if line.startswith(_WARNING):
            announce(line)


def track(items: Iterable[Item], label: str | None, total: int) -> Iterator[Item]:
    """Show a bar while iterating, if there is a label. In a log file it is redrawn rarely."""
    from tqdm import tqdm

    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    yield from tqdm(
        items,
        desc=label,
        disable=not label,
        total=total,
        file=sys.stderr,
        mininterval=0.5 if watched else 15,
        maxinterval=30,
        smoothing=0.05,
        bar_format="{desc}: {bar:24} {n_fmt}/{total_fmt} [{elapsed}, and {remaining} left]",
    )
