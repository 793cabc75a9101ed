"""One int8 HardSwish: run alone in TFLite Micro, and computed in exact fractions."""

import math
from fractions import Fraction
from functools import cache
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cookbook.core.errors import CheckError, InputError
from cookbook.micro.interpreter import Micro
from cookbook.micro.model_file import operator_code, pack
from cookbook.micro.wheel import OPERATOR, schema

Int8Array = NDArray[np.int8]
ALL_INT8 = np.arange(-128, 128).astype(np.int8)
MOST_ELEMENTS = 2**28
_ARENA_BEYOND_TENSORS = 16_384


class Scales(NamedTuple):
    """A code `q` stands for `scale * (q - zero)`. A model holds its scales in float32."""

    in_scale: float
    in_zero: int
    out_scale: float
    out_zero: int


def exact_hard_swish(values: Int8Array, scales: Scales) -> Int8Array:
    """Rounded to the nearest step, and a half away from zero, as TFLite rounds."""
    step, out_step = (Fraction(float(np.float32(scale))) for scale in scales[::2])
    answers = []
    for code in range(-128, 128):
        x = step * (code - scales.in_zero)
        steps = x * min(max(x + 3, Fraction(0)), Fraction(6)) / 6 / out_step
        nearest = math.floor(abs(steps) + Fraction(1, 2)) * (1 if steps > 0 else -1)
        answers.append(min(max(nearest + scales.out_zero, -128), 127))
    return np.asarray(np.array(answers, np.int8)[values.astype(int) + 128])


def random_scales(count: int, seed: int) -> list[Scales]:
    """Draw realistic scales and zero points. Every fifth set is round, to hit exact halves."""
    random, sets = np.random.default_rng(seed), []
    for at in range(count):
        step = 10 ** random.uniform(-2.3, -0.3) if at % 5 else 2.0 ** random.integers(-7, 0)
        ratio = random.uniform(0.3, 1.5) if at % 5 else 2.0 ** random.integers(-1, 2)
        in_zero, out_zero = random.integers(-128, 128, 2).tolist()
        sets.append(Scales(float(step), in_zero, float(step * ratio), out_zero))
    return sets


def hard_swish(
    x: ArrayLike, in_scale: float, in_zero: int, out_scale: float, out_zero: int
) -> Int8Array:
    """Run our HardSwish operator inside TFLite Micro. This needs the `micro` extra.

    Args:
        x: An int8 array of any shape, with up to 2^28 elements.
        in_scale: The input's scale. It is taken as float32, as a model holds it.
        in_zero: The input's zero point.
        out_scale: The output's scale.
        out_zero: The output's zero point.

    Returns:
        An int8 array of the same shape.

    Raises:
        InputError: The type, a scale or a zero point is not one that int8 can have.

    Example:
        hard_swish(np.arange(-128, 128, dtype=np.int8), 0.05, 0, 0.025, -110)
    """
    values = np.asarray(x)
    if values.dtype != np.int8:
        raise InputError(f"x must be int8, not {values.dtype}.", "Quantize it first.")
    if values.size > MOST_ELEMENTS:
        raise InputError(f"x may have {MOST_ELEMENTS:,} elements.", "Pass it in parts.")
    scales = Scales(
        _scale("in_scale", in_scale),
        _zero("in_zero", in_zero),
        _scale("out_scale", out_scale),
        _zero("out_zero", out_zero),
    )
    check_layout()
    if not values.size:
        return values.copy()
    return single_op(OPERATOR, values.size, scales).run([values.ravel()])[0].reshape(values.shape)


def single_op(operator: str, count: int, scales: Scales) -> Micro:
    return Micro(single_op_model(operator, count, scales), 2 * count + _ARENA_BEYOND_TENSORS)


def single_op_model(operator: str, count: int, scales: Scales) -> bytes:
    tables = schema()
    graph, node, model = tables.SubGraphT(), tables.OperatorT(), tables.ModelT()
    graph.tensors = []
    for scale, zero in (scales[:2], scales[2:]):
        tensor = tables.TensorT()
        tensor.shape, tensor.type = [count], tables.TensorType.INT8
        tensor.quantization = tables.QuantizationParametersT()
        tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [zero]
        graph.tensors.append(tensor)
    graph.inputs, graph.outputs = node.inputs, node.outputs = [0], [1]
    graph.operators = [node]
    model.version, model.subgraphs, model.buffers = 3, [graph], [tables.BufferT()]
    model.operatorCodes = [operator_code(operator)]
    return pack(model)


@cache
def check_layout() -> None:
    """Check known answers, which fail if we misplace a field of the wheel's structures."""
    scales = Scales(0.043, -7, 0.029, -101)
    (found,) = single_op(OPERATOR, len(ALL_INT8), scales).run([ALL_INT8])
    if not np.array_equal(found, exact_hard_swish(ALL_INT8, scales)):
        raise CheckError("This tflite-micro is not laid out as wheel_api.h says.", "Reinstall it.")


def _scale(name: str, value: object) -> float:
    limits = np.finfo(np.float32)
    if not isinstance(value, Real) or not float(limits.tiny) <= float(value) <= float(limits.max):
        raise InputError(f"{name} must be a number above 0 that float32 holds, not {value!r}.")
    return float(value)


def _zero(name: str, value: object) -> int:
    if not isinstance(value, Integral) or not -128 <= int(value) <= 127:
        raise InputError(f"{name} must be a whole number from -128 to 127, not {value!r}.")
    return int(value)
