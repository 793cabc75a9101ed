"""Choosing a quantization scheme, and calibrating the range of each static tensor."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from cookbook.backends import RUNTIMES
from cookbook.backends.config import Calibration, Quantization, Ranges, Repair, RuntimeConfig
from cookbook.backends.graph import Arrays
from cookbook.backends.quantizer import QuantLayer
from cookbook.core.errors import InputError
from cookbook.core.progress import track
from cookbook.core.schema import first_problem

BINS = 2048
_LEVELS = 128
_PERCENTILE = 99.99
_KL_STRIDE = 16
# For "auto". A large map has outliers to spare. A small one has shown few values, and other inputs
# will pass them, so it gets room: this share of the way from the median sample's peak to the top.
_LARGE_MAP, _SMALL_MAP, _ROOM = 28, 7, 0.5
_ENOUGH_SAMPLES = 64

Observer = Callable[[Arrays], Iterable[tuple[str, NDArray[Any]]]]


@dataclass(frozen=True)
class QuantOptions:
    """What the user asked for. None leaves a choice to `choose_scheme`."""

    activations: Literal["static", "dynamic"] | None = None
    method: Calibration | None = None
    weight_bits: int | None = None
    per_tensor: bool = False
    symmetric: bool = False
    repair: bool = True


def is_cnn(layers: Mapping[str, QuantLayer]) -> bool:
    return 2 * sum(layer.is_convolution for layer in layers.values()) > len(layers)


def choose_scheme(
    options: QuantOptions, settings: RuntimeConfig, layers: Mapping[str, QuantLayer], samples: int
) -> Quantization:
    """Return a scheme without its ranges: static for a CNN, and dynamic for a transformer.

    Fixed ranges cannot hold a transformer's activation outliers.
    """
    runtime = RUNTIMES[settings.runtime]
    convolutions = [name for name, layer in layers.items() if layer.is_convolution]
    suits_static = runtime.prefers_static or is_cnn(layers)
    implied = options.method or options.symmetric
    static = options.activations == "static" if options.activations else suits_static or implied
    activations = "static" if static else "per_token"
    if options.weight_bits not in (None, 8) and not runtime.runs_onnx:
        asked = f"--weight-bits {options.weight_bits}"
        raise InputError(f"{settings.runtime} does not support the precision of {asked}.", "Use 8.")
    if options.weight_bits == 4 and not (options.activations or implied):
        activations, static = "float", False
    can_share = activations != "float" and (static or runtime.dynamic_per_tensor)
    if options.per_tensor and not can_share:
        raise InputError("This scheme never has one scale for a layer.", "Leave --per-tensor out.")
    # Where the choice was ours, a transformer's few convolutions are quicker left in float.
    by_habit = activations == "per_token" and not options.activations
    # 7 bits cannot overflow the fast kernel of x86 without VNNI.
    bits = options.weight_bits or (7 if runtime.runs_onnx else 8)
    is_edited = static and is_cnn(layers) and runtime.has("editor")
    usual_method = "auto" if is_edited and options.repair else "minmax"
    fields = {
        "weight_bits": bits,
        "weight_scales": "per_tensor" if options.per_tensor else "paired" if bits == 7 else None,
        "activations": activations,
        "symmetric": options.symmetric or (static and runtime.symmetric) or None,
        "convolutions": runtime.runs_onnx or None,
        "calibration": options.method or (usual_method if static else None),
        "repair": Repair.of([], {}) if is_edited else None,
        "target_cosine": None,
        "calibration_size": samples,
        "float_layers": convolutions if by_habit else [],
    }
    try:
        scheme = Quantization.model_validate(fields)
        settings.with_plan(scheme)
    except ValidationError as error:
        cause = f"Unsupported quantization: {first_problem(error)}."
        raise InputError(cause, "Change that option, or export for another runtime.") from error
    return scheme


def scarcity(samples: int) -> float:
    """Return how many times too few these are to trust the peaks of a small map, or else 1."""
    return max(1, _ENOUGH_SAMPLES / samples)


def calibrate(observe: Observer, samples: Sequence[Arrays], method: Calibration) -> Ranges:
    """Return each tensor's range. The methods that clip take a second pass, for histograms."""
    extremes: dict[str, list[tuple[float, float]]] = defaultdict(list)
    sides: dict[str, int] = {}
    for sample in track(samples, "Calibrating", len(samples)):
        for name, values in observe(sample):
            if np.isnan(values).any():
                raise InputError(
                    f"'{name}' is NaN on the calibration data, so it has no range.",
                    "Check the data, or pass --activations dynamic.",
                )
            finite = np.isfinite(values)  # a max pooling pads with minus infinity
            low, high = values.min(initial=0, where=finite), values.max(initial=0, where=finite)
            extremes[name].append((float(low), float(high)))
            sides[name] = values.shape[-2] if values.ndim > 2 else 1  # in any layout
    ranges = {}
    for name, pairs in extremes.items():
        lows, highs = np.transpose(pairs)
        room = (
            _ROOM * scarcity(len(samples)) ** 0.5
            if method == "auto" and sides[name] <= _SMALL_MAP
            else 0
        )
        ranges[name] = tuple(
            end + room * (end - np.median(ends))
            for end, ends in ((lows.min(), lows), (highs.max(), highs))
        )
    least_side = {"minmax": np.inf, "auto": _LARGE_MAP}.get(method, 0)
    limits = {name: max(-low, high) for name, (low, high) in ranges.items()}
    counts = {name: np.zeros(BINS) for name in ranges if sides[name] >= least_side}
    for sample in track(samples, "Filling histograms", len(samples)) if counts else ():
        for name, values in observe(sample):
            if name in counts:
                counts[name] += histogram(values, limits[name])
    choose = kl_share if method == "kl" else percentile_share
    limits |= {name: limits[name] * choose(counts[name]) for name in counts}
    return tuple(
        (name, _short(max(low, -limits[name])), _short(min(high, limits[name])))
        for name, (low, high) in ranges.items()
    )


def histogram(values: NDArray[Any], limit: float) -> NDArray[np.int64]:
    """Count absolute values. Zeros are left out: they are exact in int8, and ReLU makes many."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]).astype(np.float64)
    bins = np.minimum(sizes / (limit or 1) * BINS, BINS - 1)
    return np.bincount(bins.astype(np.int64), minlength=BINS)


def percentile_share(counts: NDArray[Any]) -> float:
    """Return the share of the whole range that holds all but the rarest values."""
    total = np.cumsum(counts)
    return float(np.searchsorted(total, total[-1] * _PERCENTILE / 100) + 1) / BINS


def kl_share(counts: NDArray[Any]) -> float:
    """Return the share of the whole range whose 128 levels best keep the values' distribution."""
    if not counts.any():
        return 1.0
    widths = range(BINS, _LEVELS - 1, -_KL_STRIDE)  # a tie goes to the wider
    return min(widths, key=lambda width: _divergence(counts, width)) / BINS


def _divergence(counts: NDArray[Any], width: int) -> float:
    clipped = counts[:width].astype(np.float64)
    clipped[-1] += counts[width:].sum()
    used, level = clipped > 0, np.arange(width) * _LEVELS // width
    # Each level spreads what it holds over those of its bins that are used.
    spread = np.bincount(level, counts[:width]) / np.maximum(np.bincount(level, used), 1)
    p = clipped[used] / counts.sum()
    q = np.maximum(spread[level][used], 1e-4) / counts.sum()
    return float((p * np.log(p / q)).sum())


def _short(value: float) -> float:
    return float(f"{value:.6g}") + 0.0
