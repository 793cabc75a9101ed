"""Reading a .tflite file that something else wrote."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.backends.graph import ImportedGraph, TensorSpec
from cookbook.backends.tflite.runner import ends_of, open_interpreter
from cookbook.core.errors import InputError
from cookbook.core.processes import CrashError, isolated


def files_of(path: Path) -> list[Path]:
    return [path]


def read(path: Path) -> ImportedGraph:
    try:
        inputs, outputs, is_quantized = isolated(_describe, path)  # a damaged file may crash it
    except CrashError as crash:
        raise InputError(f"{path} crashes TFLite.", "Copy or convert it again.") from crash
    return ImportedGraph(inputs, outputs, partial(shutil.copyfile, path), is_quantized)


def _describe(path: Path) -> tuple[dict[str, TensorSpec], dict[str, TensorSpec], bool]:
    interpreter = open_interpreter(path, 1)
    tensors: dict[int, Any] = {each["index"]: each for each in interpreter.get_tensor_details()}

    def specs(end: str, places: list[int]) -> dict[str, TensorSpec]:
        return {
            f"{end}_{at}": TensorSpec(tuple(each["shape"].tolist()), np.dtype(each["dtype"]))
            for at, each in enumerate(map(tensors.__getitem__, places))
        }

    sinks, sources = ends_of(interpreter)
    is_quantized = any(len(each["quantization_parameters"]["scales"]) for each in tensors.values())
    return specs("input", sinks), specs("output", sources), is_quantized
