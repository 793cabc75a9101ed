"""Numbers in a table, with a decimal point or a decimal comma, and never a guess between them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError

_TYPOGRAPHY = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"}
)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def is_number(cell: str) -> bool:
    cell = cell.translate(_TYPOGRAPHY)
    return any(map(str.isdigit, cell)) and any(p.fullmatch(cell) for p in _NUMBER.values())


def read_numbers(
    cells: Sequence[str], lines: Sequence[int], path: Path, what: str
) -> NDArray[np.float64]:
    """The cells share one decimal mark, which any of them may show."""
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
                f"{path}, line {lines[at]}: {cell[:40]!r} is not {what}. Write a finite number "
                f"such as 0{mark}5, or delete the row."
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
        "separator. Save the numbers with a decimal point and no separator."
    )
