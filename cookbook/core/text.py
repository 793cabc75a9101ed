"""Text from files as people save them, and text that is safe to print."""

import codecs
import re
import unicodedata
from pathlib import Path

from cookbook.core.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def read_text(path: Path, limit_mb: int) -> str:
    """Read UTF-8, UTF-16 or Western Windows text, with any line endings."""
    try:
        with path.open("rb") as stream:
            raw = stream.read(limit_mb * 2**20 + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return decode_text(raw, str(path), limit_mb)


def decode_text(raw: bytes, origin: str, limit_mb: int) -> str:
    if len(raw) > limit_mb * 2**20:
        raise InputError(f"{origin} is over the limit of {limit_mb} MB. Is it the right file?")
    try:
        text = _decode(raw)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{origin} is not text in a known encoding. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decode(raw: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if raw.startswith(mark):
            return raw.decode(encoding)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        # Western accents stand alone. Runs of high bytes are another script's code page.
        if re.search(rb"[\x80-\xff]{4}", raw):
            raise
        return raw.decode("cp1252")


def printable(text: object) -> str:
    """Spell out whatever a terminal would obey or fail on: controls and undecodable bytes."""
    return "".join(
        ascii(character)[1:-1] if _is_unsafe(character) else character for character in str(text)
    )


def _is_unsafe(character: str) -> bool:
    return (
        unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in _BIDI_CONTROLS
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
