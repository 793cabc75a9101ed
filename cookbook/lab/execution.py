"""Running one notebook through papermill, in a fresh kernel of this very Python."""

import json
import logging
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from nbconvert.preprocessors import CoalesceStreamsPreprocessor

from cookbook.core.errors import CheckError, DamagedError, InputError
from cookbook.core.files import atomic_file
from cookbook.core.progress import announce
from cookbook.lab.notebooks import Notebook, recorded_path, take_away_script

_KERNEL = "python3"


@dataclass(frozen=True)
class Execution:
    notebook: Path
    snapshot: Path | None
    seconds: float
    summary: str  # what the cells tagged `summary` printed

    def as_json(self) -> dict[str, Any]:
        snapshot = self.snapshot and str(self.snapshot)
        return {"notebook": str(self.notebook), "snapshot": snapshot, "seconds": self.seconds}


def executed_path(notebook: Notebook, out: Path) -> Path:
    executed = out / f"{notebook.name}.ipynb"
    if executed.resolve() == notebook.path.resolve():
        raise InputError(f"The run would overwrite {notebook.path}.", "Choose another --out.")
    return executed


def execute(notebook: Notebook, parameters: dict[str, Any], out: Path) -> Execution:
    executed, snapshot = executed_path(notebook, out), recorded_path(out, notebook.name)
    out.mkdir(parents=True, exist_ok=True)
    if "out" in notebook.defaults:
        parameters = {**parameters, "out": str(out)}
    written_before = _written_at(snapshot)

    announce(notebook.name)
    start = time.monotonic()
    try:
        cells = _run_cells(notebook, parameters, executed)
    finally:
        _collapse_progress_bars(executed)
    # papermill returns normally after sys.exit(0) and after Ctrl-C, with cells left unrun.
    if _exited(cells):
        raise CheckError(f"{notebook.name} called exit before its end.", f"See {executed}")
    if any(cell.metadata.papermill.status != "completed" for cell in cells):
        raise KeyboardInterrupt
    given = notebook.defaults | parameters | {"out": str(out.absolute())}
    if script := take_away_script(notebook.name, cells, given):
        with atomic_file(out / notebook.name / "take_away.py") as stream:
            stream.write(script.encode())
    recorded = _written_at(snapshot) != written_before
    seconds = round(time.monotonic() - start, 1)
    return Execution(executed, snapshot if recorded else None, seconds, _summary(cells))


def _run_cells(notebook: Notebook, parameters: dict[str, Any], executed: Path) -> list[Any]:
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        with _this_python_as_kernel():
            document = papermill.execute_notebook(
                # papermill fills in a path's braces.
                *(
                    str(path).replace("{", "{{").replace("}", "}}")
                    for path in (notebook.path, executed)
                ),
                parameters=parameters,
                kernel_name=_KERNEL,
                language="python",
                progress_bar=False,
                stderr_file=sys.stderr,  # the cells' own progress bars
                on_cell_start=_announce_heading,
            )
    except papermill.PapermillExecutionError as error:
        if error.ename in (InputError.__name__, DamagedError.__name__):
            raise InputError(error.evalue) from error
        said = ": ".join(filter(None, (error.ename, error.evalue)))
        cause = f"{notebook.name} failed in cell {error.exec_count} ({said})."
        raise CheckError(cause, f"See {executed}") from error
    except DeadKernelError as error:
        cause = f"The kernel of {notebook.name} died, which is often a lack of memory."
        raise CheckError(cause, f"See {executed}") from error
    return list(document.cells)


@contextmanager
def _this_python_as_kernel() -> Iterator[None]:
    """Put our kernel first: a user's own `python3` may belong to another environment."""
    # What native code prints in a cell also reaches the kernel's stdout, and ours is for results.
    to_stderr = ["/bin/sh", "-c", 'exec "$0" "$@" >&2']
    launch = [*to_stderr, sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": [*launch, "--log-level=CRITICAL"], "display_name": "Python 3"}
    before = os.environ.get("JUPYTER_PATH")
    with tempfile.TemporaryDirectory() as folder:
        kernel = Path(folder, "kernels", _KERNEL)
        kernel.mkdir(parents=True)
        (kernel / "kernel.json").write_text(json.dumps(spec | {"language": "python"}))
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, (folder, before)))
        try:
            yield
        finally:
            del os.environ["JUPYTER_PATH"]
            if before is not None:
                os.environ["JUPYTER_PATH"] = before


def _collapse_progress_bars(executed: Path) -> None:
    """Keep each bar's last state. Viewers other than JupyterLab would show every redraw."""
    if executed.exists():
        document = nbformat.read(executed, as_version=4)
        nbformat.write(CoalesceStreamsPreprocessor().preprocess(document, {})[0], executed)


def _announce_heading(cell: Any, cell_index: int) -> None:
    if cell.cell_type == "markdown":
        for heading in re.findall(r"^##? (.+)$", cell.source, re.MULTILINE):
            announce(f"  {heading}")


def _exited(cells: list[Any]) -> bool:
    outputs = (output for cell in cells for output in cell.get("outputs", ()))
    return any(output.get("ename") == "SystemExit" for output in outputs)


def _summary(cells: list[Any]) -> str:
    return "".join(
        output.text
        for cell in cells
        if "summary" in cell.metadata.get("tags", ())
        for output in cell.get("outputs", ())
        if output.get("name") == "stdout"
    )


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
