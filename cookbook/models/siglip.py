"""SigLIP through transformers: its own account of its settings, and its two towers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from PIL import Image
from safetensors import SafetensorError, safe_open

from cookbook.core.digests import file_digest
from cookbook.core.errors import InputError
from cookbook.core.snapshot import Model, Preprocessing, Side, Snapshot, Tokenization
from cookbook.core.tower import PLAIN_ONNX
from cookbook.models.checkpoint import Checkpoint
from cookbook.models.merging import MergingTower

_SHARED_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("hidden_act", "layer_norm_eps"),
)
_IMAGE_KEYS = (*_SHARED_KEYS, "image_size", "patch_size")
_TEXT_KEYS = (*_SHARED_KEYS, "vocab_size", "max_position_embeddings")


class UnitTower(torch.nn.Module):
    """One tensor in, one unit vector out, so that a dot product on the device is a cosine."""

    def __init__(self, tower: torch.nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(self.tower(inputs).pooler_output, dim=-1)


def load_model(checkpoint: Checkpoint, **options: Any) -> Any:
    with _reading(checkpoint):
        model, report = transformers.SiglipModel.from_pretrained(
            checkpoint.folder, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random
        raise InputError(f"{checkpoint.source} lacks the weights {missing[0]}. Save it whole.")
    return model.eval()


def load_processor(checkpoint: Checkpoint) -> Any:
    # SigLIP 2's files name a tokenizer class that does not lower the case, as its training did.
    tokenizer = "Siglip2Tokenizer" if checkpoint.has_gemma_tokenizer else "SiglipTokenizer"
    with _reading(checkpoint):
        return transformers.SiglipProcessor(
            transformers.SiglipImageProcessorPil.from_pretrained(checkpoint.folder),
            getattr(transformers, tokenizer).from_pretrained(checkpoint.folder),
        )


def load_tower(
    checkpoint: Checkpoint, side: Side, snapshot: Snapshot | None = None
) -> torch.nn.Module:
    """As it was trained, or with the snapshot's input size and merges."""
    # Eager attention exports as plain MatMul and Softmax, which every runtime has.
    model = load_model(checkpoint, attn_implementation="eager")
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


def describe_checkpoint(checkpoint: Checkpoint) -> Snapshot:
    """A float32 snapshot in which every setting is the checkpoint's own."""
    model = describe_model(checkpoint)
    processor = load_processor(checkpoint)
    positions = int(model.architecture["text.max_position_embeddings"])
    return Snapshot(
        format=2,
        name=checkpoint.source.rstrip("/").rpartition("/")[2],
        model=model,
        preprocessing=_describe_preprocessing(processor.image_processor),
        tokenizer=_describe_tokenizer(checkpoint, processor.tokenizer, positions),
        image_tower=PLAIN_ONNX,
        text_tower=PLAIN_ONNX,
    )


def describe_model(checkpoint: Checkpoint) -> Model:
    with _reading(checkpoint):
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
        if config.model_type != "siglip":
            raise ValueError(f"it is a '{config.model_type}' model, and only SigLIP is supported")
        with safe_open(checkpoint.weights_file, "pt") as weights:
            scale, bias = (
                weights.get_tensor(f"logit_{name}").float() for name in ("scale", "bias")
            )
    return Model(
        source=checkpoint.source,
        revision=checkpoint.revision,
        weights_digest=file_digest(checkpoint.weights_file),
        architecture={
            "family": config.model_type,
            **{f"image.{key}": getattr(config.vision_config, key) for key in _IMAGE_KEYS},
            **{f"text.{key}": getattr(config.text_config, key) for key in _TEXT_KEYS},
        },
        dimension=config.vision_config.hidden_size,
        logit_scale=round(scale.double().exp().item(), 5),
        logit_bias=round(bias.item(), 5),
    )


def _describe_preprocessing(processor: Any) -> Preprocessing:
    normalises = processor.do_normalize
    return Preprocessing.model_validate(
        {
            "decode": "full",
            "orientation": "upright",
            "color": "srgb",
            "background": (255, 255, 255),
            "resize": "squash",
            "width": processor.size["width"],
            "height": processor.size["height"],
            "filter": Image.Resampling(processor.resample).name.lower(),
            "rescale": processor.rescale_factor if processor.do_rescale else 1,
            "mean": processor.image_mean if normalises else (0, 0, 0),
            "std": processor.image_std if normalises else (1, 1, 1),
        }
    )


def _describe_tokenizer(checkpoint: Checkpoint, tokenizer: Any, positions: int) -> Tokenization:
    return Tokenization(
        kind="sentencepiece",
        digest=file_digest(checkpoint.tokenizer_file),
        lowercase=tokenizer.tokenize("A") == tokenizer.tokenize("a"),
        strip_punctuation=tokenizer.tokenize("a!") == tokenizer.tokenize("a"),
        length=min(tokenizer.model_max_length, positions),
        padding=tokenizer.padding_side,
        pad_id=tokenizer.pad_token_id,
        end_id=tokenizer.eos_token_id,
    )


@contextmanager
def _reading(checkpoint: Checkpoint) -> Iterator[None]:
    """Loading is quiet, and a failure is the checkpoint's."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the checkpoint in {checkpoint.folder}: {cause}. "
            "Download or save it again, or name another."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
