import argparse

from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError

HELP = "Say what differs between two snapshots, and what each difference costs."
_SOURCE = "a file, a bundle, a library, a shipped name, or REV:path from git"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="A", help=_SOURCE)
    parser.add_argument("new", metavar="B", help="the same")
    parser.add_argument("--markdown", action="store_true", help="print it for a pull request")


def run(arguments: argparse.Namespace) -> int:
    from cookbook.core.diff import diff_snapshots
    from cookbook.recipes.sources import find_snapshot
    from cookbook.report.diffs import diff_lines, diff_markdown

    if arguments.json and arguments.markdown:
        raise InputError("Choose one of --json and --markdown.")
    diff = diff_snapshots(find_snapshot(arguments.old), find_snapshot(arguments.new))
    if arguments.json:
        say_json(diff.as_json())
    else:
        for line in (diff_markdown if arguments.markdown else diff_lines)(diff):
            say(line)
    return 1 if diff.changes else 0
