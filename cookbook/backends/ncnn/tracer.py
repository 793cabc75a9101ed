"""Layers and their times in ncnn, by extracting one blob after another."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np

from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import PROFILED_RUNS, Step, Timing
from cookbook.backends.ncnn.runner import NcnnRunner, read_param
from cookbook.core.timing import milliseconds

_RAW = 1  # a blob as it is, without unpacking or copying


def steps(graph: Graph, arrays: Arrays, *, verbose: bool = False) -> Iterator[Step]:
    runner = NcnnRunner(graph, 1)
    live: set[str] = set()
    with _keeping_blobs(runner, arrays) as extractor:
        for line in read_param(graph.path):
            if line.operator == "Input" or live.intersection(line.reads):
                live.update(line.writes)
            if line.operator != "Input" and live.intersection(line.writes):
                if verbose:
                    print(f"running {line.name} ({line.operator})", flush=True)
                writes = [(blob, _values(extractor, blob)) for blob in line.writes]
                yield Step(line.name, line.operator, line.reads, writes)


def print_each_layer(graph: Graph, arrays: Arrays) -> None:
    """Print each layer before it runs, so that the last line names one that crashes."""
    for _ in steps(graph, arrays, verbose=True):
        pass


def timings(graph: Graph, arrays: Arrays, threads: int) -> list[Timing]:
    """Time each layer. None may work in place here, so the sum exceeds a whole run's time."""
    runner, times = NcnnRunner(graph, threads), defaultdict(list)
    lines = [line for line in read_param(graph.path) if line.operator not in ("Input", "Split")]
    for _ in range(PROFILED_RUNS):
        with _keeping_blobs(runner, arrays) as extractor:
            for line in lines:
                elapsed = milliseconds(extractor.extract, line.writes[0], _RAW)
                times[line.name, line.operator].append(elapsed)
    return [Timing(*key, median(ms)) for key, ms in times.items()]


def _keeping_blobs(runner: NcnnRunner, arrays: Arrays) -> Any:
    extractor = runner.extractor(arrays)
    extractor.set_light_mode(False)
    return extractor


def _values(extractor: Any, blob: str) -> Any:
    status, mat = extractor.extract(blob)
    if status or mat.empty():
        return np.full(1, np.nan, np.float32)
    return mat.numpy(batch_index=0).copy()
