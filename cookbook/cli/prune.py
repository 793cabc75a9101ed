import argparse
from dataclasses import asdict

from cookbook.cli.options import add_library
from cookbook.cli.output import say, say_json
from cookbook.core.errors import InputError
from cookbook.core.text import counted

HELP = "Forget photos that are gone, or what a library keeps of earlier bundles."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--old-versions", action="store_true", help="the vectors and bundles that no search uses"
    )
    parser.add_argument(
        "--missing",
        action="store_true",
        help="the photos that are not on disk now, with their vectors",
    )
    parser.add_argument("--dry-run", action="store_true", help="only list what would go")
    add_library(parser)


def run(arguments: argparse.Namespace) -> None:
    from cookbook.library.folder import reading_library, writing_library
    from cookbook.library.forgetting import prune_missing
    from cookbook.library.versions import prune_old_versions

    if not arguments.old_versions and not arguments.missing:
        raise InputError(
            "Say what to remove: --missing or --old-versions. Add --dry-run to see it first."
        )
    dry_run = arguments.dry_run
    opening = reading_library if dry_run else writing_library
    with opening(arguments.library) as library:
        pruned = prune_old_versions(library, dry_run=dry_run) if arguments.old_versions else None
        forgotten = prune_missing(library, dry_run=dry_run) if arguments.missing else None
    if arguments.json:
        parts = [asdict(part) for part in (pruned, forgotten) if part]
        say_json({key: part[key] for part in parts for key in part} | {"dry_run": dry_run})
        return
    if pruned:
        for line in (*(f"version {name}" for name in pruned.versions), *pruned.bundles):
            say(line)
        say(
            f"{'Would remove' if dry_run else 'Removed'} {counted(pruned.vectors, 'vector')} and "
            f"{counted(len(pruned.bundles), 'bundle')}, {pruned.size_mb:,.0f} MB."
        )
    if forgotten:
        for path in forgotten.files:
            say(path)
        say(
            f"{'Would forget' if dry_run else 'Forgot'} {counted(len(forgotten.files), 'file')} "
            f"and the vectors of {counted(forgotten.photos, 'photo')}."
        )
