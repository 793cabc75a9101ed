"""From a sentence to the fixed number of token ids that a text tower takes."""

import string
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.snapshot import Tokenization

MAX_CHARACTERS = 100_000
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int64]  # (1, length)
    kept: int  # tokens of the text, without the end mark and padding
    dropped: int  # tokens that did not fit


class Tokenizer:
    def __init__(self, file: Path, recipe: Tokenization) -> None:
        self._recipe = recipe
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=file.read_bytes())

    def encode(self, text: str) -> Tokens:
        """Markup such as `</s>` is text like any other, never a control token."""
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"A text may have {MAX_CHARACTERS:,} characters. Shorten this one.")
        recipe = self._recipe
        text = text.encode(errors="replace").decode().replace("\u2581", " ")
        if recipe.lowercase:
            text = text.lower()
        if recipe.strip_punctuation:
            text = text.translate(_WITHOUT_PUNCTUATION)
        pieces: list[int] = self._pieces.encode(" ".join(text.split()))
        kept = pieces[: recipe.length - 1]
        padding = [recipe.pad_id] * (recipe.length - 1 - len(kept))
        return Tokens(
            ids=np.array([[*kept, recipe.end_id, *padding]], np.int64),
            kept=len(kept),
            dropped=len(pieces) - len(kept),
        )

    def unknown_letters(self, text: str) -> str:
        """The letters that the vocabulary lacks. A model gets their bytes, or one unknown mark."""
        pieces = self._pieces
        letters = [letter for letter in dict.fromkeys(text.lower()) if letter.isalpha()]
        return "".join(
            letter
            for letter, ids in zip(letters, pieces.encode(letters), strict=True)
            if any(pieces.is_byte(id_) or pieces.is_unknown(id_) for id_ in ids)
        )

    @property
    def reads_chinese(self) -> bool:
        return not self.unknown_letters("的一是人在")
