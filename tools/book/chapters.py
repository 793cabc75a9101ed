"""Executed notebooks, made fit to read."""

import re
from pathlib import Path
from typing import Any

import nbformat

from cookbook.core.cache import cache_folder
from cookbook.lab.execution import execute, executed_path
from cookbook.lab.notebooks import Notebook

_INJECTED = "injected-parameters"
_WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(notebook: Notebook, folder: Path, *, small: bool) -> Any:
    """It runs only if `folder` holds no whole run of these cells with these parameters."""
    path, parameters = executed_path(notebook, folder), notebook.small if small else {}
    if not (path.exists() and _is_current(nbformat.read(path, 4), notebook, parameters)):
        execute(notebook, parameters, folder)
    return nbformat.read(path, 4)


def for_reading(document: Any, folder: Path) -> Any:
    """Without progress bars, live widgets, and the paths of the machine that ran it."""
    document.metadata.pop("widgets", None)
    used = document.metadata.pop("papermill")["parameters"]
    changed = [f"{name} = {value!r}" for name, value in used.items() if name != "out"]
    document.cells = [cell for cell in document.cells if changed or not _is_injected(cell)]
    places = {folder: "out", cache_folder(): "CACHE", Path.cwd(): ".", Path.home(): "~"}
    for cell in document.cells:
        if _is_injected(cell):
            cell.source = "\n".join(["# The quick sizes, which this page was run with", *changed])
        if cell.cell_type == "code":
            kept = (output for output in cell.outputs if output.get("name") != "stderr")
            cell.outputs = [_cleaned(output, places) for output in kept]
    return document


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
    if _WIDGET in output.get("data", {}):
        output.data = {
            "text/html": "<p><i>This needs a running kernel: <code>make lab</code></i></p>"
        }
    for place, name in places.items() if "text" in output else ():
        output.text = re.sub(rf"{re.escape(str(place))}\b", name, output.text)
    return output
