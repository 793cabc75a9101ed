"""ncnn, on the CPU or on Vulkan."""

import json
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import ncnn
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.quiet import quietly
from cookbook.core.tower import Tower
from cookbook.runtimes.runner import Arrays, Specs, as_int32, checked_inputs, shaped_output

NO_BATCH = 233  # ncnn's own mark for a tensor without a batch axis


def vulkan_device() -> str | None:
    """The name of the device that ncnn would use. Mesa's software driver is `llvmpipe`."""
    with quietly():
        if not getattr(ncnn, "get_gpu_count", lambda: 0)():
            return None
        return str(ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name())


class NcnnRunner:
    """Inputs are the blobs in0, in1 and so on, and outputs out0, as pnnx names them."""

    def __init__(
        self, param: Path, inputs: Specs, outputs: Specs, settings: Tower, *, threads: int
    ) -> None:
        self.inputs, self._outputs = inputs, outputs
        self.batch_axes: dict[str, int] = json.loads(param.with_suffix(".json").read_bytes())
        on_gpu = settings.backend == "vulkan"
        if on_gpu and not vulkan_device():  # ncnn would go to the CPU without a word
            raise InputError(
                "ncnn finds no Vulkan device. Install your GPU's Vulkan driver, or use the "
                "backend cpu."
            )
        self._turns = threading.Lock() if on_gpu else nullcontext()
        self.net = ncnn.Net()
        options = self.net.opt
        options.num_threads, options.use_vulkan_compute = threads, on_gpu
        # These default to on, wherever the hardware has them.
        half, brain = settings.precision == "float16", settings.precision == "bfloat16"
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = half
        options.use_bf16_packed = options.use_bf16_storage = brain
        with quietly() as printed:
            weights = param.with_suffix(".bin")
            failed = self.net.load_param(str(param)) or self.net.load_model(str(weights))
        if failed or (on_gpu and not self.net.opt.use_vulkan_compute):
            raise InputError(
                f"ncnn {ncnn.__version__} cannot load {param} ({printed.last_lines()}). "
                "Export it again, or upgrade ncnn."
            )

    def run(self, arrays: Arrays) -> Arrays:
        # An extractor keeps its results, so a second run on it would return the first's.
        with self._turns, self.extractor(arrays) as extractor:
            return {
                name: shaped_output(name, spec, self.extract(extractor, f"out{at}"))
                for at, (name, spec) in enumerate(self._outputs.items())
            }

    def extractor(self, arrays: Arrays) -> Any:
        extractor = self.net.create_extractor()
        for at, (name, array) in enumerate(checked_inputs(self.inputs, arrays).items()):
            # A Mat only points at its array, which must therefore outlive the clone's making.
            alive = as_int32(name, array).reshape(array.shape or (1,))
            if not alive.flags.writeable:
                alive = alive.copy()
            extractor.input(
                f"in{at}", ncnn.Mat(alive, batch_index=self.batch_axes[f"in{at}"]).clone()
            )
        return extractor

    def extract(self, extractor: Any, blob: str) -> NDArray[Any]:
        status, mat = extractor.extract(blob)
        if status or mat.empty():
            raise InputError(f"ncnn could not compute {blob} (code {status}). Export it again.")
        values: NDArray[Any] = mat.numpy(batch_index=self.batch_axes.get(blob, NO_BATCH))
        return values.copy()  # while the Mat lives
