"""CSV as spreadsheets save it: any common delimiter, title rows, and headers in any case."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cookbook.core.errors import InputError
from cookbook.core.text import read_text

_LIMIT_MB = 64
DELIMITERS = ",;\t|"
HEADER_WITHIN = 30


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: tuple[str, ...]


def read_table(path: Path, columns: tuple[str, ...]) -> list[Row]:
    """The named columns of every row that is not blank. Other columns are ignored."""
    header, rows = read_whole_table(path, columns)
    places = [header.index(column) for column in columns]
    return [Row(row.line, tuple(row.cells[place] for place in places)) for row in rows]


def read_lines(path: Path) -> list[str]:
    return list(io.StringIO(read_text(path, _LIMIT_MB)))


def read_whole_table(path: Path, required: tuple[str, ...]) -> tuple[list[str], list[Row]]:
    """Every heading, in lower case, and every row that is not blank."""
    lines = read_lines(path)
    start, delimiter, header = _find_header(path, lines, required)
    width = len(_without_trailing_blanks(header))
    rows = []
    for line, cells in records(path, lines, start, delimiter):
        if len(cells) > width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {width} headings. "
                f"Put quotes around text that holds a {delimiter!r}."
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
                    raise InputError(f"{path} has two columns named '{column}'. Rename one.")
            return number, delimiter, header
    raise InputError(f"{path} has no header row. Start it with the line: {','.join(columns)}")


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
        raise InputError(
            f"{path}, line {line}: {error}. Close the quote, and double any quote inside it."
        ) from error


def _headings(cells: list[str]) -> list[str]:
    return [cell.strip().strip("\ufeff").casefold() for cell in cells]


def _without_trailing_blanks(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells = cells[:-1]
    return cells
