"""SigLIP, and SigLIP 2 of a fixed size."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import normalize

from cookbook.bundle.snapshot import SearchSnapshot
from cookbook.toolchain.models.family import Family
from cookbook.toolchain.models.merging import MergingTower


class UnitTower(torch.nn.Module):
    """One tensor in, one unit vector out, so that a dot product on the device is a cosine."""

    def __init__(self, tower: torch.nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return normalize(self.tower(inputs).pooler_output, dim=-1)


class Siglip(Family):
    # transformers reads SigLIP 2's vocabulary from the JSON, and the device from the other file.
    tokenizer_files = (("spiece.model",), ("tokenizer.model", "tokenizer.json"))
    resizable = True

    def processor_classes(self, tokenizer_file: Path) -> tuple[str, str, str]:
        # SigLIP 2's files name a tokenizer class that does not lower the case, as its training did.
        second = tokenizer_file.name == "tokenizer.model"
        tokenizer = "Siglip2Tokenizer" if second else "SiglipTokenizer"
        return "SiglipProcessor", "SiglipImageProcessorPil", tokenizer

    def text_model(self, dimension: int) -> tuple[str, str, dict[str, int]]:
        return "SiglipTextModel", "pooler_output", {}

    def head(self, config: Any, read_scalar: Callable[[str], float]) -> tuple[int, float]:
        return config.vision_config.hidden_size, read_scalar("logit_bias")

    def tokenization(self, config: Any, tokenizer: Any) -> dict[str, Any]:
        return {"kind": "sentencepiece", "start_id": None}

    def image_tower(self, model: Any, snapshot: SearchSnapshot | None) -> torch.nn.Module:
        if snapshot:
            _fit_positions(model.vision_model.embeddings, snapshot.preprocessing.width)
            if merges := snapshot.image_tower.merges:
                return MergingTower(model.vision_model, merges)
        return UnitTower(model.vision_model)

    def text_tower(self, model: Any, tokenizer: Any) -> torch.nn.Module:
        return UnitTower(model.text_model)


FAMILY = Siglip()


def _fit_positions(embeddings: Any, size: int) -> None:
    """Interpolate the position embeddings onto another grid of patches."""
    table = embeddings.position_embedding.weight.detach()
    trained, wanted = math.isqrt(len(table)), size // embeddings.patch_size
    if wanted != trained:
        grid = torch.nn.functional.interpolate(
            table.T.reshape(1, -1, trained, trained), wanted, mode="bicubic", align_corners=True
        )
        rows = grid.flatten(2)[0].T.contiguous()
        embeddings.position_embedding = torch.nn.Embedding.from_pretrained(rows)
        embeddings.position_ids = torch.arange(len(rows))[None]
