"""Text: reading it from files, printing it safely, and comparing names as people type them."""

import codecs
import re
import unicodedata
from functools import lru_cache
from pathlib import Path

from cookbook.core.errors import InputError, too_large

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff"
# A word of an alphabet, or one Chinese character: Chinese has no spaces to find words by.
UNIT = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")

_PLAIN = dict(zip("øłđðħı\u2018\u2019\u201c\u201d\u2013\u2014", "olddhi''\"\"--", strict=True))


def read_text(path: Path, limit_mb: int) -> str:
    """Read UTF-8, or the Unicode that a byte order mark names, with any line endings."""
    return decode_text(read_bytes(path, limit_mb), str(path), limit_mb)


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """Read to just past the limit."""
    try:
        with path.open("rb") as stream:
            return stream.read(limit_mb * 2**20 + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def decode_text(raw: bytes, origin: str, limit_mb: int, unmarked: str = "utf-8") -> str:
    if len(raw) > limit_mb * 2**20:
        raise too_large(origin, limit_mb)
    try:
        text = raw.decode(next((_MARKS[m] for m in _MARKS if raw.startswith(m)), unmarked))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{origin} is not text in a known encoding.", "Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def printable(text: object) -> str:
    """Spell out whatever a terminal would obey or fail on: controls and undecodable bytes."""
    return "".join(ascii(char)[1:-1] if _is_unsafe(char) else char for char in str(text))


def html_text(text: object) -> str:
    from html import escape  # it loads a table of entities, which few commands need

    return escape(printable(text))


def _is_unsafe(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
    return (
        is_control
        or character in "\ufffe\uffff"
        or unicodedata.bidirectional(character) in _BIDI_CONTROLS
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def fold(text: str) -> str:
    """Lower case without accents, and of the same length, so that positions carry over."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


def name_key(name: str) -> str:
    """Fold `Saint-Étienne` to `saint etienne`. Libraries store these, so it must not change."""
    return " ".join(UNIT.findall(fold(unicodedata.normalize("NFKC", name))))


def has_han(text: str) -> bool:
    return re.search(f"[{HAN}]", text) is not None


@lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFD", character.lower())
    if not all(map(unicodedata.combining, parts[1:])):  # Hangul comes apart into letters
        return character
    return _PLAIN.get(parts[0], parts[0])
