"""Results to stdout, messages to stderr. Everything passes through `printable` or JSON."""

import json
from collections.abc import Sequence

from cookbook.core.progress import announce
from cookbook.core.text import printable


def say(line: object = "") -> None:
    print(printable(line), flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def say_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def complain(message: object) -> None:
    announce(f"error: {message}")
