"""CSV as spreadsheets save it: any common delimiter, title rows, and headers in any case."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.core.text import decode_text, read_bytes

_LIMIT_MB = 64
DELIMITERS = ",;\t|"
HEADER_WITHIN = 30
_TYPOGRAPHY = str.maketrans("\u2212\u2013\xa0\u202f\u2019", "--  '")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: tuple[str, ...]


def read_table(path: Path, columns: tuple[str, ...]) -> list[Row]:
    """Read the named columns of every row that is not blank. Other columns are ignored."""
    header, rows = read_whole_table(path, columns)
    places = [header.index(column) for column in columns]
    return [Row(row.line, tuple(row.cells[place] for place in places)) for row in rows]


def read_lines(path: Path) -> list[str]:
    """Read Unicode or else, with a warning, Windows-1252, which Excel's plain CSV is."""
    raw = read_bytes(path, _LIMIT_MB)
    try:
        text = decode_text(raw, str(path), _LIMIT_MB)
    except InputError:
        if re.search(rb"[\x80-\xff]{4}", raw):  # Western accents stand alone
            raise
        text = decode_text(raw, str(path), _LIMIT_MB, "cp1252")
        warn(
            f"{path} is not UTF-8, so it was read as Windows-1252. If that is wrong, save it anew."
        )
    return list(io.StringIO(text))


def read_whole_table(path: Path, required: tuple[str, ...]) -> tuple[list[str], list[Row]]:
    """Read every heading, in lower case, and every row that is not blank."""
    lines = read_lines(path)
    start, delimiter, header = _find_header(path, lines, required)
    width = len(_without_trailing_blanks(header))
    rows = []
    for line, cells in records(path, lines, start, delimiter):
        if len(cells) > width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {width} headings.",
                f"Put quotes around text that holds a {delimiter!r}.",
            )
        cells += [""] * (width - len(cells))
        if any(cells) and _headings(cells) != header[:width]:
            rows.append(Row(line, tuple(cells)))
    return header[:width], rows


def _find_header(
    path: Path, lines: list[str], columns: tuple[str, ...]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, HEADER_WITHIN), start=1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True), [])
            header = _headings(cells)
            if not set(columns) <= set(header):
                continue
            for column in columns:
                if header.count(column) > 1:
                    raise InputError(f"{path} has two columns named '{column}'.", "Rename one.")
            return number, delimiter, header
    raise InputError(f"{path} has no header row.", f"Start it with the line: {','.join(columns)}")


def records(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    body = (line.rstrip(" \n") + "\n" for line in lines[start:])
    # Strict, because a quote left open would otherwise swallow the rows below it.
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, _without_trailing_blanks([cell.strip() for cell in cells])
            line = start + reader.line_num + 1
    except csv.Error as error:
        fix = "Close the quote, and double any quote inside it."
        raise InputError(f"{path}, line {line}: {error}.", fix) from error


def _headings(cells: list[str]) -> list[str]:
    return [cell.strip().strip("\ufeff").casefold() for cell in cells]


def _without_trailing_blanks(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells = cells[:-1]
    return cells


def is_number(cell: str) -> bool:
    cell = cell.translate(_TYPOGRAPHY)
    return any(map(str.isdigit, cell)) and any(p.fullmatch(cell) for p in _NUMBER.values())


def read_numbers(
    cells: Sequence[str], lines: Sequence[int], path: Path, what: str
) -> NDArray[np.float64]:
    """Parse cells that share one decimal mark, which any of them may show."""
    cells = [cell if cell.isascii() else cell.translate(_TYPOGRAPHY) for cell in cells]
    mark = _decimal_mark(cells, lines, path)
    plain = str.maketrans({**dict.fromkeys(".,' "), mark: "."})
    values = np.empty(len(cells))
    for at, cell in enumerate(cells):
        try:
            value = float(cell.translate(plain)) if _NUMBER[mark].fullmatch(cell) else math.nan
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"{path}, line {lines[at]}: {cell[:40]!r} is not {what}.",
                f"Write a finite number such as 0{mark}5, or delete the row.",
            )
        values[at] = value
    return values


def _decimal_mark(cells: Sequence[str], lines: Sequence[int], path: Path) -> str:
    comma = next((at for at, cell in enumerate(cells) if "," in cell), None)
    if comma is None:
        return "."
    for cell in cells:
        marks = [character for character in cell if character in ".,"]
        if marks and marks.count(marks[-1]) > 1:  # only thousands repeat
            return "." if marks[-1] == "," else ","
        if marks and not _MAYBE_THOUSANDS.fullmatch(cell):
            return marks[-1]
    raise InputError(
        f"{path}, line {lines[comma]}: {cells[comma]!r} may have a decimal comma or a thousands "
        "separator.",
        "Save the numbers with a decimal point and no separator.",
    )
