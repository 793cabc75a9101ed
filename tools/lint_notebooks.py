"""Holds each notebook to the shape of a chapter: python -m tools.lint_notebooks [FILE...]"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat

from cookbook.core.errors import InputError
from cookbook.lab.checking import committed_path
from cookbook.lab.notebooks import Notebook
from tools import ROOT

_LONGEST_CELL = 40  # lines, apart from the imports
_NEEDED = ("model", "photos", "out")
# Measurements look like these. "95%" names an interval, and code spans may hold any number.
_FIGURE = re.compile(r"\d(?:[\d.,]*\d)?(?:%|x\b| ?(?:ms|points|MB|KB)\b)")
_NO_FIGURE = re.compile(r"`[^`]*`|95%|\b\dx\d\b")
_INSTALLS = re.compile(r"^\s*(?:!|%(?!matplotlib))|\bpip install\b", re.MULTILINE)


def faults(path: Path) -> list[str]:
    try:
        notebook = Notebook.read(path)
        document = nbformat.read(path, as_version=4)
        nbformat.validate(document)
    except (InputError, nbformat.ValidationError) as error:
        return [str(error).partition("\n")[0]]
    if len(document.cells) < 3:
        return ["it needs a title, parameters and limits"]
    cells = document.cells
    return [*_frame(notebook, cells), *_lesson(notebook, cells), *_each_cell(path, cells)]


def _frame(notebook: Notebook, cells: list[Any]) -> Iterator[str]:
    if not re.match(r"# .+\?\n", cells[0].source):
        yield "its title must be a question, with a few words on the answer below"
    if cells[1].metadata.get("tags") != ["parameters"]:
        yield "its second cell must be tagged 'parameters'"
    if lacking := [name for name in _NEEDED if name not in notebook.defaults]:
        yield f"it needs the parameter '{lacking[0]}'"
    if not notebook.small or set(notebook.small) - set(notebook.defaults):
        yield "its metadata needs cookbook.small, with quick values for some of its parameters"
    if not cells[-1].source.startswith("## Limits"):
        yield "it must end with '## Limits'"
    for small in (False, True):
        if not (results := committed_path(notebook, None, small=small)).is_file():
            yield f"it has no {results.name}. Record it with 'cookbook run --update'"


def _lesson(notebook: Notebook, cells: list[Any]) -> Iterator[str]:
    def first(tag: str) -> int:
        return next((at for at, c in enumerate(cells) if tag in c.metadata.get("tags", ())), -1)

    def code(start: int, end: int | None = None) -> str:
        return "\n".join(cell.source for cell in cells[start:end] if cell.cell_type == "code")

    usual, fix = first("usual-way"), first("fix")
    if not (0 < usual < fix and code(usual, fix)):
        yield "it must run the usual way, under a cell tagged 'usual-way', before one tagged 'fix'"
    if not re.search(r"^\s*assert ", code(fix), re.MULTILINE):
        yield "it must assert what it claims of the fix"
    if not re.search(r"\b(?:table|plot_\w+|show_\w+)\(", code(fix)):
        yield "it must show a table or a picture of the fix"
    if not re.search(rf'(?s)\brecord\(.*"{notebook.name}"', code(fix)):
        yield "it must record a snapshot under its own name"


def _each_cell(path: Path, cells: list[Any]) -> Iterator[str]:
    for at, cell in enumerate(cells, 1):
        if cell.get("outputs") or cell.get("execution_count"):
            yield f"cell {at} has been run. Clear the outputs"
        if cell.cell_type == "code":
            if at > 3 and len(cell.source.splitlines()) > _LONGEST_CELL:
                yield f"cell {at} is over {_LONGEST_CELL} lines. Split it, or import its plumbing"
            if _INSTALLS.search(cell.source):
                yield f"cell {at} has a shell line, a magic or an install"
            continue
        if figure := _FIGURE.search(_NO_FIGURE.sub("", cell.source)):
            yield f"cell {at} quotes the figure '{figure[0]}'. Let a cell print it"
        for target in re.findall(r"\]\((?!http)([^)#]+)", cell.source):
            if not (path.parent / target).exists():
                yield f"cell {at} links to {target}, which is not there"


def main(files: list[str]) -> int:
    paths = list(map(Path, files)) or sorted((ROOT / "notebooks").glob("*.ipynb"))
    found = [f"{path.name}: {fault}" for path in paths for fault in faults(path)]
    print("\n".join(found) or f"{len(paths)} notebooks have the shape of a chapter.")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
