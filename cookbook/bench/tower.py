"""The image tower against the checkpoint's plain float32 graph on stock ONNX Runtime."""

from collections.abc import Callable
from functools import partial
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from cookbook.backends.graph import run_single
from cookbook.bench.harness import Request, Row, compare
from cookbook.bundle.snapshot import SearchSnapshot
from cookbook.core.processes import parallel_map
from cookbook.core.timing import time_in_turns
from cookbook.toolchain.demo import check_sample
from cookbook.toolchain.towers import Towers

Run = Callable[[NDArray[Any]], object]


def run(request: Request) -> list[Row]:
    """Time it without decoding. On several cores, ours takes one photo a core, as indexing does."""
    bundle, cores, small = request.bundle, request.threads, request.small
    ours, plain = bundle.search_snapshot, bundle.search_snapshot.in_float32()
    stock_file = Towers(plain).graph("image").path

    def stock(session_threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = session_threads
        session = onnxruntime.InferenceSession(stock_file, options, ["CPUExecutionProvider"])
        return lambda pixels: session.run(None, {"pixels": pixels})

    rows, alone = [], stock(1)
    for count in sorted({1, cores}):
        runner = ours.graph_in(bundle.folder, "image").open(1, count)
        photos = count * (1 if small else 4)
        turns = {
            "ours": _over(partial(run_single, runner), ours, photos, count),
            "ONNX Runtime, float32": _over(stock(count) if count > 1 else alone, plain, photos, 1),
        }
        if count > 1:
            turns["ONNX Runtime, float32, one photo a core"] = _over(alone, plain, photos, count)
        timings = time_in_turns(turns, [None], 1 if small else 5)
        times = {name: [ms / photos for ms in each] for name, each in timings.items()}
        case, own = f"image tower: {photos} photos, {count} threads", times.pop("ours")
        rows += [compare(case, peer, own, theirs) for peer, theirs in times.items()]
    return rows


def _over(work: Run, of: SearchSnapshot, photos: int, callers: int) -> Callable[[None], object]:
    tensors = Towers(of).tensors("image", check_sample(photos, of.preprocessing))
    return lambda _: list(parallel_map(work, tensors, callers))
