"""CLIP's byte-pair encoding.

`tokenizers` has it too, but would bring the Hub's client and an HTTP stack to every device.
"""

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

_WORD = re.compile(r"'(?:s|t|re|ve|m|ll|d)|[a-zA-Z]+|[0-9]|[^ a-zA-Z0-9]+")
_STAND_INS = {"L": "a", "N": "0"}  # `re` has no classes for Unicode's letters and numbers
_WORD_END = "</w>"
_LONGEST_WORD = 1024  # bytes. Merging takes its square, and a longer word fills any tower anyway

# The vocabulary spells a byte as itself where that prints, and else as a character from 256 on.
_PRINTING = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = sorted(set(range(256)).difference(_PRINTING))
SPELLING = {b: chr(b) for b in _PRINTING} | {b: chr(256 + at) for at, b in enumerate(_OTHERS)}


def bpe_file(vocabulary: dict[str, int], merges: list[str]) -> bytes:
    """As a bundle holds it. A merge is its two pieces with a space between."""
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
        """Whether it is one piece, and not spelled out in bytes."""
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
    plain = "".join(
        c if c.isascii() else _STAND_INS.get(unicodedata.category(c)[0], "!") for c in text
    )
    return (text[word.start() : word.end()] for word in _WORD.finditer(plain))
