import argparse
from importlib.util import find_spec
from typing import Any

from cookbook.cli.bench_runtimes import print_runtimes
from cookbook.cli.options import amount, positive, user_path
from cookbook.cli.output import say, say_json, say_table
from cookbook.core.errors import InputError, did_you_mean

HELP = "Time indexing, search, the runtimes and our kernels beside their peers, in one run."
_USUAL = ("index", "tower", "query", "search", "runtimes", "hardswish")
_NAMES = (*_USUAL, "recall", "library", "gallery", "distances")  # these take long, or gigabytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help=f"{', '.join(_NAMES)} (default: the first six)"
    )
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help="for runtimes: bundles, or models to export (default: MobileNetV3-Small)",
    )
    parser.add_argument("--random-weights", action="store_true", help="as for export")
    parser.add_argument("--max-mb", type=amount, metavar="MB", help="a budget for peak memory")
    parser.add_argument("--max-ms", type=amount, metavar="MS", help="a budget for p95 latency")
    parser.add_argument("--bundle", default="photo-search", help="default: %(default)s")
    parser.add_argument(
        "--photos",
        type=user_path,
        metavar="DIR",
        help="index these photos (default: 12-megapixel JPEGs made from the demo photos)",
    )
    parser.add_argument(
        "--captions",
        type=user_path,
        metavar="CSV",
        help="for recall and gallery: the photos and the queries (default: the demo's)",
    )
    parser.add_argument(
        "--skip", type=positive, metavar="N", help="for recall: leave out the first N photos"
    )
    parser.add_argument(
        "--small", action="store_true", help="check that it runs; the figures mean little"
    )
    parser.add_argument("--threads", type=positive, metavar="N", help="cores to use (default: all)")


def run(arguments: argparse.Namespace) -> int:
    name = arguments.name
    if name and name not in _NAMES:
        hint = did_you_mean(name, _NAMES)
        raise InputError(f"There is no benchmark '{name}'.{hint} Choose from {', '.join(_NAMES)}.")
    if name != "runtimes" and (arguments.models or arguments.max_mb or arguments.max_ms):
        raise InputError("Models and budgets belong to: cookbook bench runtimes MODEL")

    from cookbook.bench.catalogue import Request, run_benchmarks
    from cookbook.bench.machine import describe_machine
    from cookbook.inputs.captions import read_captions
    from cookbook.library.walk import require_photos

    if arguments.photos:
        require_photos(arguments.photos)
    request = Request(
        arguments.bundle,
        arguments.photos,
        read_captions(arguments.captions) if arguments.captions else None,
        arguments.skip or 0,
        arguments.threads,
        arguments.small,
    )
    # tflite-micro is for x86-64 Linux, so elsewhere it runs only when named.
    usual = [each for each in _USUAL if each != "hardswish" or find_spec("tflite_micro")]
    names = [name] if name else usual
    rows = run_benchmarks([each for each in names if each != "runtimes"], request)
    timed, extras = _runtimes(arguments) if "runtimes" in names else ([], {})
    if arguments.json:
        say_json({"machine": describe_machine(), "rows": [*rows, *timed], **extras})
    else:
        say(describe_machine())
        for case in dict.fromkeys(row["case"] for row in rows):
            _print_case(case, [row for row in rows if row["case"] == case])
        if extras:
            print_runtimes(timed, extras)
    choices = extras.get("recommended", [])
    return int(bool(extras) and not (choices and all(choice["fits"] for choice in choices)))


def _runtimes(arguments: argparse.Namespace) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    from cookbook.bench.contenders import gather
    from cookbook.bench.runtimes import bench_parts, recommend, thread_sweep

    parts, failures = gather(arguments.models, random_weights=arguments.random_weights)
    rows = bench_parts(parts, thread_sweep(arguments.threads), small=arguments.small)
    choices = recommend(rows, arguments.max_mb, arguments.max_ms)
    return rows, {"recommended": choices, "failed": failures}


def _print_case(case: str, rows: list[dict[str, Any]]) -> None:
    """What is the same for every peer is said once, above the table."""
    ours = [key for key in rows[0] if key.startswith("ours_")]
    theirs = [key for key in rows[0] if key not in ("case", *ours)]
    say()
    say(case)
    say("ours: " + ", ".join(f"{key.removeprefix('ours_')} {rows[0][key]}" for key in ours))
    say_table([theirs, *(["-" if row[k] is None else row[k] for k in theirs] for row in rows)])
