"""The interpreter, with its failures turned into errors that name the cause."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.processes import quietly
from cookbook.micro import wheel
from cookbook.micro.model_file import operator_name, unpack

_ARENA_FAULT = re.compile("arena|Failed to (allocate|resize)|Requested:", re.IGNORECASE)


class Micro:
    """Only for a model that is known to be whole. A damaged one, or a small arena, may crash."""

    def __init__(self, data: bytes, arena: int, *, with_operator: bool = True) -> None:
        model = unpack(data)
        graph = model.subgraphs[0]
        self.inputs, self.outputs = (
            [graph.tensors[at] for at in end] for end in (graph.inputs, graph.outputs)
        )
        loading = wheel.runtime().Interpreter.from_bytes
        try:
            with quietly() as printed:
                self.interpreter = loading(data, [wheel.REGISTERER] * with_operator, arena)
        except (RuntimeError, ValueError) as error:
            custom = [operator_name(code) for code in model.operatorCodes or () if code.customCode]
            unregistered = [n for n in custom if not (with_operator and n == wheel.OPERATOR)]
            raise _explained(printed.text or str(error), arena, unregistered) from error
        self._details = [self.interpreter.get_input_details(at) for at in range(len(self.inputs))]

    def run(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """Run the model. The inputs are set each time, because a run reuses their memory."""
        for at, (array, detail) in enumerate(zip(arrays, self._details, strict=True)):
            wanted = (np.dtype(detail["dtype"]), tuple(detail["shape"].tolist()))
            if (array.dtype, array.shape) != wanted:
                raise InputError(
                    f"Input {at} must be {wanted[0]} of the shape {wanted[1]}, not "
                    f"{array.dtype} of {array.shape}."
                )
            self.interpreter.set_input(np.ascontiguousarray(array), at)
        try:
            self.interpreter.invoke()
        except RuntimeError as error:
            raise InputError(f"TFLite Micro could not run the model: {error}.") from error
        return [np.array(self.interpreter.get_output(at)) for at in range(len(self.outputs))]

    def zeros(self) -> list[NDArray[Any]]:
        return [np.zeros(detail["shape"], detail["dtype"]) for detail in self._details]


def _explained(said: str, arena: int, unregistered: list[str]) -> InputError:
    first = next((line.strip() for line in said.splitlines() if line.strip()), "")
    if "Failed to get registration" in said:
        builtin = re.search(r"builtin opcode '(\w+)'", said)
        name = builtin[1] if builtin else " or ".join(unregistered)
        return InputError(
            f"The model needs the operator {name}, which is not registered.",
            "Register it, or write that step of the model with operators that TFLite Micro has.",
        )
    if _ARENA_FAULT.search(said):
        return InputError(f"An arena of {arena:,} bytes is too small ({first}).", "Give it more.")
    return InputError(f"TFLite Micro refuses the model: {'; '.join(said.split(chr(10))[:2])}")


def open_in_litert(data: bytes, resolver: str) -> Any:
    """Return LiteRT's interpreter on one thread, with the kernels of an `OpResolverType`."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType[resolver]
    with quietly():
        lite = Interpreter(model_content=data, num_threads=1, experimental_op_resolver_type=kernels)
        lite.allocate_tensors()
    return lite
