"""The time and peak memory of a whole command."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from cookbook.core.errors import CheckError

_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Measured:
    stdout: str
    seconds: float
    # Summed over the command and its children. Proportional set size shrinks when other
    # processes, this one included, map the same libraries; the resident size does not.
    peak_pss_mb: float
    peak_rss_mb: float


def measure_command(command: Sequence[str]) -> Measured:
    pss = rss = 0
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=stdout, stderr=stderr) as child:
            process = psutil.Process(child.pid)
            while child.poll() is None:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    sizes = [member.memory_full_info() for member in family]
                    pss = max(pss, sum(getattr(size, "pss", size.rss) for size in sizes))
                    rss = max(rss, sum(size.rss for size in sizes))
                time.sleep(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode:
            raise CheckError(f"{' '.join(command)} failed: {stderr.read()[-1000:]}")
        return Measured(stdout.read(), seconds, round(pss / 1e6, 1), round(rss / 1e6, 1))
