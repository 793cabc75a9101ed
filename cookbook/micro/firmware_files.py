"""The files that go into a firmware tree: the model as C, its operators, and our kernel."""

import shutil
from pathlib import Path

from cookbook.micro.fit import Fit
from cookbook.micro.wheel import OPERATOR

SOURCES = Path(__file__).with_name("firmware")
_BYTES_A_LINE = 24
# Where a resolver's method is not simply the operator's name in CamelCase.
_METHODS = {"BATCH_MATMUL": "BatchMatMul", "CUMSUM": "CumSum", "PADV2": "PadV2"}


def write_firmware(data: bytes, fit: Fit, folder: Path) -> None:
    uses_ours = OPERATOR in fit.operators
    for source in SOURCES.iterdir() if uses_ours else ():
        shutil.copyfile(source, folder / source.name)
    additions = "".join(f" &&\n         resolver.{_adding(name)} == kOk" for name in fit.operators)
    include = '#include "hardswish_op.h"\n' * uses_ours
    (folder / "model_data.h").write_text(
        f"""// Written by `cookbook micro`.
#pragma once

#include <stddef.h>

{include}#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

extern const unsigned char kModelData[{len(data)}];
// The least on a 64-bit host, with the reference kernels. Read yours from arena_used_bytes().
constexpr size_t kModelArenaBytes = {fit.arena_bytes};
constexpr unsigned kModelOperators = {len(fit.operators)};

// For a MicroMutableOpResolver<kModelOperators>.
template <typename Resolver>
bool RegisterModelOperators(Resolver& resolver) {{
  constexpr int kOk = 0;
  return true{additions};
}}
"""
    )
    with (folder / "model_data.cc").open("w") as file:
        file.write(f"alignas(16) extern const unsigned char kModelData[{len(data)}] = {{\n")
        for at in range(0, len(data), _BYTES_A_LINE):
            file.write("".join(f"{byte}," for byte in data[at : at + _BYTES_A_LINE]) + "\n")
        file.write("};\n")


def _adding(operator: str) -> str:
    if operator == OPERATOR:
        space = "tflite::micro"
        return f"AddCustom({space}::kTableHardSwish, {space}::Register_TABLE_HARD_SWISH())"
    words = (word if word[0].isdigit() else word.title() for word in operator.split("_"))
    return f"Add{_METHODS.get(operator) or ''.join(words).replace('Lstm', 'LSTM')}()"
