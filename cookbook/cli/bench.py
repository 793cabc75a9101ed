import argparse
from typing import Any

from cookbook.cli.options import positive, user_path
from cookbook.cli.output import say, say_json, say_table
from cookbook.core.errors import InputError, did_you_mean, needs_extra

HELP = "Time indexing and search beside their peers, in one run."
_NAMES = ("index", "search")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="index or search (default: both)")
    parser.add_argument("--bundle", default="photo-search", help="default: %(default)s")
    parser.add_argument(
        "--photos",
        type=user_path,
        metavar="DIR",
        help="index these photos (default: 12-megapixel JPEGs made from the demo photos)",
    )
    parser.add_argument(
        "--small", action="store_true", help="check that it runs; the figures mean little"
    )
    parser.add_argument(
        "--threads", type=positive, metavar="N", help="cores for each indexer (default: all)"
    )


def run(arguments: argparse.Namespace) -> None:
    name = arguments.name
    if name and name not in _NAMES:
        hint = did_you_mean(name, _NAMES)
        raise InputError(f"There is no benchmark '{name}'.{hint} Choose from {', '.join(_NAMES)}.")

    from cookbook.bench.machine import describe_machine
    from cookbook.library.walk import require_photos
    from cookbook.recipes.bundles import resolve_bundle

    if arguments.photos:
        require_photos(arguments.photos)
    rows: list[dict[str, Any]] = []
    with needs_extra("bench", "Benchmarking"):
        from cookbook.bench.index import bench_index
        from cookbook.bench.search import bench_search

        bundle = resolve_bundle(arguments.bundle)
        if name != "search":
            rows += bench_index(bundle, arguments.photos, arguments.threads, small=arguments.small)
        if name != "index":
            rows += bench_search(bundle, small=arguments.small)
    if arguments.json:
        say_json({"machine": describe_machine(), "rows": rows})
        return
    say(describe_machine())
    for case in dict.fromkeys(row["case"] for row in rows):
        _print_case(case, [row for row in rows if row["case"] == case])


def _print_case(case: str, rows: list[dict[str, Any]]) -> None:
    """What is the same for every peer is said once, above the table."""
    ours = [key for key in rows[0] if key.startswith("ours_")]
    theirs = [key for key in rows[0] if key not in ("case", *ours)]
    say()
    say(case)
    say("ours: " + ", ".join(f"{key.removeprefix('ours_')} {rows[0][key]}" for key in ours))
    say_table([theirs, *(["-" if row[k] is None else row[k] for k in theirs] for row in rows)])
