"""Finding a checkpoint's files, on disk or on the Hugging Face Hub."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HFValidationError

from cookbook.core.errors import InputError, first_sentence
from cookbook.core.locations import similar_path
from cookbook.core.progress import announce

_WEIGHTS = "model.safetensors"
_SIGLIP_TOKENIZER = "spiece.model"
_GEMMA_TOKENIZER = "tokenizer.model"  # SigLIP 2's
_FILES = ["config.json", "preprocessor_config.json", "tokenizer_config.json", _WEIGHTS]
# transformers reads SigLIP 2's vocabulary from the JSON, and the device from the other file.
_TOKENIZERS = ([_SIGLIP_TOKENIZER], [_GEMMA_TOKENIZER, "tokenizer.json"])


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str | None
    folder: Path

    @property
    def has_gemma_tokenizer(self) -> bool:
        return not (self.folder / _SIGLIP_TOKENIZER).is_file()

    @property
    def tokenizer_file(self) -> Path:
        return self.folder / (_GEMMA_TOKENIZER if self.has_gemma_tokenizer else _SIGLIP_TOKENIZER)

    @property
    def weights_file(self) -> Path:
        return self.folder / _WEIGHTS


def fetch_checkpoint(source: str, revision: str | None = None) -> Checkpoint:
    """A local folder, or a hub id. Only files that are not cached yet are downloaded."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        revision = None
    elif source.startswith((".", "/", "~")):
        raise InputError(f"There is no model folder {folder}.{similar_path(folder)}")
    else:
        folder = _cached(source, revision) or _download(source, revision)
        revision = folder.name
    if missing := _missing(folder):
        raise InputError(
            f"The checkpoint {source} has no {missing[0]}. Use a SigLIP checkpoint as "
            f"save_pretrained writes it, with {', '.join(_FILES)}, and either "
            f"{' or '.join(' and '.join(names) for names in _TOKENIZERS)}."
        )
    return Checkpoint(source, revision, folder)


def _missing(folder: Path) -> list[str]:
    tokenizer = _TOKENIZERS[(folder / _GEMMA_TOKENIZER).is_file()]
    return [name for name in (*_FILES, *tokenizer) if not (folder / name).is_file()]


def _cached(source: str, revision: str | None) -> Path | None:
    try:
        config = huggingface_hub.try_to_load_from_cache(source, _FILES[0], revision=revision)
    except HFValidationError:
        return None
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and not _missing(folder) else None


def _download(source: str, revision: str | None) -> Path:
    announce(f"Downloading {source}")
    wanted = [*_FILES, *chain(*_TOKENIZERS)]
    try:
        return Path(
            huggingface_hub.snapshot_download(source, revision=revision, allow_patterns=wanted)
        )
    except Exception as error:  # the hub, its HTTP client and the disk each have their own kinds
        cause = first_sentence(error)
        raise InputError(
            f"Cannot download the model {source} ({cause}). Check its name, the network and "
            "free disk space. Offline, set the snapshot's model.source to a folder that holds "
            "it, or use a bundle built elsewhere."
        ) from error
