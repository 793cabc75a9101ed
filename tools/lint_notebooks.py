"""Holds each notebook to the shape of a chapter: python -m tools.lint_notebooks [FILE...]"""

import ast
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import nbformat

from cookbook.core.errors import InputError
from cookbook.lab.checking import committed_path
from cookbook.lab.notebooks import TAKE_AWAY, Notebook, take_away_script
from tools import ROOT
from tools.api_reference import DOCUMENTED

_LONGEST_CELL = 40  # lines
_QUICKSTART = "00_quickstart"  # all calls of the API, so it has no lesson
_NEEDED = ("model", "photos", "out")
# Measurements look like these. "95%" names an interval, and code spans may hold any number.
_FIGURE = re.compile(r"\d(?:[\d.,]*\d)?(?:%|x\b| ?(?:ms|points|MB|KB)\b)")
_NO_FIGURE = re.compile(r"`[^`]*`|95%|\b\dx\d\b")
_INSTALLS = re.compile(r"^\s*[!%]|\bpip install\b", re.MULTILINE)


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
    if found := list(_each_cell(path, cells)):  # the other rules parse the code
        return found
    lesson = () if notebook.name == _QUICKSTART else _lesson(notebook, cells)
    return [*_frame(notebook, cells), *lesson, *_code(cells)]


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
    checks = cells[-2]
    if "checks" not in _tags(checks) or not re.search(r"^\s*assert ", checks.source, re.M):
        yield "the cell before the limits must be tagged 'checks', and assert what it claims"
    if not re.search(rf'(?s)\blab\.record\(.*"{notebook.name}"', checks.source):
        yield "its checks must record a snapshot under its own name"
    if not any(re.search("^#+ Something to try", cell.source, re.M) for cell in cells):
        yield "it needs a section 'Something to try'"
    for small in (False, True):
        if not (results := committed_path(notebook, None, small=small)).is_file():
            yield f"it has no {results.name}. Record it with 'cookbook run --update'"


def _lesson(notebook: Notebook, cells: list[Any]) -> Iterator[str]:
    usual, fix = (
        next((at for at, cell in enumerate(cells) if tag in _tags(cell)), -1)
        for tag in ("usual-way", "fix")
    )
    call = next((at for at, c in enumerate(cells) if "## The one call\n" in c.source), -1)
    if not (0 < usual < fix and any(cell.cell_type == "code" for cell in cells[usual:fix])):
        yield "it must run the usual way, under a cell tagged 'usual-way', before one tagged 'fix'"
    if not any(TAKE_AWAY in _tags(cell) for cell in cells[fix:call]) or call < fix:
        yield "its fix must have take-away cells, and after them '## The one call'"
    script = take_away_script(notebook.name, cells, notebook.defaults) or ""
    if not re.search(r"\bassert", script):
        yield "its take-away cells must assert that they worked"
    words = (node.id for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Name))
    if {"cookbook", "lab"} & set(words) or re.search(r"(?:from|import) cookbook", script):
        yield "its take-away cells must not use cookbook"


def _code(cells: list[Any]) -> Iterator[str]:
    modules: dict[str, str] = {}  # what each imported name stands for
    for at, cell in enumerate(cells, 1):
        tree = ast.parse(cell.source if cell.cell_type == "code" else "")
        for name in _names_of_ours(tree, modules):
            if not _is_documented(name):
                yield f"cell {at} uses {name}, which the manual does not offer"
        if "checks" in _tags(cell):
            continue
        if any(isinstance(statement, ast.If) for statement in tree.body):
            yield f"cell {at} has code behind an 'if'. Tell one story, from top to bottom"
        if TAKE_AWAY not in _tags(cell) and any(isinstance(n, ast.Assert) for n in ast.walk(tree)):
            yield f"cell {at} asserts. Move that to the checks"


def _names_of_ours(tree: ast.AST, modules: dict[str, str]) -> Iterator[str]:
    """Yield the dotted name of all that a cell imports from the package, or reaches through it."""
    for node in ast.walk(tree):
        found = []
        if isinstance(node, ast.Import):
            found = [alias.name for alias in node.names]
            for alias in node.names:
                top = alias.name.partition(".")[0]
                modules[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            named = {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
            modules |= named
            found = list(named.values())
        elif isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            found = [f"{modules[first]}.{rest}"] if first in modules and "(" not in rest else []
        elif isinstance(node, ast.Constant) and re.fullmatch(r"cookbook\.[\w.]+", str(node.value)):
            found = [str(node.value)]  # as import_module takes it
        yield from (name for name in found if name.partition(".")[0] == "cookbook")


def _is_documented(name: str) -> bool:
    module = max((each for each in DOCUMENTED if f"{name}.".startswith(f"{each}.")), key=len)
    member = name.removeprefix(module).split(".")[1:2]
    return not member or member[0] in import_module(module).__all__


def _tags(cell: Any) -> list[str]:
    return list(cell.metadata.get("tags", ()))


def _each_cell(path: Path, cells: list[Any]) -> Iterator[str]:
    for at, cell in enumerate(cells, 1):
        if cell.get("outputs") or cell.get("execution_count"):
            yield f"cell {at} has been run. Clear the outputs"
        if cell.cell_type == "code":
            if len(cell.source.splitlines()) > _LONGEST_CELL and "checks" not in _tags(cell):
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
