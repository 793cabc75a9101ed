"""Scores of pairs, from a CSV: with labels to calibrate on, or as a device logged them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.inputs.table import Row, read_numbers, read_whole_table

_LABELS = {
    **dict.fromkeys(("1", "+1", "true", "yes", "same", "genuine"), True),
    **dict.fromkeys(("0", "-1", "false", "no", "different", "impostor", "imposter"), False),
}
_IDENTITY = re.compile(r"(identity|id|person|subject)[\W_]*[ab12]")


@dataclass(frozen=True)
class Pairs:
    scores: NDArray[np.float64]
    same: NDArray[np.bool_]
    identities: NDArray[np.intp] | None = None  # (n, 2), numbered from 0

    def where(self, kept: NDArray[np.bool_] | NDArray[np.intp]) -> "Pairs":
        identities = None if self.identities is None else self.identities[kept]
        return Pairs(self.scores[kept], self.same[kept], identities)


@dataclass(frozen=True)
class Log:
    scores: NDArray[np.float64]
    same: NDArray[np.bool_] | None
    feature_versions: set[str]


def read_pairs(path: Path) -> Pairs:
    """Read `score,label`. Two more columns, equal just where the label is 1, are identities."""
    header, rows = _read(path, ("score", "label"))
    scores, same = _scores(path, header, rows), _labels(path, header, rows)
    return Pairs(scores, same, _identities(path, header, rows, same))


def read_log(path: Path) -> Log:
    """Read `score`, and `label` and `feature_version` where the log has them."""
    header, rows = _read(path, ("score",))
    same = _labels(path, header, rows) if "label" in header else None
    columns = [at for at, name in enumerate(header) if re.fullmatch(r"feature[\W_]?version", name)]
    versions = {row.cells[at] for at in columns for row in rows}
    return Log(_scores(path, header, rows), same, versions)


def _read(path: Path, required: tuple[str, ...]) -> tuple[list[str], list[Row]]:
    header, rows = read_whole_table(path, required)
    if not rows:
        raise InputError(f"{path} has no rows.", f"Add one for each pair: {','.join(required)}")
    return header, rows


def _scores(path: Path, header: list[str], rows: list[Row]) -> NDArray[np.float64]:
    at = header.index("score")
    cells, lines = [row.cells[at] for row in rows], [row.line for row in rows]
    return read_numbers(cells, lines, path, "a score")


def _labels(path: Path, header: list[str], rows: list[Row]) -> NDArray[np.bool_]:
    at = header.index("label")
    first = {row.cells[at]: row.line for row in reversed(rows)}
    words = {cell: re.sub(r"[.,]0+$", "", cell.casefold()) for cell in first}
    unknown = [cell for cell, word in words.items() if word not in _LABELS]
    if {"0", "-1"} <= set(words.values()):  # -1 then means something else, such as "not known"
        unknown += [cell for cell, word in words.items() if word == "-1"]
    if unknown:
        cell = min(unknown, key=first.__getitem__)
        raise InputError(
            f"{path}, line {first[cell]}: {cell[:40]!r} is not a label.",
            "Write 1 for the same identity, and 0 for two.",
        )
    return np.array([_LABELS[words[row.cells[at]]] for row in rows])


def _identities(
    path: Path, header: list[str], rows: list[Row], same: NDArray[np.bool_]
) -> NDArray[np.intp] | None:
    others = [at for at, name in enumerate(header) if name not in ("score", "label")]
    named = [at for at in others if _IDENTITY.fullmatch(header[at])]
    for columns in combinations(named if len(named) == 2 else others, 2):
        names = ([_name(row.cells[at]) for at in columns] for row in rows)
        wrong = (
            row
            for row, (a, b), label in zip(rows, names, same, strict=True)
            if not (a and b) or (a == b) != label
        )
        if (row := next(wrong, None)) is None:
            table = np.array([[_name(row.cells[at]) for at in columns] for row in rows], object)
            numbers = {name: number for number, name in enumerate(sorted(set(table.flat)))}
            _warn_of_lookalikes(path, numbers)
            return np.array([numbers[name] for name in table.flat]).reshape(-1, 2)
        if len(named) == 2:
            a, b = (row.cells[at][:40] for at in columns)
            raise InputError(
                f"{path}, line {row.line}: the identities {a!r} and {b!r} do not fit the label.",
                "Name both, and write 1 just where they are the same.",
            )
    return None


def _warn_of_lookalikes(path: Path, names: Iterable[str]) -> None:
    """Warn of two spellings of a name, which could put one person in both halves of a split."""
    spellings: dict[str, str] = {}
    for name in names:
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().split()).strip(".,;'\"")
        if (other := spellings.setdefault(plain, name)) != name:
            warn(
                f"{path} has the identities {other[:40]!r} and {name[:40]!r}, which count "
                "as two. If they are one, spell them alike."
            )
            return


def _name(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)
