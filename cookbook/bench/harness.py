"""What benchmarks share: a table's row, the machine, and a whole command's time and memory.

Time and memory are measured in separate runs: reading a large process's memory map slows it down.
"""

import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.snapshot import FaceSnapshot
from cookbook.bundle.snapshot_file import DEFAULT_SNAPSHOT
from cookbook.core.errors import CheckError
from cookbook.core.processes import usable_cores
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.resolve import BundleRef, find_snapshot, load

_SAMPLE_SECONDS, _ROUGH_SECONDS = 0.01, 0.1
Row = dict[str, Any]
_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "asimd", "asimddp", "i8mm")


@dataclass(frozen=True)
class Request:
    """The keywords of `benchmark`, for a named benchmark's `run`."""

    small: bool
    reference: BundleRef = DEFAULT_SNAPSHOT
    photos: Path | None = None
    captioned: CaptionedPhotos | None = None
    skip: int = 0
    threads: int = 1

    @cached_property
    def bundle(self) -> Bundle:
        return load(DEFAULT_SNAPSHOT if self._is_for_faces else self.reference)

    @cached_property
    def faces_bundle(self) -> Bundle:
        return load(self.reference if self._is_for_faces else "faces")

    @property
    def _is_for_faces(self) -> bool:
        return isinstance(find_snapshot(self.reference), FaceSnapshot)


class Timed(NamedTuple):
    stdout: str
    seconds: float
    private_mb: float = 0  # the peak, from `watch_command`


class PeakMemory(NamedTuple):
    """In MB, summed over a command and its children.

    Proportional set size shrinks when other processes, this one included, map the same
    libraries. The resident size does not, and so is its upper bound.
    """

    pss: float
    rss: float


def python(*words: object) -> list[str]:
    """Return a command for this interpreter that imports nothing from the current folder."""
    return [sys.executable, "-P", *map(str, words)]


def time_command(command: Sequence[str]) -> Timed:
    start = time.perf_counter()
    child = subprocess.run(command, capture_output=True, check=False)
    seconds = time.perf_counter() - start
    _check(command, child.returncode, child.stderr)
    return Timed(child.stdout.decode(), seconds)


def peak_memory(command: Sequence[str], *, rough: bool = False) -> PeakMemory:
    """Watching keeps a core busy. `rough` looks less often, and may miss a short peak."""

    def sizes(process: Any) -> tuple[int, ...]:
        family = [each.memory_full_info() for each in (process, *process.children(recursive=True))]
        return sum(getattr(f, "pss", f.rss) for f in family), sum(f.rss for f in family)

    return PeakMemory(*_peaks(command, sizes, 2, _ROUGH_SECONDS if rough else _SAMPLE_SECONDS)[1])


def watch_command(command: Sequence[str]) -> Timed:
    """Time a command, with its peak memory apart from mapped files, which the kernel can drop.

    Reading two counters does not slow it down. Without the second, all resident memory counts.
    """

    def private(process: Any) -> tuple[int, ...]:
        memory = process.memory_info()
        return (memory.rss - getattr(memory, "shared", 0),)

    run, (peak,) = _peaks(command, private, 1, _SAMPLE_SECONDS)
    return run._replace(private_mb=peak)


def _peaks(
    command: Sequence[str], read: Callable[[Any], tuple[int, ...]], count: int, pause: float
) -> tuple[Timed, list[float]]:
    """Return the highest that each of `count` readings of a psutil process gets, in MB."""
    import psutil  # `bench runtimes` works without it

    peaks, start = [0] * count, time.perf_counter()
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stdout=out, stderr=log) as child:
            process = psutil.Process(child.pid)
            while child.poll() is None:
                with suppress(psutil.Error):
                    peaks = list(map(max, peaks, read(process)))
                time.sleep(pause)
        seconds = time.perf_counter() - start
        out.seek(0)
        log.seek(0)
        _check(command, child.returncode, log.read())
        return Timed(out.read().decode(), seconds), [round(peak / 1e6, 1) for peak in peaks]


def _check(command: Sequence[str], status: int, log: bytes) -> None:
    if status:
        raise CheckError(f"{' '.join(command)} failed: {log[-1000:].decode(errors='replace')}")


def compare(case: str, peer: str, ours_ms: list[float], peer_ms: list[float]) -> Row:
    """Return a row from each side's time in each round. A ratio never spans two rounds."""
    ratios = [theirs / ours for ours, theirs in zip(ours_ms, peer_ms, strict=True)]
    digits = 2 if min(ratios) >= 1 else 3  # a small ratio is read as its inverse
    return {
        "case": case,
        "peer": peer,
        "ours_ms": round(median(ours_ms), 3),
        "peer_ms": round(median(peer_ms), 3),
        "speedup": round(median(ratios), digits),
        "speedup_range": [round(min(ratios), digits), round(max(ratios), digits)],
    }


def describe_machine() -> str:
    file = Path("/proc/cpuinfo")
    info = file.read_text() if file.exists() else ""
    model = re.search(r"^model name\s*:\s*(.+)$", info, re.MULTILINE)
    words = set(info.split())
    parts = [
        model[1] if model else platform.processor(),
        f"{usable_cores()} cores",
        " ".join(feature for feature in _FEATURES if feature in words),
        f"{platform.system()} {platform.machine()}",
    ]
    return ", ".join(filter(None, parts))
