"""`cookbook run` with --check or --update."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError, needs_extra

if TYPE_CHECKING:
    from cookbook.running.check_run import Verdict
    from cookbook.running.notebooks import Notebook

_PROBLEMS_SHOWN = 12


def check(
    arguments: argparse.Namespace, notebooks: list["Notebook"], parameters: list[dict[str, Any]]
) -> int:
    from cookbook.running.checking import committed_path

    committed = [committed_path(n, arguments.expected, small=arguments.small) for n in notebooks]
    junit = arguments.junit or arguments.out / "junit.xml"
    _refuse_overwriting(arguments, committed, junit)
    with needs_extra("notebooks", "Running notebooks"):
        from cookbook.running.check_run import check_notebook, update_notebook, write_junit

    step = update_notebook if arguments.update else check_notebook
    verdicts = [
        step(notebook, given, arguments.out, path)
        for notebook, given, path in zip(notebooks, parameters, committed, strict=True)
    ]
    failed = any(verdict.problems for verdict in verdicts)
    if not arguments.update:
        write_junit(verdicts, junit)
    if arguments.json:
        say_json({"ok": not failed, "notebooks": [verdict.as_json() for verdict in verdicts]})
    else:
        for verdict in verdicts:
            _describe(verdict, "updated" if arguments.update else "ok")
    return int(failed)


def _refuse_overwriting(arguments: argparse.Namespace, committed: list[Path], junit: Path) -> None:
    if arguments.out.resolve() in {path.resolve().parent for path in committed}:
        raise InputError("--out is the folder of the committed snapshots. Choose another.")
    if junit.is_dir() or junit.suffix.lower() != ".xml":
        raise InputError(f"--junit must name a file that ends in .xml, not {junit}.")
    if arguments.update and not arguments.expected:
        if arguments.parameters:
            raise InputError(
                "The committed snapshots are of the default parameters. "
                "To record others, name a folder for them with --expected."
            )
        if any("site-packages" in path.parts for path in committed):
            raise InputError("Those snapshots are installed. Name your own folder with --expected.")


def _describe(verdict: "Verdict", success: str) -> None:
    say(f"{'FAILED' if verdict.problems else success}  {verdict.name}  ({verdict.committed})")
    for problem in verdict.problems[:_PROBLEMS_SHOWN]:
        say(f"  {problem}")
    if len(verdict.problems) > _PROBLEMS_SHOWN:
        say(f"  and {len(verdict.problems) - _PROBLEMS_SHOWN} more, in the JUnit report")
    if verdict.problems and verdict.execution and verdict.execution.snapshot:
        say(f"  See: cookbook diff {verdict.committed} {verdict.execution.snapshot}")
