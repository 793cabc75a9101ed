"""A torch module as a Runner, so that it is measured by the same code as its exports."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from cookbook.core.errors import InputError
from cookbook.runtimes.runner import Arrays, Specs, checked_inputs


class TorchRunner:
    def __init__(self, module: torch.nn.Module, inputs: Specs) -> None:
        self._module = module
        self.inputs = inputs

    def run(self, arrays: Arrays) -> Arrays:
        tensors = [torch.tensor(array) for array in checked_inputs(self.inputs, arrays).values()]
        with torch.no_grad():
            return {name: t.numpy().copy() for name, t in named_tensors(self._module(*tensors))}


class Flattened(torch.nn.Module):
    """Tensors in, a flat tuple of tensors out: what every converter can take."""

    def __init__(self, tower: torch.nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(tensor for _, tensor in named_tensors(self.tower(*inputs)))


def named_tensors(value: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in what a module returned, however they are nested."""
    if isinstance(value, torch.Tensor):
        yield name or "output", value
    elif isinstance(value, Mapping) or hasattr(value, "_asdict"):
        for key, inner in (value if isinstance(value, Mapping) else value._asdict()).items():
            yield from named_tensors(inner, f"{name}_{key}" if name else str(key))
    elif isinstance(value, tuple | list):
        for at, inner in enumerate(value):
            yield from named_tensors(inner, f"{name or 'output'}_{at}")
    elif value is not None:
        raise InputError(
            f"The model returns a {type(value).__name__}. Make it return tensors, or tuples, "
            "lists or dictionaries of them."
        )
