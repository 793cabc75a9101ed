"""`cookbook run`: executing notebooks, and checking them against their committed snapshots."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cookbook.bundle.diff import Result, diff_snapshots
from cookbook.bundle.snapshot import Snapshot
from cookbook.bundle.snapshot_file import check_replaceable_snapshot, save_snapshot
from cookbook.core.display import PlainReport, Report
from cookbook.core.errors import CheckError, InputError
from cookbook.core.files import atomic_file
from cookbook.core.text import printable
from cookbook.lab.execution import Execution, execute
from cookbook.lab.notebooks import (
    Notebook,
    assign_parameters,
    find_notebooks,
    recorded_path,
    runnable,
)
from cookbook.resolve import find_snapshot

_DEFAULT_SHARE = 0.01
# A cosine lies near 1, where a fixed margin would let its loss grow many times over.
_LOSS, _DEFAULT_RATIO, _ROUNDING = "1 - cosine", 2.0, 1e-6
_PROBLEMS_SHOWN = 12


def run_notebooks(
    notebooks: Sequence[str],
    *,
    parameters: Sequence[Sequence[str]],
    out: Path,
    small: bool,
    check: bool,
    update: bool,
    expected: Path | None,
    junit: Path | None,
) -> Report:
    if any(name == "out" for name, _ in parameters):
        raise InputError("The output folder is no parameter.", "Set it with --out, not with -p.")
    found = runnable(find_notebooks(notebooks))
    runs = list(zip(found, assign_parameters(found, parameters, small=small), strict=True))
    if not (check or update):
        if expected or junit:
            raise InputError("--expected and --junit belong to a check.", "Add --check.")
        done = [execute(notebook, given, out) for notebook, given in runs]
        lines = [line for run in done if run.summary for line in ("", *run.summary.splitlines())]
        lines += ["", "Executed notebooks:"]
        lines += [f"  {run.notebook.absolute()}  ({run.seconds:.0f} s)" for run in done]
        return PlainReport({"notebooks": [run.as_json() for run in done]}, lines)

    committed = [committed_path(notebook, expected, small=small) for notebook in found]
    junit = junit or out / "junit.xml"
    if out.resolve() in {path.resolve().parent for path in committed}:
        raise InputError("--out is the folder of the committed snapshots.", "Choose another.")
    if junit.is_dir() or junit.suffix.lower() != ".xml":
        raise InputError(f"--junit must name a file that ends in .xml, not {junit}.")
    if update and not expected:
        fix = "Name a folder of your own with --expected."
        if parameters:
            raise InputError("The committed snapshots are of the default parameters.", fix)
        if any("site-packages" in path.parts for path in committed):
            raise InputError("Those snapshots are installed.", fix)
    step = update_notebook if update else check_notebook
    verdicts = [step(*run, out, path) for run, path in zip(runs, committed, strict=True)]
    if not update:
        write_junit(verdicts, junit)
    failed = any(verdict.problems for verdict in verdicts)
    lines = [line for verdict in verdicts for line in verdict.lines("updated" if update else "ok")]
    report = {"ok": not failed, "notebooks": [verdict.as_json() for verdict in verdicts]}
    return PlainReport(report, lines, failed)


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

    def lines(self, success: str) -> Iterator[str]:
        yield f"{'FAILED' if self.problems else success}  {self.name}  ({self.committed})"
        yield from (f"  {problem}" for problem in self.problems[:_PROBLEMS_SHOWN])
        if len(self.problems) > _PROBLEMS_SHOWN:
            yield f"  and {len(self.problems) - _PROBLEMS_SHOWN} more, in the JUnit report"
        if self.problems and self.execution and self.execution.snapshot:
            yield f"  See: cookbook diff {self.committed} {self.execution.snapshot}"


def check_notebook(
    notebook: Notebook, parameters: dict[str, Any], out: Path, committed: Path
) -> Verdict:
    """Run and compare it. A failure is a verdict too, so that the others are still checked."""
    verdict, start = Verdict(notebook.name, committed), time.monotonic()
    if not committed.is_file():
        verdict.problems = [f"There is no {committed}. Record it with --update."]
        return verdict
    try:
        expected = find_snapshot(committed)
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
        about = {"name": printable(verdict.name), "time": str(verdict.seconds)}
        case = ElementTree.SubElement(suite, "testcase", about, classname="notebooks")
        if problems := [printable(problem) for problem in verdict.problems]:
            ElementTree.SubElement(case, "failure", message=problems[0]).text = "\n".join(problems)
    ElementTree.indent(root)
    with atomic_file(path) as stream:
        ElementTree.ElementTree(root).write(stream, encoding="utf-8", xml_declaration=True)


def _recorded(notebook: Notebook, execution: Execution, out: Path) -> Snapshot:
    if not execution.snapshot:
        fix = f"Save one as {recorded_path(out, notebook.name)}, under its parameter 'out'."
        raise CheckError(f"{notebook.name} wrote no snapshot.", fix)
    return find_snapshot(execution.snapshot)


def committed_folder(notebook: Notebook) -> Path:
    """Return `snapshots/results` of the notebook's project."""
    folder = notebook.path.absolute().parent
    return (folder.parent if folder.name == "notebooks" else folder) / "snapshots" / "results"


def committed_path(notebook: Notebook, folder: Path | None, *, small: bool) -> Path:
    name = f"{notebook.name}{'.small' if small and notebook.small else ''}.json"
    return (folder or committed_folder(notebook)) / name


def disagreements(committed: Snapshot, found: Snapshot) -> list[str]:
    """List what differs beyond the committed tolerances, so that a change cannot excuse itself."""
    diff = diff_snapshots(committed, found)
    problems = [
        f"{name} is {new}, not {old}" for name, (old, new) in diff.identities.items() if old != new
    ]
    problems += [
        f"{change.key} is {change.new}, not {change.old}: {change.why}"
        for change in diff.changes
        if change.effects != ("none",) or change.key.startswith(("data.", "seeds."))
    ]
    judged = (_judge(result, committed) for result in diff.results if not result.is_timing)
    return problems + list(filter(None, judged))


def _judge(result: Result, committed: Snapshot) -> str | None:
    patterns = [pattern for pattern in committed.tolerances if fnmatchcase(result.key, pattern)]
    is_loss = result.key.endswith(_LOSS)
    if patterns:
        tolerance = committed.tolerances[max(patterns, key=len)]
    elif is_loss:
        tolerance = _DEFAULT_RATIO
    else:  # counts must be equal
        tolerance = _DEFAULT_SHARE * abs(result.old) if isinstance(result.old, float) else 0
    if tolerance is None:
        return None
    key = f"results.{result.key}"
    if result.old is None or result.new is None:
        return f"{key} is {'new' if result.old is None else 'gone'}"
    if result.change is None:
        return f"{key} is {result.new}, not {result.old}"
    if is_loss:
        if result.new > tolerance * max(result.old, _ROUNDING):
            return f"{key} is {result.new}; expected at most {tolerance:g} times {result.old}"
    elif abs(result.change) > tolerance:
        return f"{key} is {result.new}; expected {result.old} ± {tolerance:.3g}"
    return None
