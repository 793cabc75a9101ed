"""From floats to integer codes, the same way for every runtime."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.tower import Quantization

TINY = np.float32(1e-12)
# Kernels hold a bias as an int32 count of (input step x weight step), which must not overflow.
_MOST_BIAS_STEPS = 2**30
_NARROWEST_RANGE = 1e-6


class Grid(NamedTuple):
    """A value is `scale * (code - zero)`, for codes from -128 to 127."""

    scale: float
    zero: int


def round_weights(
    weights: NDArray[np.float32], bits: int, axis: int | None
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Symmetric codes, with one scale for each slice along `axis`."""
    scales = np.maximum(np.abs(weights).max(axis, keepdims=True) / (2 ** (bits - 1) - 1), TINY)
    return np.rint(weights / scales).astype(np.int8), scales


def round_channels(
    rows: NDArray[np.float32],
    plan: Quantization,
    bias_in_input_steps: NDArray[np.float32] | None = None,
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Codes and a scale for each row, which is an output channel, even if all share one."""
    flat, axis = rows.reshape(len(rows), -1), None if plan.weight_scales == "per_tensor" else 1
    scales = np.broadcast_to(round_weights(flat, plan.weight_bits, axis)[1], (len(rows), 1))
    if plan.weight_scales == "paired" and rows.ndim == 2:
        scales = _paired_scales(flat)
    if bias_in_input_steps is not None:  # for a dead channel: a bias, and weights of nearly 0
        scales = np.maximum(scales, np.abs(bias_in_input_steps)[:, None] / _MOST_BIAS_STEPS)
    codes = np.rint(flat / scales).astype(np.int8).reshape(rows.shape)
    return codes, scales[:, 0].astype(np.float32)


def _paired_scales(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Finer than 7 bits, and as safe from overflow, for a linear layer.

    x86 adds the products of weights 0 and 1, 2 and 3, and so on, in 16 bits. So it is such a pair
    that must fit into 8 bits, and a row's largest weight seldom has a large neighbour.
    """
    pairs = np.pad(rows, ((0, 0), (0, rows.shape[1] % 2))).reshape(len(rows), -1, 2).sum(axis=2)
    return round_weights(np.hstack([rows, pairs]), 8, axis=1)[1]


def range_of(plan: Quantization, tensor: str) -> tuple[float, float]:
    """It holds 0, which padding and ReLU need exactly."""
    for name, low, high in plan.ranges or ():
        if name == tensor:
            return min(low, 0.0), max(high, _NARROWEST_RANGE)
    raise InputError(
        f"The plan has no range for '{tensor}', so it was made for another graph. "
        "Make it again with: cookbook quantize"
    )


def grid_of(plan: Quantization, tensor: str) -> Grid:
    low, high = range_of(plan, tensor)
    if plan.symmetric:
        return Grid(max(-low, high) / 127, 0)
    scale = (high - low) / 255
    return Grid(scale, round(-low / scale) - 128)
