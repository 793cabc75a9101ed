"""Finding a two-tower checkpoint's files, on disk or on the Hugging Face Hub."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import HFValidationError

from cookbook.core.errors import InputError, first_sentence
from cookbook.core.locations import similar_path
from cookbook.core.progress import announce
from cookbook.core.text import read_text
from cookbook.inputs.clip_bpe import bpe_file

_CONFIG = "config.json"
_LIMIT_MB = 64

# Each part of a checkpoint, as the sets of files that may hold it. The first that is there counts.
Ways = tuple[tuple[str, ...], ...]
_WEIGHTS: Ways = (("model.safetensors",), ("pytorch_model.bin",))
_PROCESSOR: Ways = (("preprocessor_config.json",), ("processor_config.json",))
_TOKENIZERS: dict[str, Ways] = {
    # transformers reads SigLIP 2's vocabulary from the JSON, and the device from the other file.
    "siglip": (("spiece.model",), ("tokenizer.model", "tokenizer.json")),
    "clip": (("tokenizer.json",), ("vocab.json", "merges.txt")),
}
FAMILIES = tuple(_TOKENIZERS)


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str | None
    folder: Path
    family: str

    @property
    def weights_file(self) -> Path:
        return self._first(_WEIGHTS)

    @property
    def tokenizer_file(self) -> Path:
        return self._first(_TOKENIZERS[self.family])

    @cached_property
    def vocabulary(self) -> bytes:
        """What a bundle holds of the tokenizer. CLIP's is the same from either set of files."""
        file = self.tokenizer_file
        if self.family != "clip":
            return file.read_bytes()
        with _understood(file):
            stored = json.loads(read_text(file, _LIMIT_MB))
            if file.name == "tokenizer.json":
                pairs = stored["model"]["merges"]
                merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in pairs]
                return bpe_file(dict(stored["model"]["vocab"]), merges)
            lines = read_text(file.with_name("merges.txt"), _LIMIT_MB).split("\n")
            return bpe_file(dict(stored), [m for m in lines if m and not m.startswith("#version")])

    @property
    def vocabulary_digest(self) -> str:
        return hashlib.sha256(self.vocabulary).hexdigest()

    def _first(self, ways: Ways) -> Path:
        names = _present(self.folder, ways)
        assert names
        return self.folder / names[0]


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
            f"The checkpoint {source} has no {' or '.join(' with '.join(way) for way in missing)}. "
            "Save the model and its processor into one folder, each with save_pretrained."
        )
    return Checkpoint(source, revision, folder, _family(folder))


def _family(folder: Path) -> str:
    with _understood(folder / _CONFIG):
        family = str(json.loads(read_text(folder / _CONFIG, _LIMIT_MB))["model_type"])
    if family not in FAMILIES:
        raise InputError(
            f"{folder} holds a '{family}' model. Photo search takes SigLIP or CLIP, as "
            "transformers saves them. For any other network, see 'cookbook export'."
        )
    return family


def _present(folder: Path, ways: Ways) -> tuple[str, ...] | None:
    return next((way for way in ways if all((folder / name).is_file() for name in way)), None)


def _missing(folder: Path) -> Ways | None:
    if not (folder / _CONFIG).is_file():
        return ((_CONFIG,),)
    parts = (_WEIGHTS, _PROCESSOR, _TOKENIZERS[_family(folder)])
    return next((ways for ways in parts if not _present(folder, ways)), None)


def _cached(source: str, revision: str | None) -> Path | None:
    try:
        config = huggingface_hub.try_to_load_from_cache(source, _CONFIG, revision=revision)
    except HFValidationError:
        return None
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and not _missing(folder) else None


def _download(source: str, revision: str | None) -> Path:
    def fetch(*names: str) -> Path:
        wanted = list(names)
        return Path(
            huggingface_hub.snapshot_download(source, revision=revision, allow_patterns=wanted)
        )

    announce(f"Downloading {source}")
    try:
        tokenizer = chain(["tokenizer_config.json"], *_TOKENIZERS[_family(fetch(_CONFIG))])
        folder = fetch(*tokenizer, *chain(*_PROCESSOR), *_WEIGHTS[0])
        return folder if _present(folder, _WEIGHTS) else fetch(*_WEIGHTS[1])
    except InputError:
        raise
    except Exception as error:  # the hub, its HTTP client and the disk each have their own kinds
        cause = first_sentence(error)
        raise InputError(
            f"Cannot download the model {source} ({cause}). Check its name, the network and "
            "free disk space. Offline, set the snapshot's model.source to a folder that holds "
            "it, or use a bundle built elsewhere."
        ) from error


@contextmanager
def _understood(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not as transformers writes it. Save it again.") from error
