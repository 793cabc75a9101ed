"""A text model of transformers, with its tokenizer and, for sentence embeddings, its pooling."""

import hashlib
import json
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import EntryNotFoundError

from cookbook.bundle.bundle import TEXT_TOKENIZER
from cookbook.bundle.snapshot import Task
from cookbook.core.errors import InputError
from cookbook.inputs.preprocessing import TextInput
from cookbook.inputs.sentences import SentenceEncoder
from cookbook.toolchain.models.modules import ByName, LoadedModel

DEFAULT_LENGTH = 64
NAMES = ("input_ids", "attention_mask")
SENTENCES = (
    "A red house, with two windows, stands under the evening sun.",
    "No.",
    "The 3 trains to Zürich were late again, and nobody at the station could say why!",
    "What a lovely surprise that was",
)
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


class SentenceEmbedding(torch.nn.Module):
    """Pools the tokens as the checkpoint says, so that the graph's output is the embedding."""

    def __init__(self, tower: torch.nn.Module, pooling: str, *, normalize: bool) -> None:
        super().__init__()
        self.tower, self.pooling, self.normalize = tower, pooling, normalize

    def extra_repr(self) -> str:
        return f"{self.pooling}, normalize={self.normalize}"

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        tokens = self.tower(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask.float().unsqueeze(1)
        pooled = tokens[:, 0]
        if self.pooling == "mean":
            pooled = (mask @ tokens)[:, 0] / mask.sum(2)
        if self.normalize:
            pooled = pooled / (pooled * pooled).sum(1, keepdim=True).sqrt()
        return {"embedding": pooled}


def text_source(
    model: Any, reference: str, labels: list[str], length: int | None, *, with_task: bool
) -> LoadedModel:
    """Wrap a text model. Without `with_task` it has its bare outputs, and no tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(reference)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    most = min(getattr(model.config, "max_position_embeddings", 4096), tokenizer.model_max_length)
    if length and not 2 <= length <= most:
        raise InputError(f"{reference} reads from 2 to {most} tokens.", "Change --length.")
    length = length or min(DEFAULT_LENGTH, most)
    padded = {"padding": "max_length", "max_length": length, "truncation": True}
    rows = [tokenizer(text, return_tensors="pt", **padded) for text in SENTENCES]
    examples = tuple(rows[0][name] for name in NAMES)
    if not with_task:
        return LoadedModel(ByName(model, NAMES), examples, None, tuple(labels), NAMES)

    if not hasattr(tokenizer, "backend_tokenizer"):
        fix = "Export a file.py:function, and pass Bundle.run your own token ids."
        raise InputError(f"The tokenizer of {reference} has no tokenizer.json.", fix)
    definition = tokenizer.backend_tokenizer.to_str().encode()
    settings = TextInput(
        digest=hashlib.sha256(definition).hexdigest(),
        length=length,
        pad_id=tokenizer.pad_token_id,
        padding=tokenizer.padding_side,
    )
    encoder = SentenceEncoder(definition, settings, warns=False)
    probes = [encoder.encode(text) for text in SENTENCES]
    for ours, theirs in zip(probes, rows, strict=True):
        if any(ours[name].tolist() != theirs[name].tolist() for name in NAMES):
            fix = "Export a file.py:function, and pass Bundle.run your own token ids."
            raise InputError(f"The tokenizer of {reference} does more than its file says.", fix)
    module: torch.nn.Module | None = _pooled(model, reference)
    is_classifier = type(model).__name__.endswith("ForSequenceClassification")
    kind = "embedding" if module else "classification" if is_classifier else "other"
    return LoadedModel(
        module or ByName(model, NAMES),
        examples,
        labels=tuple(labels) if is_classifier else (),
        input_names=NAMES,
        task=Task.model_validate({"kind": kind}),
        text=settings,
        files={TEXT_TOKENIZER: definition},
        probes=tuple(probes),
    )


def _pooled(model: Any, reference: str) -> SentenceEmbedding | None:
    """Follow the list of steps that sentence-transformers saves, if there is one."""
    if not (steps := _read_json(reference, "modules.json")):
        return None
    kinds = [step["type"].rpartition(".")[2] for step in steps]
    if kinds == ["Transformer"]:
        return None
    modes: list[str] = []
    if kinds[:2] == ["Transformer", "Pooling"]:
        config = _read_json(reference, f"{steps[1]['path']}/config.json") or {}
        chosen = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
        modes = [_POOLINGS.get(key, key) for key in chosen] or [str(config.get("pooling_mode"))]
    if modes not in (["mean"], ["cls"]) or kinds[2:] not in ([], ["Normalize"]):
        raise InputError(
            f"{reference} pools by {', '.join([*modes, *kinds[2:]] or kinds)}, and only the "
            "mean or the first token is known.",
            "Write its pooling in a file.py:function.",
        )
    return SentenceEmbedding(model, modes[0], normalize=len(kinds) > 2)


def _read_json(reference: str, name: str) -> Any:
    if Path(reference).is_dir():
        file = Path(reference, name)
        return json.loads(file.read_bytes()) if file.is_file() else None
    try:
        return json.loads(Path(huggingface_hub.hf_hub_download(reference, name)).read_bytes())
    except EntryNotFoundError:
        return None
