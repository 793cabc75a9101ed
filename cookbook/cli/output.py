"""Results to stdout, messages to stderr. Everything passes through `printable` or JSON."""

import json
import sys
from collections.abc import Sequence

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


def warn(message: object) -> None:
    _tell("warning", message)


def complain(message: object) -> None:
    _tell("error", message)


def _tell(kind: str, message: object) -> None:
    over_the_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{over_the_bar}{kind}: {printable(message)}", file=sys.stderr, flush=True)
