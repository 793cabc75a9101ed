"""ncnn on the CPU or on Vulkan, its .param text format, and the INI file for the C++ class."""

import json
import threading
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
from numpy.typing import NDArray

from cookbook.backends.graph import Arrays, Graph, as_int32, checked_inputs, narrowed, shaped_output
from cookbook.core.errors import InputError
from cookbook.core.processes import quietly
from cookbook.inputs.preprocessing import Preprocessing

NO_BATCH = 233  # ncnn's own mark for a tensor without a batch axis
MAGIC = "7767517"


def find_gpu() -> str | None:
    """Name the device that ncnn would use. Mesa's software driver is `llvmpipe`."""
    with quietly():
        if not getattr(ncnn, "get_gpu_count", lambda: 0)():
            return None
        return str(ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name())


class NcnnRunner:
    """Inputs are the blobs in0, in1 and so on, and outputs out0, as pnnx names them."""

    def __init__(self, graph: Graph, threads: int) -> None:
        param, settings = graph.path, graph.settings
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self.batch_axes: dict[str, int] = json.loads(param.with_suffix(".json").read_bytes())
        on_gpu = settings.backend == "vulkan"
        if on_gpu and not find_gpu():  # ncnn would go to the CPU without a word
            fix = "Install your GPU's Vulkan driver, or use the backend cpu."
            raise InputError("ncnn finds no Vulkan device.", fix)
        self._turns = threading.Lock() if on_gpu else nullcontext()
        self.net = ncnn.Net()
        options = self.net.opt
        options.num_threads, options.use_vulkan_compute = threads, on_gpu
        # These default to on, wherever the hardware has them.
        fp16, bf16 = settings.precision == "float16", settings.precision == "bfloat16"
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = fp16
        options.use_bf16_packed = options.use_bf16_storage = bf16
        with quietly() as printed:
            weights = param.with_suffix(".bin")
            failed = self.net.load_param(str(param)) or self.net.load_model(str(weights))
        if failed or (on_gpu and not self.net.opt.use_vulkan_compute):
            raise InputError(
                f"ncnn {ncnn.__version__} cannot load {param} ({printed.last_lines()}).",
                "Export it again, or upgrade ncnn.",
            )

    def run(self, arrays: Arrays) -> Arrays:
        # An extractor keeps its results, so a second run on it would return the first's.
        with self._turns, self.extractor(arrays) as extractor:
            return {
                name: shaped_output(name, spec, self.extract(extractor, f"out{at}"))
                for at, (name, spec) in enumerate(self.outputs.items())
            }

    def extractor(self, arrays: Arrays) -> Any:
        extractor = self.net.create_extractor()
        for at, (name, array) in enumerate(checked_inputs(self.inputs, arrays).items()):
            # A Mat only points at its array, which must therefore outlive the clone's making.
            alive = as_int32(name, array).reshape(array.shape or (1,))
            if not alive.flags.writeable:
                alive = alive.copy()
            axis = self.batch_axes[f"in{at}"]
            extractor.input(f"in{at}", ncnn.Mat(alive, batch_index=axis).clone())
        return extractor

    def extract(self, extractor: Any, blob: str) -> NDArray[Any]:
        status, mat = extractor.extract(blob)
        if status or mat.empty():
            raise InputError(f"ncnn could not compute {blob} (code {status}).", "Export it again.")
        values: NDArray[Any] = mat.numpy(batch_index=self.batch_axes.get(blob, NO_BATCH))
        return values.copy()  # while the Mat lives


def open_graph(graph: Graph, threads: int, callers: int, prepack_weights: bool) -> NcnnRunner:
    return NcnnRunner(graph, threads)  # each caller gets an extractor of its own


def bare_call(runner: NcnnRunner, arrays: Arrays) -> Callable[[], object]:
    values = narrowed(arrays)

    def call() -> object:
        with runner.net.create_extractor() as extractor:
            for at, array in enumerate(values):
                axis = runner.batch_axes[f"in{at}"]
                extractor.input(f"in{at}", ncnn.Mat(array, batch_index=axis).clone())
            return [np.array(extractor.extract(f"out{at}")[1]) for at in range(len(runner.outputs))]

    return call


@dataclass
class Line:
    """One layer of a .param file, which has two header lines and then one layer a line."""

    operator: str
    name: str
    reads: list[str]
    writes: list[str]
    settings: list[str]  # each as NUMBER=VALUE

    def number(self, key: int, default: int = 0) -> int:
        values = dict(setting.split("=", 1) for setting in self.settings)
        return int(values.get(str(key), default))

    def __str__(self) -> str:
        head = f"{self.operator} {self.name} {len(self.reads)} {len(self.writes)}"
        return " ".join([head, *self.reads, *self.writes, *self.settings])


def read_param(path: Path) -> list[Line]:
    lines = []
    for text in filter(None, path.read_text("utf-8").splitlines()[2:]):
        operator, name, reading, writing, *rest = text.split()
        reads, blobs = int(reading), int(reading) + int(writing)
        lines.append(Line(operator, name, rest[:reads], rest[reads:blobs], rest[blobs:]))
    return lines


def write_param(path: Path, lines: list[Line]) -> None:
    counts = f"{len(lines)} {sum(len(line.writes) for line in lines)}"
    path.write_text("\n".join([MAGIC, counts, *map(str, lines)]) + "\n", encoding="utf-8")


def app_config(
    graph: Graph, preprocessing: Preprocessing | None, version: str, threads: int, labels: str
) -> str:
    """Return the INI file from which the C++ class learns all that it needs."""
    (param, weights, _), settings = graph.files, graph.settings
    shape = next(iter(graph.inputs.values())).shape
    sections: dict[str, dict[str, object]] = {
        "model": {
            "feature_version": version,
            "param": param.name,
            "bin": weights.name,
            # ncnn runs a .param with another model's .bin, and answers wrongly.
            "param_crc32": f"{zlib.crc32(param.read_bytes()):08x}",
            "bin_crc32": f"{zlib.crc32(weights.read_bytes()):08x}",
            "input_blob": "in0",
            "output_blob": "out0",
            **({"labels": labels} if labels else {}),
        },
        "input": dict(zip(("width", "height"), reversed(shape), strict=False)),
        "runtime": {
            "threads": threads,
            "use_vulkan": settings.backend == "vulkan",
            "use_fp16": settings.precision == "float16",
            "use_bf16": settings.precision == "bfloat16",
        },
    }
    if preprocessing:
        # ncnn computes (pixel - mean) * norm on values from 0 to 255.
        sections["input"] |= {
            "shorter_side": preprocessing.shorter_side or 0,
            **({"crop_floor": True} if preprocessing.resize == "crop-floor" else {}),
            "filter": preprocessing.filter,
            "mean": ", ".join(f"{mean / preprocessing.rescale:.9g}" for mean in preprocessing.mean),
            "norm": ", ".join(f"{preprocessing.rescale / std:.9g}" for std in preprocessing.std),
        }
    blocks = (
        f"[{name}]\n" + "".join(f"{key} = {_spelled(value)}\n" for key, value in keys.items())
        for name, keys in sections.items()
    )
    return "; Paths count from this file's folder. Pixels are RGB.\n" + "\n".join(blocks)


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
