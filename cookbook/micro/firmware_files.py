"""The files that go into a firmware tree: the model as C, our kernel, a self-test and a main."""

import math
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.micro.fit import Fit, Values, run_safely
from cookbook.micro.model_file import unpack
from cookbook.micro.wheel import OPERATOR, schema

SOURCES = Path(__file__).with_name("firmware")
_BYTES_A_LINE = 24
_GOLDEN_BYTES = 2**16  # of inputs, past which no further case is added: they take flash
# Where a resolver's method is not simply the operator's name in CamelCase.
_METHODS = {"BATCH_MATMUL": "BatchMatMul", "CUMSUM": "CumSum", "PADV2": "PadV2"}
_TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")


@dataclass(frozen=True)
class End:
    """One of a model's inputs or outputs, as the file holds it."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    scale: float  # 0 where the values stand for themselves
    zero_point: int
    layout: str = "row-major"

    def noise(self) -> NDArray[Any]:
        """Return seeded values. Indices and flags stay zero, which any table has."""
        values = np.random.default_rng(0).integers(-128, 128, self.shape)
        if self.dtype == "float32":
            return np.asarray(values / 128, np.float32)
        return np.asarray(values if self.scale else 0 * values).astype(self.dtype)

    def in_c(self) -> str:
        size = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        # In octal, so that no name can end its string.
        name = re.sub(
            rb"[^\w .:/-]", lambda odd: b"\\%03o" % odd[0][0], self.name.encode()
        ).decode()
        shape = f"{len(self.shape)}, {{{', '.join(map(str, self.shape))}}}"
        numbers = f"{_float(self.scale)}, {self.zero_point}"
        kind = f"ModelType::k{self.dtype.title()}"
        return f'{{"{name}", {kind}, {numbers}, "{self.layout}", {shape}, {size}}}'


Ends = tuple[Sequence[End], Sequence[End]]


def ends_of(data: bytes) -> Ends:
    graph = unpack(data).subgraphs[0]
    types = {getattr(schema().TensorType, name.upper()): name for name in _TYPES}

    def end(tensor: Any) -> End:
        name, steps = (tensor.name or b"").decode(errors="replace"), tensor.quantization
        if tensor.type not in types:
            cause = f"The type of '{name}' has no place in the header."
            raise InputError(cause, f"Inputs and outputs must be one of: {', '.join(_TYPES)}.")
        shape = tuple(map(int, tensor.shape)) if tensor.shape is not None else ()
        if steps is None or steps.scale is None or steps.zeroPoint is None or not len(steps.scale):
            return End(name, types[tensor.type], shape, 0.0, 0)
        return End(name, types[tensor.type], shape, float(steps.scale[0]), int(steps.zeroPoint[0]))

    inputs, outputs = (
        [end(graph.tensors[at]) for at in ats] for ats in (graph.inputs, graph.outputs)
    )
    return inputs, outputs


def write_firmware(
    data: bytes,
    fit: Fit,
    folder: Path,
    ends: Ends,
    golden: Sequence[Values],
    preprocessing: Preprocessing | None = None,
) -> None:
    """Write them all. The answers to the `golden` inputs come from the real interpreter."""
    for source in SOURCES.iterdir():
        if OPERATOR in fit.operators or not source.name.startswith("hardswish"):
            shutil.copyfile(source, folder / source.name)
    (folder / "model_data.h").write_text(_header(data, fit, ends, preprocessing))
    with (folder / "model_data.cc").open("w") as file:
        file.writelines(_array("alignas(16) extern const unsigned char kModelData", data))

    size = max(sum(values.nbytes for values in golden[0]), 1)
    golden = golden[: max(_GOLDEN_BYTES // size, 1)]
    answers = run_safely(data, golden, fit.arena_bytes)
    cases = zip(golden, answers, strict=True)
    joined = b"".join(
        values.tobytes() for inputs, outputs in cases for values in (*inputs, *outputs)
    )
    with (folder / "golden_data.cc").open("w") as file:
        file.write(
            "// Written by `cookbook micro`: case after case, each input and then each output.\n"
        )
        file.write(f"extern const unsigned kGoldenCases = {len(golden)};\n")
        file.writelines(_array("extern const unsigned char kGoldenData", joined))


def _header(data: bytes, fit: Fit, ends: Ends, preprocessing: Preprocessing | None) -> str:
    additions = "".join(f" &&\n         resolver.{_adding(name)} == kOk" for name in fit.operators)
    include = '#include "hardswish_op.h"\n' if OPERATOR in fit.operators else ""
    inputs, outputs = ("".join(f"    {end.in_c()},\n" for end in side) for side in ends)
    most = max(len(end.shape) for side in ends for end in side) or 1
    return f"""// Written by `cookbook micro`.
#pragma once

#include <stddef.h>
#include <stdint.h>

{include}#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

extern const unsigned char kModelData[{len(data)}];
// The least on a 64-bit host, with the reference kernels. Read yours from arena_used_bytes().
constexpr size_t kModelArenaBytes = {fit.arena_bytes};
constexpr unsigned kModelOperators = {len(fit.operators)};

enum class ModelType {{ {", ".join(f"k{name.title()}" for name in _TYPES)} }};

// A stored value q stands for scale * (q - zero_point). With a scale of 0, it stands for itself.
struct ModelTensor {{
  const char* name;
  ModelType type;
  float scale;
  int zero_point;
  const char* layout;
  int rank;
  int shape[{most}];
  size_t bytes;
}};

constexpr size_t kModelInputCount = {len(ends[0])};
constexpr ModelTensor kModelInputs[] = {{
{inputs}}};
constexpr size_t kModelOutputCount = {len(ends[1])};
constexpr ModelTensor kModelOutputs[] = {{
{outputs}}};
{_pixel_function(ends[0][0], preprocessing) if preprocessing else ""}
// For a MicroMutableOpResolver<kModelOperators>.
template <typename Resolver>
bool RegisterModelOperators(Resolver& resolver) {{
  constexpr int kOk = 0;
  return true{additions};
}}
"""


def _pixel_function(end: End, picture: Preprocessing) -> str:
    gains = ", ".join(_float(picture.rescale / std / end.scale) for std in picture.std)
    steps = (mean / std / end.scale for mean, std in zip(picture.mean, picture.std, strict=True))
    offsets = ", ".join(_float(end.zero_point - step) for step in steps)
    return f"""
// From a camera's byte to the first input's value. The channels are red, green and blue.
inline int8_t QuantizeModelPixel(uint8_t pixel, int channel) {{
  constexpr float kGain[] = {{{gains}}};
  constexpr float kOffset[] = {{{offsets}}};
  const float q = pixel * kGain[channel] + kOffset[channel];
  return static_cast<int8_t>(q < -128 ? -128 : q > 127 ? 127 : q + (q < 0 ? -0.5f : 0.5f));
}}
"""


def _float(value: float) -> str:
    return f"{value:#.9g}f"


def _array(declaration: str, data: bytes) -> Iterator[str]:
    yield f"{declaration}[{len(data)}] = {{\n"
    for at in range(0, len(data), _BYTES_A_LINE):
        yield "".join(f"{byte}," for byte in data[at : at + _BYTES_A_LINE]) + "\n"
    yield "};\n"


def _adding(operator: str) -> str:
    if operator == OPERATOR:
        space = "tflite::micro"
        return f"AddCustom({space}::kTableHardSwish, {space}::Register_TABLE_HARD_SWISH())"
    words = (word if word[0].isdigit() else word.title() for word in operator.split("_"))
    return f"Add{_METHODS.get(operator) or ''.join(words).replace('Lstm', 'LSTM')}()"
