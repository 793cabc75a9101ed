"""What every runtime's quantizer shares: its contract, rounding, and the int8 regions."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.config import Quantization, Ranges
from cookbook.backends.graph import Arrays, Graph
from cookbook.core.errors import InputError, did_you_mean

TINY = np.float32(1e-12)
# Kernels hold a bias as an int32 count of (input step x weight step), which must not overflow.
MOST_BIAS_STEPS = 2**30
_NARROWEST_RANGE = 1e-6
SCALE = "/scale_"  # and a number end the name of an explicit scale


class QuantLayer(NamedTuple):
    weights: int
    is_convolution: bool


class Quantizer(ABC):
    """Quantizes a float32 graph's own files, so it needs neither torch nor the checkpoint."""

    layers: dict[str, QuantLayer]  # that can be int8, by module name, in the order that they run

    @abstractmethod
    def observe(self, sample: Arrays) -> Iterable[tuple[str, NDArray[Any]]]:
        """Yield the values of every tensor that a static plan may need a range for."""

    @abstractmethod
    def write(self, plan: Quantization, path: Path) -> None:
        """Write the graph with every layer in int8 but the plan's `float_layers`."""

    def layers_under(self, scheme: Quantization) -> dict[str, QuantLayer]:
        """Return the layers that a scheme applies to."""
        return self.layers

    def quick_scan(
        self, scheme: Quantization, layers: Collection[str], samples: Sequence[Arrays]
    ) -> Iterator[tuple[str, float]] | None:
        """Return each layer's loss, where there is a quicker way than a whole graph for each."""
        return None


def quantizer_for(graph: Graph) -> Quantizer:
    module = graph.runtime.module("quantizer", f"Quantizing for {graph.settings.runtime}")
    quantizer: Quantizer = module.QUANTIZER(graph.on_cpu())
    return quantizer


def int8_layers(layers: Collection[str], plan: Quantization) -> set[str]:
    kept = plan.float_layers or ()
    for name in kept:
        if name not in layers:
            raise InputError(
                f"The plan keeps '{name}' in float, but the graph has no such layer.",
                f"{did_you_mean(name, layers)} Set float_layers to null to scan for a new plan.",
            )
    return set(layers) - set(kept)


def is_scale(name: str) -> bool:
    """Return whether a repair added this convolution. It is int8 where its neighbours are."""
    return name.rstrip("0123456789").endswith(SCALE)


def numbered(names: Iterable[str]) -> list[str]:
    """Make names unique: one that comes again gets #2, #3 and so on."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return unique


class QParams(NamedTuple):
    """A value is `scale * (q - zero_point)`, for int8 values q."""

    scale: float
    zero_point: int


def round_weights(
    weights: NDArray[np.float32], bits: int, axis: int | None
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Quantize symmetrically, with one scale for each slice along `axis`."""
    scales = np.maximum(np.abs(weights).max(axis, keepdims=True) / (2 ** (bits - 1) - 1), TINY)
    return np.rint(weights / scales).astype(np.int8), scales


def round_channels(
    rows: NDArray[np.float32],
    plan: Quantization,
    bias_in_input_steps: NDArray[np.float32] | None = None,
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Quantize, and return a scale for each row, which is an output channel, even if shared."""
    flat, axis = rows.reshape(len(rows), -1), None if plan.weight_scales == "per_tensor" else 1
    scales = np.broadcast_to(round_weights(flat, plan.weight_bits, axis)[1], (len(rows), 1))
    if plan.weight_scales == "paired" and rows.ndim == 2:
        scales = _paired_scales(flat)
    if bias_in_input_steps is not None:  # for a dead channel: a bias, and weights of nearly 0
        scales = np.maximum(scales, np.abs(bias_in_input_steps)[:, None] / MOST_BIAS_STEPS)
    quantized = np.rint(flat / scales).astype(np.int8).reshape(rows.shape)
    return quantized, scales[:, 0].astype(np.float32)


def _paired_scales(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a linear layer's scales: finer than those of 7 bits, and as safe from overflow.

    x86 adds the products of weights 0 and 1, 2 and 3, and so on, in 16 bits. So it is such a pair
    that must fit into 8 bits, and a row's largest weight seldom has a large neighbour.
    """
    pairs = np.pad(rows, ((0, 0), (0, rows.shape[1] % 2))).reshape(len(rows), -1, 2).sum(axis=2)
    return round_weights(np.hstack([rows, pairs]), 8, axis=1)[1]


def range_of(plan: Quantization, tensor: str) -> tuple[float, float]:
    """Return a tensor's range, widened to hold 0, which padding and ReLU need exactly."""
    for name, low, high in plan.ranges or ():
        if name == tensor:
            return min(low, 0.0), max(high, _NARROWEST_RANGE)
    raise InputError(
        f"The plan has no range for '{tensor}', so it was made for another graph.",
        "Make it again with: cookbook quantize",
    )


def bounded(ranges: Ranges, bounds: Iterable[tuple[str, float, float]]) -> Ranges:
    """Narrow the ranges of the tensors that have bounds."""
    found = {name: (low, high) for name, low, high in ranges}
    for name, least, most in bounds:
        if name in found:
            low, high = (min(max(end, least), most) for end in found[name])
            found[name] = low, high
    return tuple((name, *ends) for name, ends in found.items())


def qparams_of(plan: Quantization, tensor: str) -> QParams:
    low, high = range_of(plan, tensor)
    if plan.symmetric:
        return QParams(max(-low, high) / 127, 0)
    scale = (high - low) / 255
    return QParams(scale, round(-low / scale) - 128)


class Operator(NamedTuple):
    name: str
    reads: Sequence[Hashable]  # computed tensors only, no constants
    writes: Sequence[Hashable]
    is_passthrough: bool  # such as a sum or a pooling, for which the runtime has an int8 kernel


def int8_regions(operators: Sequence[Operator], layers: Collection[str]) -> set[str]:
    """Return the layers, and the passthrough operators that lie between int8 layers.

    So a run of layers has no conversions inside, and what follows a float layer, or the last
    layer, keeps its precision.
    """
    in_int8: set[Hashable] = set()
    fed = []
    for operator in operators:
        reads_int8 = operator.reads and in_int8.issuperset(operator.reads)
        if operator.name in layers or (operator.is_passthrough and reads_int8):
            in_int8.update(operator.writes)
            fed.append(operator)
    wanted: set[Hashable] = set()
    chosen = set()
    for operator in reversed(fed):
        if operator.name in layers or wanted.intersection(operator.writes):
            wanted.update(operator.reads)
            chosen.add(operator.name)
    return chosen
