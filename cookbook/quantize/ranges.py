"""Calibration: the range that each static tensor gets, from the values that it had."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.progress import track
from cookbook.core.tower import Calibration
from cookbook.runtimes.runner import Arrays

BINS = 2048
_LEVELS = 128
_PERCENTILE = 99.99
_KL_STRIDE = 16

Observer = Callable[[Arrays], Iterable[tuple[str, NDArray[Any]]]]
Ranges = tuple[tuple[str, float, float], ...]


def calibrate(observe: Observer, samples: Sequence[Arrays], method: Calibration) -> Ranges:
    """One pass finds the extremes. A second fills histograms, for the methods that clip."""
    lows: dict[str, float] = defaultdict(float)
    highs: dict[str, float] = defaultdict(float)
    for sample in track(samples, "Calibrating", len(samples)):
        for name, values in observe(sample):
            if np.isnan(values).any():
                raise InputError(
                    f"'{name}' is NaN on the calibration data, so it has no range. "
                    "Check the data, or pass --activations dynamic."
                )
            finite = np.isfinite(values)  # a max pooling pads with minus infinity
            lows[name] = float(values.min(initial=lows[name], where=finite))
            highs[name] = float(values.max(initial=highs[name], where=finite))
    limits = {name: max(-lows[name], highs[name]) for name in lows}
    if method != "minmax":
        counts = {name: np.zeros(BINS) for name in limits}
        for sample in track(samples, "Filling histograms", len(samples)):
            for name, values in observe(sample):
                counts[name] += histogram(values, limits[name])
        choose = percentile_share if method == "percentile" else kl_share
        limits = {name: limit * choose(counts[name]) for name, limit in limits.items()}
    return tuple(
        (name, _short(max(lows[name], -limit)), _short(min(highs[name], limit)))
        for name, limit in limits.items()
    )


def histogram(values: NDArray[Any], limit: float) -> NDArray[np.int64]:
    """Of sizes. Zeros are left out: every grid holds them exactly, and ReLU makes half of all."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]).astype(np.float64)
    bins = np.minimum(sizes / (limit or 1) * BINS, BINS - 1)
    return np.bincount(bins.astype(np.int64), minlength=BINS)


def percentile_share(counts: NDArray[Any]) -> float:
    """The share of the whole range that holds all but the rarest values."""
    total = np.cumsum(counts)
    return float(np.searchsorted(total, total[-1] * _PERCENTILE / 100) + 1) / BINS


def kl_share(counts: NDArray[Any]) -> float:
    """The share of the whole range whose 128 levels best keep the values' distribution."""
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
