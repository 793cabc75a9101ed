"""From a sentence to the fixed number of token ids that a text tower takes."""

import json
import math
import re
import string
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError

if TYPE_CHECKING:
    from cookbook.inputs.preprocessing import Tokenization

TOKENIZER = "tokenizer.model"  # its file in a bundle
MAX_CHARACTERS = 100_000
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_WORD = re.compile(r"'(?:s|t|re|ve|m|ll|d)|[a-zA-Z]+|[0-9]|[^ a-zA-Z0-9]+")
_STAND_INS = {"L": "a", "N": "0"}  # `re` has no classes for Unicode's letters and numbers
_WORD_END = "</w>"
_LONGEST_WORD = 1024  # bytes. Merging takes its square, and a longer word fills any tower anyway

# The vocabulary spells a byte as itself where that prints, and else as a character from 256 on.
_PRINTING = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = sorted(set(range(256)).difference(_PRINTING))
SPELLING = {b: chr(b) for b in _PRINTING} | {b: chr(256 + at) for at, b in enumerate(_OTHERS)}


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int64]  # (1, length)
    kept: int  # tokens of the text, without the marks and the padding
    dropped: int  # tokens that did not fit


class _SentencePieces:
    def __init__(self, file: bytes) -> None:
        import sentencepiece  # indexing never needs it

        self._model = sentencepiece.SentencePieceProcessor(model_proto=file)

    def encode(self, text: str) -> list[int]:
        return list(self._model.encode(text))

    def knows(self, letter: str) -> bool:
        model = self._model
        return not any(model.is_byte(i) or model.is_unknown(i) for i in self.encode(letter))


class Tokenizer:
    def __init__(self, vocabulary: bytes, tokenization: "Tokenization") -> None:
        self._tokenization = tokenization
        self._pieces = (
            ClipPieces(vocabulary, unknown_id=tokenization.end_id)
            if tokenization.kind == "clip-bpe"
            else _SentencePieces(vocabulary)
        )

    def encode(self, text: str) -> Tokens:
        """Return the padded ids. Markup such as `</s>` is plain text, never a control token."""
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"A text may have {MAX_CHARACTERS:,} characters.", "Shorten this one.")
        tokenization = self._tokenization
        text = text.encode(errors="replace").decode().replace("\u2581", " ")
        if tokenization.lowercase:
            text = text.lower()
        if tokenization.strip_punctuation:
            text = text.translate(_WITHOUT_PUNCTUATION)

        pieces = self._pieces.encode(" ".join(text.split()))
        start = [] if tokenization.start_id is None else [tokenization.start_id]
        room = tokenization.length - len(start) - 1
        kept = pieces[:room]
        padding = [tokenization.pad_id] * (room - len(kept))
        ids = np.array([[*start, *kept, tokenization.end_id, *padding]], np.int64)
        return Tokens(ids, len(kept), dropped=len(pieces) - len(kept))

    def unknown_letters(self, text: str) -> str:
        """Return the letters that the vocabulary lacks. They become bytes or `<unk>`."""
        letters = filter(str.isalpha, dict.fromkeys(text.lower()))
        return "".join(letter for letter in letters if not self._pieces.knows(letter))

    @property
    def reads_chinese(self) -> bool:
        return not self.unknown_letters("的一是人在")


def bpe_file(vocabulary: dict[str, int], merges: list[str]) -> bytes:
    """Return the vocabulary as a bundle holds it. A merge is two pieces joined by a space."""
    return json.dumps({"merges": merges, "vocab": vocabulary}, sort_keys=True).encode()


class ClipPieces:
    def __init__(self, file: bytes, unknown_id: int) -> None:
        stored = json.loads(file)
        self._ids: dict[str, int] = stored["vocab"]
        self._ranks = {merge: rank for rank, merge in enumerate(stored["merges"])}
        self._unknown_id = unknown_id

    def encode(self, text: str) -> list[int]:
        words = _words(unicodedata.normalize("NFC", text))
        return [self._ids.get(piece, self._unknown_id) for w in words for piece in self._merged(w)]

    def knows(self, letter: str) -> bool:
        """Return whether a letter is one piece, and not spelled out in bytes."""
        return len(self.encode(letter)) == 1

    def _merged(self, word: str) -> list[str]:
        pieces = [SPELLING[byte] for byte in word.encode()[:_LONGEST_WORD]]
        pieces[-1] += _WORD_END
        while ranks := [self._ranks.get(f"{a} {b}", math.inf) for a, b in pairwise(pieces)]:
            if (best := min(ranks)) == math.inf:
                break
            at = ranks.index(best)
            pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
        return pieces


def _words(text: str) -> Iterator[str]:
    kinds = (c if c.isascii() else _STAND_INS.get(unicodedata.category(c)[0], "!") for c in text)
    return (text[word.start() : word.end()] for word in _WORD.finditer("".join(kinds)))
