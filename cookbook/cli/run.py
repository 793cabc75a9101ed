import argparse
from pathlib import Path

from cookbook.cli.options import user_path
from cookbook.cli.output import say, say_json
from cookbook.cli.run_check import check
from cookbook.core.errors import InputError, needs_extra

HELP = "Execute notebooks through papermill."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="a name or a file (default: all)"
    )
    parser.add_argument(
        "-p",
        nargs=2,
        action="append",
        default=[],
        dest="parameters",
        metavar=("NAME", "VALUE"),
        help="set a parameter in each notebook that has it",
    )
    parser.add_argument(
        "--out",
        type=user_path,
        default=Path("out"),
        metavar="DIR",
        help="for executed notebooks and their snapshots (default: out)",
    )
    parser.add_argument("--small", action="store_true", help="use each notebook's quick sizes")
    parser.add_argument(
        "--check", action="store_true", help="compare each snapshot with the committed one"
    )
    parser.add_argument("--update", action="store_true", help="replace the committed snapshots")
    parser.add_argument(
        "--expected",
        type=user_path,
        metavar="DIR",
        help="where those are (default: snapshots/results of the notebook's project)",
    )
    parser.add_argument(
        "--junit",
        type=user_path,
        metavar="FILE",
        help="the check's report (default: OUT/junit.xml)",
    )


def run(arguments: argparse.Namespace) -> int:
    from cookbook.running.notebooks import assign_parameters, find_notebooks

    if any(name == "out" for name, _ in arguments.parameters):
        raise InputError("Set the output folder with --out, not with -p.")
    notebooks = find_notebooks(arguments.notebooks)
    parameters = assign_parameters(notebooks, arguments.parameters, small=arguments.small)
    if arguments.check or arguments.update:
        return check(arguments, notebooks, parameters)
    if arguments.expected or arguments.junit:
        raise InputError("--expected and --junit belong to a check. Add --check.")
    with needs_extra("notebooks", "Running notebooks"):
        from cookbook.running.execution import execute

    runs = [execute(*pair, arguments.out) for pair in zip(notebooks, parameters, strict=True)]
    if arguments.json:
        say_json({"notebooks": [done.as_json() for done in runs]})
        return 0
    for done in runs:
        if done.summary:
            for line in ("", *done.summary.splitlines()):
                say(line)
    say()
    say("Executed notebooks:")
    for done in runs:
        say(f"  {done.notebook.absolute()}  ({done.seconds:.0f} s)")
    return 0
