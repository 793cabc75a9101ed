"""MOTChallenge text: `frame,id,left,top,width,height,score,...`, one box a line."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.files import atomic_file
from cookbook.core.progress import warn
from cookbook.core.text import counted
from cookbook.inputs.table import (
    DELIMITERS,
    HEADER_WITHIN,
    Row,
    is_number,
    read_lines,
    read_numbers,
    records,
)

MAX_IN_FRAME = 1000
_FORM = "frame,id,left,top,width,height,score"
_LEAST_CELLS, _MOST_CELLS = 6, 10
_LARGEST = 1e9
_HEADINGS = (
    r"frame(id|no|number|index|idx)?",
    r"(track|object|target)?id",
    r"(bb|bbox|box)?(left|x|x1|xmin)",
    r"(bb|bbox|box)?(top|y|y1|ymin)",
    r"(bb|bbox|box)?(width|w)",
    r"(bb|bbox|box)?(height|h)",
    r"score|conf|confidence",
)


@dataclass(frozen=True)
class Boxes:
    frames: NDArray[np.int64]
    ids: NDArray[np.int64]  # -1 for detections
    boxes: NDArray[np.float64]  # (n, 4): left, top, width, height
    scores: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Any) -> Self:
        """Make boxes from rows of seven numbers, sorted so that their order changes no result."""
        table = np.asarray(rows, np.float64).reshape(-1, 7)
        table = table[np.lexsort(table.T[::-1])]
        return cls(*table[:, :2].astype(np.int64).T, table[:, 2:6], table[:, 6])  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.frames)

    def rows(self) -> NDArray[np.float64]:
        return np.column_stack([self.frames, self.ids, self.boxes, self.scores])

    def in_frame(self, frame: int) -> slice:
        return slice(*np.searchsorted(self.frames, [frame, frame + 1]))


def read_boxes(path: Path) -> Boxes:
    """Read MOTChallenge text. An empty file is a video in which nothing was found."""
    header, rows = _split(path, text := read_lines(path))
    if not rows:
        return Boxes.of([])
    places = _places(path, header) if header else range(min(7, len(rows[0].cells)))
    _check_widths(path, rows, len(header), 1 + max(place or 0 for place in places), text)
    known = [(at, place) for at, place in enumerate(places) if place is not None]
    cells = [row.cells[place] for row in rows for _, place in known]
    lines = [row.line for row in rows for _ in known]
    table = np.tile([0.0, -1, 0, 0, 0, 0, 1], (len(rows), 1))
    values = read_numbers(cells, lines, path, "a number").reshape(len(rows), -1)
    table[:, [at for at, _ in known]] = values
    _check_values(path, table, rows)
    if empty := int((table[:, 4:6] == 0).any(axis=1).sum()):
        warn(f"leaving out {counted(empty, 'row')} of {path} whose box has no area.")
    return Boxes.of(table[(table[:, 4:6] > 0).all(axis=1)])


def write_boxes(path: Path, boxes: Boxes) -> None:
    with atomic_file(path) as stream:
        np.savetxt(stream, boxes.rows(), "%d,%d,%.6g,%.6g,%.6g,%.6g,%.6g,-1,-1,-1")


def _split(path: Path, lines: list[str]) -> tuple[tuple[str, ...], list[Row]]:
    """Return the header, if any, and the rows. Titles and comments may come before them."""
    lines = ["" if line.lstrip().startswith("#") else line.lstrip("\ufeff") for line in lines]
    filled = [at for at, line in enumerate(lines) if line.strip(f'{DELIMITERS} \n"')]
    for at in filled[:HEADER_WITHIN]:
        for delimiter, cells in _readings(lines[at]):
            is_header = any(re.fullmatch(_HEADINGS[0], _plain(cell)) for cell in cells)
            if is_header or sum(map(is_number, cells)) >= 3:
                found = records(path, [line.lstrip(" ") for line in lines], at, delimiter)
                rows = [Row(line, tuple(row)) for line, row in found if row]
                header = rows[0].cells if is_header else ()
                return header, [row for row in rows if row.cells != header]
        if re.match(r"\s*\d+[,;\t|]-?\d", lines[at]):  # no title, but a row that is cut short
            raise InputError(f"{path}, line {at + 1}: too few values.", f"Write it as {_FORM}.")
    if filled:
        raise InputError(f"{path} is not MOTChallenge text.", f"Write one box a line: {_FORM}")
    return (), []


def _readings(line: str) -> Iterator[tuple[str, list[str]]]:
    # The comma last but for the space, since in the others' files it may be a decimal mark.
    for delimiter in (*DELIMITERS[::-1], " "):
        cells = next(csv.reader([line[:4096].strip()], delimiter=delimiter, skipinitialspace=True))
        filled = [cell.strip() for cell in cells if cell.strip()]
        if len(filled) >= 4 and (delimiter != " " or is_number(filled[0]) or len(filled) >= 6):
            yield delimiter, filled


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _places(path: Path, header: tuple[str, ...]) -> list[int | None]:
    """Find each column. Where there are both `left` and `x`, `x` is a position in the world."""
    places: list[int | None] = []
    for name, pattern in zip(_FORM.split(","), _HEADINGS, strict=True):
        found = [at for at, cell in enumerate(header) if re.fullmatch(pattern, _plain(cell))]
        if not found and name not in ("id", "score"):
            raise InputError(f"{path} has no column '{name}'.", f"Give it the columns {_FORM}.")
        places.append(min(found, key=lambda at: len(_plain(header[at])) == 1, default=None))
    return places


def _check_widths(path: Path, rows: list[Row], headings: int, needed: int, text: list[str]) -> None:
    """Cells after the `needed` may be empty, and those at a row's end were dropped."""

    def with_empty(row: Row) -> int:
        line = text[row.line - 1].rstrip(" \n")
        return len(row.cells) + len(line) - len(line.rstrip(DELIMITERS))

    width = headings or len(rows[0].cells)
    for row in rows:
        count = len(row.cells)
        is_even = count == width or (
            count >= needed and with_empty(row) == (headings or with_empty(rows[0]))
        )
        if not is_even or not (headings or _LEAST_CELLS <= count <= _MOST_CELLS):
            due = width if count != width else f"{_LEAST_CELLS} to {_MOST_CELLS}"
            raise InputError(
                f"{path}, line {row.line}: {counted(count, 'value')} where {due} are due.",
                f"Write each line as {_FORM}, with decimal points.",
            )


def _check_values(path: Path, table: NDArray[np.float64], rows: list[Row]) -> None:
    faults = {
        "the frame must be a whole number, 0 or more": (table[:, 0] % 1 != 0) | (table[:, 0] < 0),
        "the id must be a whole number, or -1": table[:, 1] % 1 != 0,
        "the width and height must not be negative": (table[:, 4:6] < 0).any(axis=1),
        f"a value is over the limit of {_LARGEST:,.0f}": (np.abs(table) > _LARGEST).any(axis=1),
    }
    for fault, found in faults.items():
        if found.any():
            line = rows[found.argmax()].line
            raise InputError(f"{path}, line {line}: {fault}.", f"The columns are {_FORM}.")
    frames, counts = np.unique(table[:, 0], return_counts=True)
    if counts.max() > MAX_IN_FRAME:
        raise InputError(
            f"{path} has {counts.max():,} boxes in frame {frames[counts.argmax()]:.0f}, and the "
            f"limit is {MAX_IN_FRAME:,}.",
            "Suppress the overlapping and the weakest first.",
        )
    corners, sizes = table[:, 2:4], table[:, 4:6]
    if len(table) >= 20 and (sizes > corners).all() and (corners > sizes / 2).any(axis=0).all():
        warn(
            f"every box in {path} is wider than its left and taller than its top. If "
            "those columns are the right and bottom edges, turn them into width and height."
        )
