"""Sentences as a text model's inputs, by the `tokenizer.json` that transformers saves."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError, needs_extra
from cookbook.core.progress import warn
from cookbook.core.text import read_text
from cookbook.inputs.preprocessing import TextInput
from cookbook.inputs.table import read_table

_LIMIT_MB = 64
_LONGEST = 100_000  # characters


class SentenceEncoder:
    def __init__(self, definition: bytes, settings: TextInput, *, warns: bool = True) -> None:
        with needs_extra("text", "Reading a sentence"):
            from tokenizers import Tokenizer

        self._tokenizer, self._length = Tokenizer.from_buffer(definition), settings.length
        self._tokenizer.enable_truncation(settings.length)
        self._tokenizer.enable_padding(
            direction=settings.padding, pad_id=settings.pad_id, length=settings.length
        )
        self._has_warned = not warns

    def encode(self, sentence: str) -> dict[str, NDArray[np.int64]]:
        if not sentence.strip() or len(sentence) > _LONGEST:
            raise InputError(f"A sentence must have from 1 to {_LONGEST:,} characters.")
        # A lone surrogate, as a byte of another encoding in an argument gives, is no text.
        encoded = self._tokenizer.encode(sentence.encode(errors="replace").decode())
        if encoded.overflowing and not self._has_warned:
            self._has_warned = True
            warn(f"A sentence is cut to {self._length} tokens. Export with a larger --length.")
        rows = {"input_ids": encoded.ids, "attention_mask": encoded.attention_mask}
        return {name: np.array([row], np.int64) for name, row in rows.items()}


def read_sentences(path: Path) -> list[tuple[str, str | None]]:
    """Read a sentence a line, or from a .csv or .tsv the columns `text` and `label`."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        lines = (line.strip() for line in read_text(path, _LIMIT_MB).splitlines())
        return [(line, None) for line in lines if line]
    rows = read_table(path, ("text", "label"))
    for row in rows:
        if not all(row.cells):
            cause = f"{path}, line {row.line}: a row needs a text and a label."
            raise InputError(cause, "Fill it in or delete the row.")
    return [(row.cells[0], row.cells[1]) for row in rows]
