"""Running notebooks to check them against their committed snapshots, or to replace those."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cookbook.core.atomic import atomic_file
from cookbook.core.errors import CheckError, InputError
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.core.snapshot_file import check_replaceable_snapshot, load_any_snapshot, save_snapshot
from cookbook.core.text import printable
from cookbook.recipes.snapshots import recorded_path
from cookbook.running.checking import disagreements
from cookbook.running.execution import Execution, execute
from cookbook.running.notebooks import Notebook


@dataclass
class Verdict:
    name: str
    committed: Path
    seconds: float = 0.0
    execution: Execution | None = None
    problems: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        ran = self.execution.as_json() if self.execution else {"notebook": None, "snapshot": None}
        checked = {"name": self.name, "expected": str(self.committed), "problems": self.problems}
        return ran | {"seconds": self.seconds} | checked


def check_notebook(
    notebook: Notebook, parameters: dict[str, Any], out: Path, committed: Path
) -> Verdict:
    """A notebook that fails is a verdict too, so that the others are still checked."""
    verdict, start = Verdict(notebook.name, committed), time.monotonic()
    if not committed.is_file():
        verdict.problems = [f"There is no {committed}. Record it with --update."]
        return verdict
    try:
        expected = load_any_snapshot(committed)
        verdict.execution = execute(notebook, parameters, out)
        verdict.problems = disagreements(expected, _recorded(notebook, verdict.execution, out))
    except (CheckError, InputError) as error:
        verdict.problems = [str(error)]
    verdict.seconds = round(time.monotonic() - start, 1)
    return verdict


def update_notebook(
    notebook: Notebook, parameters: dict[str, Any], out: Path, committed: Path
) -> Verdict:
    check_replaceable_snapshot(committed)
    execution = execute(notebook, parameters, out)
    save_snapshot(_recorded(notebook, execution, out), committed)
    return Verdict(notebook.name, committed, execution.seconds, execution)


def write_junit(verdicts: list[Verdict], path: Path) -> None:
    totals = {
        "name": "cookbook run --check",
        "tests": str(len(verdicts)),
        "failures": str(sum(bool(verdict.problems) for verdict in verdicts)),
        "errors": "0",
        "time": f"{sum(verdict.seconds for verdict in verdicts):.1f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for verdict in verdicts:
        name, seconds = printable(verdict.name), str(verdict.seconds)
        case = ElementTree.SubElement(
            suite, "testcase", classname="notebooks", name=name, time=seconds
        )
        if problems := [printable(problem) for problem in verdict.problems]:
            ElementTree.SubElement(case, "failure", message=problems[0]).text = "\n".join(problems)
    ElementTree.indent(root)
    with atomic_file(path) as stream:
        ElementTree.ElementTree(root).write(stream, encoding="utf-8", xml_declaration=True)


def _recorded(notebook: Notebook, execution: Execution, out: Path) -> AnySnapshot:
    if not execution.snapshot:
        raise CheckError(
            f"{notebook.name} wrote no snapshot. It must save one as "
            f"{recorded_path(out, notebook.name)}, in the folder of its parameter 'out'."
        )
    return load_any_snapshot(execution.snapshot)
