"""What one graph costs to run, measured in a process that holds nothing else."""

import re
import resource
from pathlib import Path

from cookbook.core.isolation import isolated
from cookbook.measure.timing import time_in_turns
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays


def footprint(graph: Graph, sample: Arrays) -> tuple[float, float]:
    """The better of two runs on one thread in ms, and the process's peak in MB."""
    return isolated(_run_alone, graph, sample)


def own_peak_mb() -> float:
    """Resident, which is the proportional size where no other process shares the libraries."""
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss would start from the parent's size
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _run_alone(graph: Graph, sample: Arrays) -> tuple[float, float]:
    times = time_in_turns({"run": graph.open(1).run}, [sample], rounds=2)
    return min(times["run"]), own_peak_mb()
