"""Timing several things fairly on a machine whose speed wanders, and a process's peak memory."""

import re
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import TypeVar

Item = TypeVar("Item")


def time_in_turns(
    contenders: Mapping[str, Callable[[Item], object]], inputs: Sequence[Item], rounds: int
) -> dict[str, list[float]]:
    """Return each contender's median milliseconds an input, for each round.

    They take turns, so a slow spell hits all of them. Each turn starts with an untimed call,
    which refills the caches that the others emptied.
    """
    timings: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            work(inputs[0])
            timings[name].append(median(milliseconds(work, item) for item in inputs))
    return timings


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1e3


def own_peak_mb() -> float:
    """Return the peak resident size, which is the proportional size if nothing is shared."""
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss would start from the parent's size
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
