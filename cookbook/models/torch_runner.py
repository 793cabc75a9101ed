"""A torch module as a Runner, so that it is measured by the same code as its exports."""

import torch

from cookbook.runtimes.runner import Arrays, TensorSpec, checked_inputs


class TorchRunner:
    def __init__(self, module: torch.nn.Module, inputs: dict[str, TensorSpec]) -> None:
        self._module = module
        self.inputs = inputs

    def run(self, arrays: Arrays) -> Arrays:
        tensors = [torch.tensor(array) for array in checked_inputs(self.inputs, arrays).values()]
        with torch.inference_mode():
            return {"output": self._module(*tensors).numpy().copy()}
