"""SigLIP and CLIP through transformers: the model, its processor, and each tower alone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch.nn.functional import normalize

from cookbook.core.errors import InputError
from cookbook.core.snapshot import Side, Snapshot
from cookbook.models.checkpoint import Checkpoint
from cookbook.models.merging import MergingTower

_MASKED = -1e4  # enough for a softmax, and within float16's range


class UnitTower(torch.nn.Module):
    """One tensor in, one unit vector out, so that a dot product on the device is a cosine."""

    def __init__(self, tower: torch.nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return normalize(self.tower(inputs).pooler_output, dim=-1)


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


def load_model(checkpoint: Checkpoint, **options: Any) -> Any:
    with reading(checkpoint):
        model, report = transformers.AutoModel.from_pretrained(
            checkpoint.folder, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random
        raise InputError(f"{checkpoint.source} lacks the weights {missing[0]}. Save it whole.")
    return model.eval()


def load_processor(checkpoint: Checkpoint) -> Any:
    family = "CLIP" if checkpoint.family == "clip" else "Siglip"
    # SigLIP 2's files name a tokenizer class that does not lower the case, as its training did.
    is_second = checkpoint.tokenizer_file.name == "tokenizer.model"
    pictures = getattr(transformers, f"{family}ImageProcessorPil")
    words = getattr(transformers, "Siglip2Tokenizer" if is_second else f"{family}Tokenizer")
    with reading(checkpoint):
        parts = (part.from_pretrained(checkpoint.folder) for part in (pictures, words))
        return getattr(transformers, f"{family}Processor")(*parts)


def load_tower(
    checkpoint: Checkpoint, side: Side, snapshot: Snapshot | None = None
) -> torch.nn.Module:
    """As it was trained, or with the snapshot's input size and merges."""
    # Eager attention exports as plain MatMul and Softmax, which every runtime has.
    model = load_model(checkpoint, attn_implementation="eager")
    if checkpoint.family == "clip":
        if side == "image":
            return ClipImage(model).eval()
        return ClipText(model, load_processor(checkpoint).tokenizer.eos_token_id).eval()
    tower = model.vision_model if side == "image" else model.text_model
    if snapshot and side == "image":
        _fit_positions(tower.embeddings, snapshot.preprocessing.width)
        if merges := snapshot.image_tower.merges:
            return MergingTower(tower, merges).eval()
    return UnitTower(tower).eval()


def _fit_positions(embeddings: Any, size: int) -> None:
    """The table of positions, stretched over another grid of patches."""
    table = embeddings.position_embedding.weight.detach()
    trained, wanted = math.isqrt(len(table)), size // embeddings.patch_size
    if wanted != trained:
        grid = torch.nn.functional.interpolate(
            table.T.reshape(1, -1, trained, trained), wanted, mode="bicubic", align_corners=True
        )
        rows = grid.flatten(2)[0].T.contiguous()
        embeddings.position_embedding = torch.nn.Embedding.from_pretrained(rows)
        embeddings.position_ids = torch.arange(len(rows))[None]


@contextmanager
def reading(checkpoint: Checkpoint) -> Iterator[None]:
    """Loading is quiet, and a failure is the checkpoint's."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the checkpoint in {checkpoint.folder}: {cause}. "
            "Download or save it again, or name another."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
