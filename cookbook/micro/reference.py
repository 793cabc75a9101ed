"""The right answers of an int8 HardSwish, in exact fractions."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int8]
ALL_CODES = np.arange(-128, 128).astype(np.int8)


class Scales(NamedTuple):
    """A code `q` stands for `scale * (q - zero)`. A model holds its scales in float32."""

    in_scale: float
    in_zero: int
    out_scale: float
    out_zero: int


def exact_hard_swish(codes: Codes, scales: Scales) -> Codes:
    """Rounded to the nearest step, and a half away from zero, as TFLite rounds."""
    step, out_step = (Fraction(float(np.float32(scale))) for scale in scales[::2])
    answers = []
    for code in range(-128, 128):
        x = step * (code - scales.in_zero)
        steps = x * min(max(x + 3, Fraction(0)), Fraction(6)) / 6 / out_step
        nearest = math.floor(abs(steps) + Fraction(1, 2)) * (1 if steps > 0 else -1)
        answers.append(min(max(nearest + scales.out_zero, -128), 127))
    return np.asarray(np.array(answers, np.int8)[codes.astype(int) + 128])


def random_scales(count: int, seed: int) -> list[Scales]:
    """Of the sizes that networks have. Every fifth has round scales, which give exact halves."""
    random, sets = np.random.default_rng(seed), []
    for at in range(count):
        step = 10 ** random.uniform(-2.3, -0.3) if at % 5 else 2.0 ** random.integers(-7, 0)
        ratio = random.uniform(0.3, 1.5) if at % 5 else 2.0 ** random.integers(-1, 2)
        in_zero, out_zero = random.integers(-128, 128, 2).tolist()
        sets.append(Scales(float(step), in_zero, float(step * ratio), out_zero))
    return sets
