"""From a sentence to the fixed number of token ids that a text tower takes."""

import string
from dataclasses import dataclass

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.snapshot import Tokenization
from cookbook.inputs.clip_bpe import ClipPieces

MAX_CHARACTERS = 100_000
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int64]  # (1, length)
    kept: int  # tokens of the text, without the marks and the padding
    dropped: int  # tokens that did not fit


class _SentencePieces:
    def __init__(self, file: bytes) -> None:
        self._model = sentencepiece.SentencePieceProcessor(model_proto=file)

    def encode(self, text: str) -> list[int]:
        return list(self._model.encode(text))

    def knows(self, letter: str) -> bool:
        return not any(
            self._model.is_byte(i) or self._model.is_unknown(i) for i in self.encode(letter)
        )


class Tokenizer:
    def __init__(self, vocabulary: bytes, recipe: Tokenization) -> None:
        self._recipe = recipe
        self._pieces = (
            ClipPieces(vocabulary, unknown_id=recipe.end_id)
            if recipe.kind == "clip-bpe"
            else _SentencePieces(vocabulary)
        )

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

        pieces = self._pieces.encode(" ".join(text.split()))
        start = [] if recipe.start_id is None else [recipe.start_id]
        room = recipe.length - len(start) - 1
        kept = pieces[:room]
        padding = [recipe.pad_id] * (room - len(kept))
        return Tokens(
            ids=np.array([[*start, *kept, recipe.end_id, *padding]], np.int64),
            kept=len(kept),
            dropped=len(pieces) - len(kept),
        )

    def unknown_letters(self, text: str) -> str:
        """The letters that the vocabulary lacks. A model gets their bytes, or one unknown mark."""
        letters = filter(str.isalpha, dict.fromkeys(text.lower()))
        return "".join(letter for letter in letters if not self._pieces.knows(letter))

    @property
    def reads_chinese(self) -> bool:
        return not self.unknown_letters("的一是人在")
