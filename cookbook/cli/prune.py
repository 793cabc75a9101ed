import argparse
from dataclasses import asdict

from cookbook.cli.options import add_library
from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError
from cookbook.core.text import counted

HELP = "Remove what a library keeps for going back to earlier bundles."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--old-versions", action="store_true", help="the vectors and bundles that no search uses"
    )
    parser.add_argument("--dry-run", action="store_true", help="only list what would go")
    add_library(parser)


def run(arguments: argparse.Namespace) -> None:
    from cookbook.library.folder import reading_library, writing_library
    from cookbook.library.versions import prune_old_versions

    if not arguments.old_versions:
        raise InputError("Say what to remove: --old-versions. Add --dry-run to see it first.")
    dry_run = arguments.dry_run
    opening = reading_library if dry_run else writing_library
    with opening(arguments.library) as library:
        pruned = prune_old_versions(library, dry_run=dry_run)
    if arguments.json:
        say_json(asdict(pruned) | {"dry_run": dry_run})
        return
    for line in (*(f"version {name}" for name in pruned.versions), *pruned.bundles):
        say(line)
    say(
        f"{'Would remove' if dry_run else 'Removed'} {counted(pruned.vectors, 'vector')} and "
        f"{counted(len(pruned.bundles), 'bundle')}, {pruned.size_mb:,.0f} MB."
    )
