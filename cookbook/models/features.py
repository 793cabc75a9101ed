"""A picture network without its classifier: one vector a picture."""

from dataclasses import replace

import torch

from cookbook.core.errors import InputError
from cookbook.models.source import Source

PREFIX = "features:"
_HEADS = ("fc", "heads", "head", "classifier")  # as torchvision names them


class Pooled(torch.nn.Module):
    """Of a transformers encoder's outputs, the pooled one."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        pooled: torch.Tensor = self.encoder(pixels)["pooler_output"]
        return pooled.flatten(1)


def without_classifier(source: Source, reference: str) -> Source:
    module = source.module.eval()
    head = next((name for name in _HEADS if hasattr(module, name)), None)
    with torch.no_grad():
        outputs = module(*source.examples) if source.preprocessing else None
        if isinstance(outputs, dict) and "pooler_output" in outputs:
            return replace(source, module=Pooled(module).eval(), labels=())
        if outputs is not None and callable(reset := getattr(module, "reset_classifier", None)):
            reset(0)
        elif outputs is not None and head:
            setattr(module, head, torch.nn.Flatten())
        else:
            raise InputError(
                f"Cannot find the features of {reference}. Write a function that returns the "
                "network up to them, and name it as file.py:function."
            )
    return replace(source, labels=())
