"""Catching what native libraries print, which would otherwise land in a command's results."""

import ctypes
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

_ONE_AT_A_TIME = threading.RLock()  # the descriptors belong to the whole process


@dataclass
class Printed:
    text: str = ""  # set when the block ends

    def last_lines(self, count: int = 2) -> str:
        return "; ".join([line.strip() for line in self.text.splitlines() if line.strip()][-count:])


@contextmanager
def quietly(log: Path | None = None) -> Iterator[Printed]:
    """Hold back stdout and stderr, C's included, and add them to `log` if there is one."""
    printed = Printed()
    with _ONE_AT_A_TIME, tempfile.TemporaryFile() as held:
        _flush()
        saved = {number: os.dup(number) for number in (1, 2)}
        try:
            for number in saved:
                os.dup2(held.fileno(), number)
            # Never closed, because a logging handler that is made in the block keeps it.
            stream = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
            with redirect_stdout(stream), redirect_stderr(stream):
                yield printed
        finally:
            _flush()
            for number, original in saved.items():
                os.dup2(original, number)
                os.close(original)
            held.seek(0)
            printed.text = held.read().decode(errors="replace")
            if log:
                add_to_log(log, printed.text)


def add_to_log(log: Path, text: str) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a", encoding="utf-8") as stream:
        stream.write(text)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()
    ctypes.CDLL(None).fflush(None)
