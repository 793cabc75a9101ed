"""Executed notebooks, made fit to read."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat

from cookbook.core.cache import cache_folder
from cookbook.lab.execution import execute, executed_path
from cookbook.lab.notebooks import TAKE_AWAY, Notebook

_INJECTED = "injected-parameters"
_SILENT = {"parameters", _INJECTED, TAKE_AWAY}
_WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(notebook: Notebook, folder: Path, *, small: bool) -> Any:
    """It runs only if `folder` holds no whole run of these cells with these parameters."""
    path, parameters = executed_path(notebook, folder), notebook.small if small else {}
    if not (path.exists() and _is_current(nbformat.read(path, 4), notebook, parameters)):
        execute(notebook, parameters, folder)
    return nbformat.read(path, 4)


def for_reading(document: Any, folder: Path) -> Any:
    """Fold the checks, and drop progress bars, live widgets and the paths of the machine."""
    document.metadata.pop("widgets", None)
    used = document.metadata.pop("papermill")["parameters"]
    changed = [f"{name} = {value!r}" for name, value in used.items() if name != "out"]
    document.cells = [cell for cell in document.cells if changed or not _is_injected(cell)]
    places = {folder: "out", cache_folder(): "CACHE", Path.cwd(): ".", Path.home(): "~"}
    for cell in document.cells:
        if _is_injected(cell):
            cell.source = "\n".join(["# The quick sizes, which this page was run with", *changed])
        if "checks" in cell.metadata.get("tags", ()):
            cell.metadata.tags.append("hide-input")
        if cell.cell_type == "code":
            kept = (output for output in cell.outputs if not _is_progress(output))
            cell.outputs = [_cleaned(output, places) for output in kept]
    return document


def gaps(document: Any) -> Iterator[str]:
    """Yield each empty table of an executed notebook, and each section whose code shows nothing."""
    heading, is_silent, has_shown = "", False, False
    for cell in [*document.cells, nbformat.v4.new_markdown_cell("# The end")]:
        if cell.cell_type == "markdown":
            for found in re.findall(r"^#+ (.+)", cell.source, re.MULTILINE):
                if is_silent:
                    yield f"'{heading}' shows nothing"
                heading, is_silent, has_shown = found, False, False
            continue
        shown = [output for output in cell.outputs if not _is_progress(output)]
        if any("<tbody></tbody>" in each.get("data", {}).get("text/html", "") for each in shown):
            yield f"'{heading}' has an empty table"
        has_shown = has_shown or bool(shown)
        is_silent = not (has_shown or _only_prepares(cell))


def _only_prepares(cell: Any) -> bool:
    """Setting up, and a lesson's definitions, have nothing to show."""
    return bool(_SILENT & set(cell.metadata.get("tags", ()))) or "import lab" in cell.source


def _is_progress(output: Any) -> bool:
    data = output.get("data", {})
    return bool(output.get("name") == "stderr" or (_WIDGET in data and "text/html" not in data))


def _is_injected(cell: Any) -> bool:
    return _INJECTED in cell.metadata.get("tags", ())


def _is_current(document: Any, notebook: Notebook, parameters: dict[str, Any]) -> bool:
    used = document.metadata.get("papermill", {}).get("parameters", {})
    cells = [cell for cell in document.cells if not _is_injected(cell)]
    return (
        {name: value for name, value in used.items() if name != "out"} == parameters
        and all(cell.metadata.get("papermill", {}).get("status") == "completed" for cell in cells)
        and [c.source for c in cells] == [c.source for c in nbformat.read(notebook.path, 4).cells]
    )


def _cleaned(output: Any, places: dict[Path, str]) -> Any:
    data = output.get("data", {})
    data.pop(_WIDGET, None)  # a control brings its first answer as HTML
    for place, name in places.items() if "text/html" in data else ():
        data["text/html"] = re.sub(rf"{re.escape(str(place))}\b", name, data["text/html"])
    for place, name in places.items() if "text" in output else ():
        output.text = re.sub(rf"{re.escape(str(place))}\b", name, output.text)
    return output
