"""What a model needs of a microcontroller. All of it runs in other processes, which may crash."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cookbook.core.errors import InputError, first_line, not_found, too_large
from cookbook.core.processes import CrashError, isolated
from cookbook.micro.interpreter import Micro
from cookbook.micro.model_file import (
    channels_last,
    count_operators,
    swap_hard_swish,
    unpack,
    with_builtin,
)
from cookbook.micro.single_op import check_layout

LARGEST_ARENA = 2**28
MOST_MODEL_MB = 256
_ARENA_STEP = 16
Values = Sequence[NDArray[Any]]  # a model's inputs or outputs, in their order


@dataclass(frozen=True)
class Fit:
    operators: dict[str, int]
    flash_bytes: int  # the model alone
    arena_bytes: int

    def shortfalls(self, ram_kb: float | None, flash_kb: float | None) -> list[str]:
        needs = (("RAM", self.arena_bytes, ram_kb), ("flash", self.flash_bytes, flash_kb))
        return [
            f"It needs {needed / 1024:,.1f} KB of {kind}, and the budget is {budget:,g}."
            for kind, needed, budget in needs
            if budget is not None and needed > budget * 1024
        ]


def read_model(file: Path, *, builtin: bool = False, nhwc: bool = False) -> bytes:
    """Read and check a .tflite file, and make it ready with `for_firmware`."""
    if not file.is_file():
        raise not_found("file", file)
    if file.stat().st_size > MOST_MODEL_MB * 2**20:
        raise too_large(file, MOST_MODEL_MB)
    try:
        return isolated(_checked_for_firmware, file.read_bytes(), builtin, nhwc)
    except CrashError as crash:
        raise InputError(f"{file} is damaged: reading it, {crash}.", "Copy it again.") from crash


def for_firmware(data: bytes, *, builtin: bool, nhwc: bool) -> bytes:
    """Put the weights inside the flatbuffer, and our HardSwish or the builtin in place."""
    data = channels_last(data) if nhwc else data
    return with_builtin(data) if builtin else swap_hard_swish(data)


def _checked_for_firmware(data: bytes, builtin: bool, nhwc: bool) -> bytes:
    _verify(data)
    try:
        return for_firmware(data, builtin=builtin, nhwc=nhwc)
    except (IndexError, TypeError) as error:
        raise InputError("The model is damaged: parts are missing.", "Copy it again.") from error


def measure_fit(data: bytes) -> Fit:
    run_safely(data, ())  # with room to spare, any failure is the model's own
    return Fit(count_operators(unpack(data)), len(data), isolated(_smallest_arena, data))


def run_safely(
    data: bytes,
    samples: Sequence[Values],
    arena: int = LARGEST_ARENA,
    *,
    with_operator: bool = True,
) -> list[Values]:
    """Run any bytes in any arena without crashing this process. No samples means zeros."""
    try:
        return isolated(_run, data, samples, arena, with_operator)
    except CrashError as crash:
        if arena < LARGEST_ARENA:
            run_safely(data, samples, with_operator=with_operator)
            cause = f"An arena of {arena:,} bytes is too small: TFLite Micro crashed."
            raise InputError(cause, "Give it more.") from crash
        said = f"{crash} ({crash.printed.last_lines()})"
        raise InputError(f"The model is damaged, or beyond TFLite Micro: {said}.") from crash


def _run(data: bytes, samples: Sequence[Values], arena: int, with_operator: bool) -> list[Values]:
    check_layout()
    _verify(data)
    micro = Micro(data, arena, with_operator=with_operator)
    return [micro.run(arrays) for arrays in samples or [micro.zeros()]]


def _verify(data: bytes) -> None:
    """Have LiteRT check the file's offsets, all of which TFLite Micro would trust."""
    from ai_edge_litert.interpreter import Interpreter

    try:
        Interpreter(model_content=data)
    except (ValueError, RuntimeError) as error:
        cause = first_line(error)
        raise InputError(f"The model is damaged ({cause}).", "Copy or convert it again.") from error


def _smallest_arena(data: bytes) -> int:
    """Bisect for the smallest arena in which the model gives the same outputs as in a large one."""
    roomy = Micro(data, LARGEST_ARENA)
    expected = [array.tobytes() for array in roomy.run(roomy.zeros())]

    def suffices(arena: int) -> bool:
        if not (child := os.fork()):
            status = 1
            try:
                outputs = Micro(data, arena).run(roomy.zeros())
                status = int([array.tobytes() for array in outputs] != expected)
            finally:
                os._exit(status)
        return os.waitpid(child, 0)[1] == 0

    low, high = 0, 1024 // _ARENA_STEP
    while not suffices(high * _ARENA_STEP) and high * _ARENA_STEP < LARGEST_ARENA:
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle * _ARENA_STEP) else (middle, high)
    return high * _ARENA_STEP
