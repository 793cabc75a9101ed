"""What a video model costs to run, measured in a process that holds nothing else."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from cookbook.core.isolation import isolated
from cookbook.inputs.photos import Pixels
from cookbook.measure.footprint import own_peak_mb
from cookbook.video.model import VideoModel

_RUNS = 9


def running_cost(model: VideoModel, window: Pixels) -> dict[str, float]:
    """Median CPU time on one thread: for a whole window, and for one more frame of a stream."""
    return isolated(_run_alone, model.folder, window)


def _run_alone(folder: Path, window: Pixels) -> dict[str, float]:
    model = VideoModel(folder)
    held = [model.encode(frame) for frame in model.looked_at(list(window))]
    step_ms = _cpu_ms(lambda: model.probabilities([*held[1:], model.encode(window[-1])]))
    backbone_mb = model.extractor.graph.size_mb if model.video.features else 0
    return {
        "window_ms": _cpu_ms(lambda: model.classify(list(window))),
        "step_ms": step_ms,
        "size_mb": round(model.bundle.size_mb() + backbone_mb, 1),
        "peak_mb": round(own_peak_mb()),
    }


def _cpu_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_RUNS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return round(median(times) * 1e3, 1)
