"""Progress on stderr, where it stays clear of results."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from cookbook.core.text import printable

Item = TypeVar("Item")


def announce(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Show a bar while iterating. In a log file it is redrawn rarely."""
    from tqdm import tqdm

    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    yield from tqdm(
        items,
        desc=label,
        total=total,
        file=sys.stderr,
        mininterval=0.5 if watched else 15,
        maxinterval=30,
        smoothing=0.05,
        bar_format="{desc}: {bar:24} {n_fmt}/{total_fmt} [{elapsed}<{remaining}]",
    )
