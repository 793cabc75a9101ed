"""The time, or the peak memory, of a whole command.

They are measured in separate runs: reading a large process's memory map slows it down.
"""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from cookbook.core.errors import CheckError

_SAMPLE_SECONDS = 0.01


class Timed(NamedTuple):
    stdout: str
    seconds: float


class PeakMemory(NamedTuple):
    """In MB, summed over a command and its children.

    Proportional set size shrinks when other processes, this one included, map the same
    libraries. The resident size does not, and so is its upper bound.
    """

    pss: float
    rss: float


def time_command(command: Sequence[str]) -> Timed:
    start = time.perf_counter()
    child = subprocess.run(command, capture_output=True, check=False)
    seconds = time.perf_counter() - start
    _check(command, child.returncode, child.stderr)
    return Timed(child.stdout.decode(), seconds)


def peak_memory(command: Sequence[str]) -> PeakMemory:
    pss = rss = 0
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stdout=log, stderr=log) as child:
            process = psutil.Process(child.pid)
            while child.poll() is None:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    sizes = [member.memory_full_info() for member in family]
                    pss = max(pss, sum(getattr(size, "pss", size.rss) for size in sizes))
                    rss = max(rss, sum(size.rss for size in sizes))
                time.sleep(_SAMPLE_SECONDS)
        log.seek(0)
        _check(command, child.returncode, log.read())
    return PeakMemory(round(pss / 1e6, 1), round(rss / 1e6, 1))


def _check(command: Sequence[str], status: int, log: bytes) -> None:
    if status:
        raise CheckError(f"{' '.join(command)} failed: {log[-1000:].decode(errors='replace')}")
