"""Layers and their times in MNN, through its callbacks."""

import hashlib
import time
from collections import defaultdict
from statistics import median
from typing import Any

from numpy.typing import NDArray

from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import PROFILED_RUNS, Step, Timing
from cookbook.backends.mnn.runner import MnnRunner, read_tensor


def steps(graph: Graph, arrays: Arrays) -> list[Step]:
    """Trace each layer. A callback's tensors have no names, so they are matched by content."""
    runner = MnnRunner(graph, 1)
    found: list[Step] = []
    reads: list[bytes] = []

    def before(tensors: list[Any], _: Any) -> bool:
        reads[:] = [_key(_values(tensor)) for tensor in tensors]
        return True

    def after(tensors: list[Any], info: Any) -> bool:
        writes = [(_key(values), values) for values in map(_values, tensors)]
        found.append(Step(info.getName(), info.getType(), list(reads), writes))
        return True

    runner.feed(arrays)
    runner.interpreter.runSessionWithCallBackInfo(runner.session, before, after)
    return found


def timings(graph: Graph, arrays: Arrays, threads: int) -> list[Timing]:
    runner, times, started = MnnRunner(graph, threads), defaultdict(list), [0.0]

    def before(*_: Any) -> bool:
        started[0] = time.perf_counter()
        return True

    def after(_: Any, info: Any) -> bool:
        elapsed = (time.perf_counter() - started[0]) * 1e3
        times[info.getName(), info.getType()].append(elapsed)
        return True

    for _ in range(PROFILED_RUNS):
        runner.feed(arrays)
        runner.interpreter.runSessionWithCallBackInfo(runner.session, before, after)
    # One name may stand for several steps of a run.
    return [Timing(*key, median(ms) * len(ms) / PROFILED_RUNS) for key, ms in times.items()]


def _values(tensor: Any) -> NDArray[Any]:
    return read_tensor(tensor, is_float=tensor.getNumpyData().dtype.kind == "f")


def _key(values: NDArray[Any]) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()
