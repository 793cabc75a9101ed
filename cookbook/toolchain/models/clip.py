"""CLIP: its towers, its byte-pair vocabulary, and where it pools."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import normalize

from cookbook.bundle.snapshot import SearchSnapshot, Thresholds
from cookbook.core.errors import InputError
from cookbook.core.text import read_text
from cookbook.inputs.tokens import bpe_file
from cookbook.toolchain.models.family import Family

_LIMIT_MB = 64
# CLIP has no bias, so nothing marks a match. These cosines are a first guess, not a measurement.
_FAIR, _STRONG = 0.22, 0.28
_OLD_END_ID = 2  # a mistake in the first CLIP configurations, which transformers works around
_MASKED = -1e4  # enough for a softmax, and within float16's range


class ClipImage(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.tower, self.projection = model.vision_model, model.visual_projection

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return normalize(self.projection(self.tower(pixels).pooler_output), dim=-1)


class ClipText(torch.nn.Module):
    """CLIP answers at its first end mark. Not every converter can index by a value, so the
    mark's row is picked by a sum with a mask, which comes from a second, tiny token table.
    """

    def __init__(self, model: Any, end_id: int) -> None:
        super().__init__()
        self.tower, self.projection = model.text_model, model.text_projection
        config = model.config.text_config
        is_end = torch.zeros(config.vocab_size, 1)
        is_end[end_id] = 1
        self.is_end = torch.nn.Embedding.from_pretrained(is_end)
        future = torch.full((config.max_position_embeddings,) * 2, _MASKED).triu(1)
        self.future = torch.nn.Buffer(future[None, None])

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        length = tokens.shape[1]
        rows = self.tower.encoder(
            inputs_embeds=self.tower.embeddings(tokens),
            attention_mask=self.future[..., :length, :length],
        ).last_hidden_state
        ends = self.is_end(tokens)
        first_end = ends * (2 - ends.cumsum(1)).relu()
        pooled = self.tower.final_layer_norm((rows * first_end).sum(1))
        return normalize(self.projection(pooled), dim=-1)


class Clip(Family):
    tokenizer_files = (("tokenizer.json",), ("vocab.json", "merges.txt"))
    resizable = False

    def vocabulary(self, tokenizer_file: Path) -> bytes:
        """Return the vocabulary and its merges, alike from either set of files."""
        stored = json.loads(read_text(tokenizer_file, _LIMIT_MB))
        if tokenizer_file.name == "tokenizer.json":
            pairs = stored["model"]["merges"]
            merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in pairs]
            return bpe_file(dict(stored["model"]["vocab"]), merges)
        lines = read_text(tokenizer_file.with_name("merges.txt"), _LIMIT_MB).split("\n")
        return bpe_file(dict(stored), [m for m in lines if m and not m.startswith("#version")])

    def thresholds(self, logit_scale: float) -> Thresholds:
        fair, strong = (round(logit_scale * cosine, 2) for cosine in (_FAIR, _STRONG))
        return Thresholds(fair_match=fair, strong_match=strong)

    def processor_classes(self, tokenizer_file: Path) -> tuple[str, str, str]:
        return "CLIPProcessor", "CLIPImageProcessorPil", "CLIPTokenizer"

    def text_model(self, dimension: int) -> tuple[str, str, dict[str, int]]:
        # The text configuration need not know the size of the projection.
        return "CLIPTextModelWithProjection", "text_embeds", {"projection_dim": dimension}

    def head(self, config: Any, read_scalar: Callable[[str], float]) -> tuple[int, float]:
        return config.projection_dim, 0.0

    def tokenization(self, config: Any, tokenizer: Any) -> dict[str, Any]:
        end_id = config.eos_token_id
        pooled_at = len(tokenizer) - 1 if end_id == _OLD_END_ID else end_id
        if pooled_at != tokenizer.eos_token_id:
            raise InputError(
                f"{tokenizer.name_or_path} reads its answer at token {pooled_at}, and its "
                f"tokenizer ends a sentence with {tokenizer.eos_token_id}.",
                "Correct text_config.eos_token_id in its config.json, or save the tokenizer that "
                "it was trained with.",
            )
        return {"kind": "clip-bpe", "start_id": tokenizer.bos_token_id}

    def image_tower(self, model: Any, snapshot: SearchSnapshot | None) -> torch.nn.Module:
        return ClipImage(model)

    def text_tower(self, model: Any, tokenizer: Any) -> torch.nn.Module:
        return ClipText(model, tokenizer.eos_token_id)


FAMILY = Clip()
