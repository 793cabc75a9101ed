"""A two-tower checkpoint's own account of its settings, as a snapshot."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from cookbook.core.errors import InputError
from cookbook.core.noted_digests import noted_digest
from cookbook.core.snapshot import Model, Snapshot, Thresholds, Tokenization
from cookbook.core.tower import PLAIN_ONNX
from cookbook.models.checkpoint import Checkpoint
from cookbook.models.source import picture_of, preprocessing
from cookbook.models.two_towers import load_processor, reading

_SHARED_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("hidden_act", "layer_norm_eps"),
)
_IMAGE_KEYS = (*_SHARED_KEYS, "image_size", "patch_size")
_TEXT_KEYS = (*_SHARED_KEYS, "vocab_size", "max_position_embeddings")
# CLIP has no bias, so nothing marks a match. These cosines are a first guess, not a measurement.
_CLIP_FAIR, _CLIP_STRONG = 0.22, 0.28
_OLD_END_ID = 2  # a mistake in the first CLIP configurations, which transformers works around


def describe_checkpoint(checkpoint: Checkpoint) -> Snapshot:
    """A float32 snapshot in which every setting is the checkpoint's own."""
    model, processor = describe_model(checkpoint), load_processor(checkpoint)
    thresholds = Thresholds()
    if checkpoint.family == "clip":
        fair, strong = (round(model.logit_scale * c, 2) for c in (_CLIP_FAIR, _CLIP_STRONG))
        thresholds = Thresholds(fair_match=fair, strong_match=strong)
    return Snapshot(
        format=2,
        name=checkpoint.source.rstrip("/").rpartition("/")[2],
        model=model,
        preprocessing=preprocessing(**picture_of(processor.image_processor)),
        tokenizer=_describe_tokenizer(checkpoint, processor.tokenizer),
        image_tower=PLAIN_ONNX,
        text_tower=PLAIN_ONNX,
        thresholds=thresholds,
    )


def describe_model(checkpoint: Checkpoint) -> Model:
    config, is_clip = _config(checkpoint), checkpoint.family == "clip"
    with reading(checkpoint):
        scale = _number(checkpoint.weights_file, "logit_scale").exp().item()
        bias = 0.0 if is_clip else _number(checkpoint.weights_file, "logit_bias").item()
    return Model(
        source=checkpoint.source,
        revision=checkpoint.revision,
        weights_digest=noted_digest(checkpoint.weights_file, shared=True),
        architecture={
            "family": config.model_type,
            **{f"image.{key}": getattr(config.vision_config, key) for key in _IMAGE_KEYS},
            **{f"text.{key}": getattr(config.text_config, key) for key in _TEXT_KEYS},
        },
        dimension=config.projection_dim if is_clip else config.vision_config.hidden_size,
        logit_scale=round(scale, 5),
        logit_bias=round(bias, 5),
    )


def _config(checkpoint: Checkpoint) -> Any:
    with reading(checkpoint):
        return transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)


def _number(weights: Path, name: str) -> torch.Tensor:
    if weights.suffix == ".bin":
        stored = torch.load(weights, map_location="cpu", weights_only=True)
        if name not in stored:
            raise ValueError(f"it lacks the weights {name}")
        return torch.as_tensor(stored[name]).double()
    with safe_open(weights, "pt") as file:
        return torch.as_tensor(file.get_tensor(name)).double()


def _describe_tokenizer(checkpoint: Checkpoint, tokenizer: Any) -> Tokenization:
    config, is_clip = _config(checkpoint).text_config, checkpoint.family == "clip"
    pooled_at = len(tokenizer) - 1 if config.eos_token_id == _OLD_END_ID else config.eos_token_id
    if is_clip and pooled_at != tokenizer.eos_token_id:
        raise InputError(
            f"{checkpoint.source} reads its answer at token {pooled_at}, and its tokenizer ends a "
            f"sentence with {tokenizer.eos_token_id}. Correct text_config.eos_token_id in its "
            "config.json, or save the tokenizer that it was trained with."
        )
    return Tokenization(
        kind="clip-bpe" if is_clip else "sentencepiece",
        digest=checkpoint.vocabulary_digest,
        lowercase=tokenizer.tokenize("A") == tokenizer.tokenize("a"),
        strip_punctuation=tokenizer.tokenize("a!") == tokenizer.tokenize("a"),
        length=min(tokenizer.model_max_length, config.max_position_embeddings),
        padding=tokenizer.padding_side,
        pad_id=tokenizer.pad_token_id,
        start_id=tokenizer.bos_token_id if is_clip else None,
        end_id=tokenizer.eos_token_id,
    )
