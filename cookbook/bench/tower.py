"""The image tower against the checkpoint's plain float32 graph, and against ViT-B/32."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from cookbook.backends.graph import run_single
from cookbook.bench.harness import Request, Row, compare
from cookbook.bundle.snapshot import SearchSnapshot
from cookbook.core.cache import cached_folder, package_versions
from cookbook.core.processes import parallel_map, quietly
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
    return [*rows, _beside_vit_b32(request)]


def _beside_vit_b32(request: Request) -> Row:
    """rclip's architecture, on one core and at its quickest batch size. Its weights are random."""
    snapshot, small = request.bundle.search_snapshot, request.small
    options, photos = onnxruntime.SessionOptions(), 2 if small else 16
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(_vit_b32(small), options, ["CPUExecutionProvider"])
    pixels = np.random.default_rng(0).standard_normal((photos, 3, 256, 256), np.float32)

    def in_batches(size: int, _: None) -> None:
        for start in range(0, photos, size):
            session.run(None, {"pixels": pixels[start : start + size]})

    runner = snapshot.graph_in(request.bundle.folder, "image").open(1, 2)
    turns: dict[str, Callable[[None], object]] = {
        str(size): partial(in_batches, size) for size in (1, 4, 8, 16) if size <= photos
    }
    best = min((tried := time_in_turns(turns, [None], 1)), key=tried.__getitem__)
    ours = _over(partial(run_single, runner), snapshot, photos, 1)
    pair = {"ours": ours, best: turns[best]}
    times = time_in_turns(pair, [None], 1 if small else 5).values()
    peer = f"ViT-B/32 at 256 pixels, float32, random weights, batches of {best}"
    return compare(
        f"image tower: {photos} photos, 1 threads",
        peer,
        *([t / photos for t in ms] for ms in times),
    )


def _vit_b32(small: bool) -> Path:
    def export(folder: Path) -> None:
        import torch
        import transformers

        config = transformers.CLIPVisionConfig(
            image_size=256,
            patch_size=32,
            num_hidden_layers=1 if small else 12,
            hidden_act="gelu",
            attn_implementation="eager",
        )
        model = transformers.CLIPVisionModelWithProjection(config).eval()
        with quietly():
            program = torch.onnx.export(
                model,
                (torch.zeros(2, 3, 256, 256),),
                input_names=["pixels"],
                dynamic_shapes=({0: "batch"},),
                opset_version=20,
            )
            assert program
            program.save(folder / "model.onnx", external_data=True)

    return (
        cached_folder("peers", ["vit-b32", small, package_versions(["torch"])], export)
        / "model.onnx"
    )


def _over(work: Run, of: SearchSnapshot, photos: int, callers: int) -> Callable[[None], object]:
    tensors = Towers(of).tensors("image", check_sample(photos, of.preprocessing))
    return lambda _: list(parallel_map(work, tensors, callers))
