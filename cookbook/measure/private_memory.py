"""A command's private memory: what it holds apart from mapped files, which the kernel can drop."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from cookbook.core.errors import CheckError


class Watched(NamedTuple):
    stdout: str
    seconds: float
    private_mb: float  # at its peak. Where the system cannot tell it apart, all that is resident


def watch_command(command: Sequence[object]) -> Watched:
    """Reads two counters every 10 ms, which is too little to slow the command down."""
    words, peak, start = [str(word) for word in command], 0, time.perf_counter()
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        with subprocess.Popen(words, stdout=out, stderr=log) as child:
            process = psutil.Process(child.pid)
            while child.poll() is None:
                with suppress(psutil.Error):
                    memory = process.memory_info()
                    peak = max(peak, memory.rss - getattr(memory, "shared", 0))
                time.sleep(0.01)
        seconds = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        if child.returncode:
            raise CheckError(
                f"A timed command failed: {log.read()[-1000:].decode(errors='replace')}"
            )
        return Watched(out.read().decode(), seconds, round(peak / 1e6, 1))
