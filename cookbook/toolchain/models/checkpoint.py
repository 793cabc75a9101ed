"""A two-tower checkpoint: finding its files, loading it, and describing it as a snapshot."""

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError, safe_open

from cookbook.backends.config import PLAIN_ONNX
from cookbook.bundle.snapshot import FORMAT, Model, SearchSnapshot
from cookbook.core.errors import InputError, first_line, first_sentence, not_found
from cookbook.core.files import file_digest
from cookbook.core.progress import announce
from cookbook.core.text import read_text
from cookbook.inputs.preprocessing import Tokenization, make_preprocessing
from cookbook.toolchain.models.family import FAMILIES, Family, FileSets, family_named
from cookbook.toolchain.models.modules import picture_of

_CONFIG = "config.json"
_LIMIT_MB = 64

_WEIGHTS: FileSets = (("model.safetensors",), ("pytorch_model.bin",))
_PROCESSOR: FileSets = (("preprocessor_config.json",), ("processor_config.json",))
_SHARED_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("hidden_act", "layer_norm_eps"),
)
_IMAGE_KEYS = (*_SHARED_KEYS, "image_size", "patch_size")
_TEXT_KEYS = (*_SHARED_KEYS, "vocab_size", "max_position_embeddings")


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str | None
    folder: Path
    family: Family

    @cached_property
    def weights_digest(self) -> str:
        return file_digest(self.weights_file)

    @property
    def weights_file(self) -> Path:
        return self._first(_WEIGHTS)

    @property
    def tokenizer_file(self) -> Path:
        return self._first(self.family.tokenizer_files)

    @cached_property
    def vocabulary(self) -> bytes:
        with _understood(self.tokenizer_file):
            return self.family.vocabulary(self.tokenizer_file)

    @property
    def vocabulary_digest(self) -> str:
        return hashlib.sha256(self.vocabulary).hexdigest()

    def _first(self, file_sets: FileSets) -> Path:
        names = _present(self.folder, file_sets)
        assert names
        return self.folder / names[0]


def fetch_checkpoint(source: str, revision: str | None = None) -> Checkpoint:
    """Open a local folder or a hub id. Only files that are not cached yet are downloaded."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        revision = None
    elif source.startswith((".", "/", "~")):
        raise not_found("model folder", folder)
    else:
        folder = _cached(source, revision) or _download(source, revision)
        revision = folder.name
    if missing := _missing(folder):
        fix = "Save the model and its processor into one folder, each with save_pretrained."
        if (folder / "tokenizer.json").is_file() and any("spiece.model" in f for f in missing):
            fix = (
                "save_pretrained does not write the file that a device reads. Copy "
                "tokenizer.model, or for the first SigLIP spiece.model, from the original."
            )
        names = " or ".join(" with ".join(files) for files in missing)
        raise InputError(f"The checkpoint {source} has no {names}.", fix)
    return Checkpoint(source, revision, folder, _family(folder))


def _family(folder: Path) -> Family:
    with _understood(folder / _CONFIG):
        family = str(json.loads(read_text(folder / _CONFIG, _LIMIT_MB))["model_type"])
    if family not in FAMILIES:
        raise InputError(
            f"{folder} holds a '{family}' model. Photo search takes SigLIP or CLIP, as "
            "transformers saves them.",
            "For any other network, see 'cookbook export'.",
        )
    return family_named(family)


def _present(folder: Path, file_sets: FileSets) -> tuple[str, ...] | None:
    whole = (files for files in file_sets if all((folder / name).is_file() for name in files))
    return next(whole, None)


def _missing(folder: Path) -> FileSets | None:
    if not (folder / _CONFIG).is_file():
        return ((_CONFIG,),)
    parts = (_WEIGHTS, _PROCESSOR, _family(folder).tokenizer_files)
    return next((file_sets for file_sets in parts if not _present(folder, file_sets)), None)


def _cached(source: str, revision: str | None) -> Path | None:
    try:
        config = huggingface_hub.try_to_load_from_cache(source, _CONFIG, revision=revision)
    except HFValidationError:
        return None
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and not _missing(folder) else None


def _download(source: str, revision: str | None) -> Path:
    def fetch(*names: str) -> Path:
        download = partial(huggingface_hub.snapshot_download, source, revision=revision)
        return Path(download(allow_patterns=list(names)))

    announce(f"Downloading {source}")
    try:
        tokenizer = chain(["tokenizer_config.json"], *_family(fetch(_CONFIG)).tokenizer_files)
        folder = fetch(*tokenizer, *chain(*_PROCESSOR), *_WEIGHTS[0])
        return folder if _present(folder, _WEIGHTS) else fetch(*_WEIGHTS[1])
    except InputError:
        raise
    except Exception as error:  # the hub, its HTTP client and the disk each have their own kinds
        raise InputError(
            f"Cannot download the model {source} ({first_sentence(error)}).",
            "Check its name, the network and free disk space. Offline, set the snapshot's "
            "model.source to a folder that holds it, or use a bundle built elsewhere.",
        ) from error


@contextmanager
def _understood(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not as transformers writes it.", "Save it again.") from error


def describe_checkpoint(checkpoint: Checkpoint) -> SearchSnapshot:
    """Return a float32 snapshot in which every setting is the checkpoint's own."""
    model, processor = describe_model(checkpoint), load_processor(checkpoint)
    return SearchSnapshot(
        format=FORMAT,
        name=checkpoint.source.rstrip("/").rpartition("/")[2],
        model=model,
        preprocessing=make_preprocessing(**picture_of(processor.image_processor)),
        tokenizer=_describe_tokenizer(checkpoint, processor.tokenizer),
        image_tower=PLAIN_ONNX,
        text_tower=PLAIN_ONNX,
        thresholds=checkpoint.family.thresholds(model.logit_scale),
    )


def describe_model(checkpoint: Checkpoint) -> Model:
    config, weights = _config(checkpoint), checkpoint.weights_file
    with reading(checkpoint):
        scale = math.exp(_scalar(weights, "logit_scale"))
        dimension, bias = checkpoint.family.head(config, partial(_scalar, weights))
    return Model(
        source=checkpoint.source,
        revision=checkpoint.revision,
        weights_digest=checkpoint.weights_digest,
        architecture={
            "family": config.model_type,
            **{f"image.{key}": getattr(config.vision_config, key) for key in _IMAGE_KEYS},
            **{f"text.{key}": getattr(config.text_config, key) for key in _TEXT_KEYS},
        },
        dimension=dimension,
        logit_scale=round(scale, 5),
        logit_bias=round(bias, 5),
    )


def _config(checkpoint: Checkpoint) -> Any:
    with reading(checkpoint):
        return transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)


def _scalar(weights: Path, name: str) -> float:
    if weights.suffix == ".bin":
        stored = torch.load(weights, map_location="cpu", weights_only=True)
        if name not in stored:
            raise ValueError(f"it lacks the weights {name}")
        return float(stored[name])
    with safe_open(weights, "pt") as file:
        return float(file.get_tensor(name))


def _describe_tokenizer(checkpoint: Checkpoint, tokenizer: Any) -> Tokenization:
    config = _config(checkpoint).text_config
    return Tokenization(
        **checkpoint.family.tokenization(config, tokenizer),
        digest=checkpoint.vocabulary_digest,
        lowercase=tokenizer.tokenize("A") == tokenizer.tokenize("a"),
        strip_punctuation=tokenizer.tokenize("a!") == tokenizer.tokenize("a"),
        length=min(tokenizer.model_max_length, config.max_position_embeddings),
        padding=tokenizer.padding_side,
        pad_id=tokenizer.pad_token_id,
        end_id=tokenizer.eos_token_id,
    )


def load_model(checkpoint: Checkpoint, **options: Any) -> Any:
    with reading(checkpoint):
        return load_whole(transformers.AutoModel, str(checkpoint.folder), **options)


def load_whole(kind: Any, source: str, **options: Any) -> Any:
    """Load a transformers model in float32. It would fill missing weights at random."""
    model, report = kind.from_pretrained(
        source, dtype=torch.float32, output_loading_info=True, **options
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{source} lacks the weights {missing[0]}.", "Save it whole.")
    return model.eval()


def load_processor(checkpoint: Checkpoint) -> Any:
    names = checkpoint.family.processor_classes(checkpoint.tokenizer_file)
    processor, *parts = (getattr(transformers, name) for name in names)
    with reading(checkpoint):
        return processor(*(part.from_pretrained(checkpoint.folder) for part in parts))


def load_tower(
    checkpoint: Checkpoint, side: str, snapshot: SearchSnapshot | None = None
) -> torch.nn.Module:
    """Return one tower as it was trained, or with the snapshot's input size and merges."""
    # Eager attention exports as plain MatMul and Softmax, which every runtime has.
    model = load_model(checkpoint, attn_implementation="eager")
    if side == "image":
        return checkpoint.family.image_tower(model, snapshot).eval()
    return checkpoint.family.text_tower(model, load_processor(checkpoint).tokenizer).eval()


@contextmanager
def reading(checkpoint: Checkpoint) -> Iterator[None]:
    """Silence transformers, and report a failure as the checkpoint's."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        raise InputError(
            f"Cannot load the checkpoint in {checkpoint.folder}: {first_line(error)}.",
            "Download or save it again, or name another.",
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
