"""What quantizing needs of each runtime."""

from collections import Counter
from collections.abc import Collection, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from cookbook.core.errors import InputError, did_you_mean, needs_extra
from cookbook.core.tower import Quantization
from cookbook.runtimes.graphs import Graph
from cookbook.runtimes.runner import Arrays

_CLASSES = {
    "onnxruntime": "OnnxQuantizer",
    "ncnn": "NcnnQuantizer",
    "mnn": "MnnQuantizer",
    "tflite": "TfliteQuantizer",
}


class Layer(NamedTuple):
    weights: int
    is_convolution: bool


class Quantizer(Protocol):
    """It works on a float32 graph's own files, so it needs neither torch nor the checkpoint."""

    @property
    def layers(self) -> dict[str, Layer]:
        """Those that can be int8, by module name, in the order that they run."""
        ...

    def observe(self, sample: Arrays) -> Iterable[tuple[str, NDArray[Any]]]:
        """The values of every tensor that a static plan may need a range for."""
        ...

    def write(self, plan: Quantization, path: Path) -> None: ...


def quantizer_for(graph: Graph) -> Quantizer:
    runtime = graph.settings.runtime
    with needs_extra(
        "host" if runtime == "onnxruntime" else "convert", f"Quantizing for {runtime}"
    ):
        module = import_module(f"{__package__}.for_{runtime}")
    quantizer: Quantizer = getattr(module, _CLASSES[runtime])(graph.on_cpu())
    return quantizer


def int8_layers(layers: Collection[str], plan: Quantization) -> set[str]:
    kept = plan.float_layers or ()
    for name in kept:
        if name not in layers:
            raise InputError(
                f"The plan keeps '{name}' in float, but the graph has no such layer."
                f"{did_you_mean(name, layers)} Set float_layers to null to scan for a new plan."
            )
    return set(layers) - set(kept)


def numbered(names: Iterable[str]) -> list[str]:
    """A name that comes again gets #2, #3 and so on."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return unique
