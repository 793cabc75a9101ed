"""What photo search needs to know of a family of two-tower models. Each has a file beside this."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cookbook.bundle.snapshot import SearchSnapshot, Thresholds

if TYPE_CHECKING:
    import torch

FAMILIES = ("siglip", "clip")  # transformers' `model_type`, which is also the file's name

# One part of a checkpoint, as the sets of files that may hold it. The first that is there counts.
FileSets = tuple[tuple[str, ...], ...]


class Family(ABC):
    tokenizer_files: FileSets
    resizable: bool  # whether its image tower takes another input size, and merges tokens

    def vocabulary(self, tokenizer_file: Path) -> bytes:
        """Return what a bundle holds of the tokenizer."""
        return tokenizer_file.read_bytes()

    def thresholds(self, logit_scale: float) -> Thresholds:
        return Thresholds()

    @abstractmethod
    def processor_classes(self, tokenizer_file: Path) -> tuple[str, str, str]:
        """Name transformers' processor, image processor and tokenizer."""

    @abstractmethod
    def text_model(self, dimension: int) -> tuple[str, str, dict[str, int]]:
        """Name transformers' class for the text tower alone, its output, and its options."""

    @abstractmethod
    def head(self, config: Any, read_scalar: Callable[[str], float]) -> tuple[int, float]:
        """Return the vectors' dimension and the logits' bias."""

    @abstractmethod
    def tokenization(self, config: Any, tokenizer: Any) -> dict[str, Any]:
        """Return the snapshot's tokenizer fields `kind` and `start_id`."""

    @abstractmethod
    def image_tower(self, model: Any, snapshot: SearchSnapshot | None) -> "torch.nn.Module":
        """Return a module from pixels to a unit vector, as trained or as the snapshot says."""

    @abstractmethod
    def text_tower(self, model: Any, tokenizer: Any) -> "torch.nn.Module":
        """Return a module from token ids to a unit vector."""


def family_named(name: str) -> Family:
    family: Family = import_module(f"{__package__}.{name}").FAMILY
    return family
