import argparse
from pathlib import Path

from cookbook.cli.options import user_path
from cookbook.cli.output import say, say_json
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


def run(arguments: argparse.Namespace) -> None:
    from cookbook.recipes.notebooks import assign_parameters, find_notebooks

    if any(name == "out" for name, _ in arguments.parameters):
        raise InputError("Set the output folder with --out, not with -p.")
    notebooks = find_notebooks(arguments.notebooks)
    parameters = assign_parameters(notebooks, arguments.parameters, small=arguments.small)
    with needs_extra("notebooks", "Running notebooks"):
        from cookbook.recipes.execution import execute

    runs = [execute(*pair, arguments.out) for pair in zip(notebooks, parameters, strict=True)]
    if arguments.json:
        rows = [
            {
                "notebook": str(done.notebook),
                "snapshot": done.snapshot and str(done.snapshot),
                "seconds": done.seconds,
            }
            for done in runs
        ]
        say_json({"notebooks": rows})
        return
    for done in runs:
        if done.summary:
            for line in ("", *done.summary.splitlines()):
                say(line)
    say()
    say("Executed notebooks:")
    for done in runs:
        say(f"  {done.notebook.absolute()}  ({done.seconds:.0f} s)")
