import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from cookbook.cli.options import user_path
from cookbook.cli.output import say, say_json, say_table

if TYPE_CHECKING:
    from cookbook.inspection.comparing import Comparison

HELP = "Run two bundles on the same inputs, and say whether and where they differ."
_PHOTOS = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="A", help="the bundle that is taken to be right")
    parser.add_argument("new", metavar="B")
    parser.add_argument("--layers", action="store_true", help="find the first layer that drifts")
    parser.add_argument(
        "--photos", type=user_path, metavar="DIR", help=f"also on {_PHOTOS} of these"
    )
    parser.add_argument("--cosine", type=float, metavar="X", help="the least that passes")
    parser.add_argument(
        "--error", type=float, metavar="X", help="the most, as a share of an output's largest value"
    )


def run(arguments: argparse.Namespace) -> int:
    from cookbook.inspection.comparing import compare_parts, usual_tolerance
    from cookbook.library.sampling import decodable_photos
    from cookbook.recipes.bundles import resolve_any_bundle
    from cookbook.runtimes.parts import parts_of

    old, new = (parts_of(resolve_any_bundle(name)) for name in (arguments.old, arguments.new))
    asked = {name: getattr(arguments, name) for name in ("cosine", "error")}
    tolerance = usual_tolerance(old, new)._replace(
        **{k: v for k, v in asked.items() if v is not None}
    )
    photos: list[Path] = []
    if arguments.photos:
        recipe = next(iter(old.values())).preprocessing
        photos = (
            decodable_photos(arguments.photos, _PHOTOS, recipe) if recipe else [arguments.photos]
        )
    comparison = compare_parts(old, new, tolerance, photos, layers=arguments.layers)
    if arguments.json:
        report, drifting = comparison.as_json(), comparison.drifting
        if arguments.layers:
            report |= {"first_drifting_layer": drifting and drifting.name}
            report |= {"drift": drifting and vars(drifting)}
        say_json(report)
    else:
        _describe(comparison, layers=arguments.layers)
    return int(not comparison.ok)


def _describe(comparison: "Comparison", *, layers: bool) -> None:
    rows = [
        (name, *(("NaN",) * 3 if not a.is_finite else vars(a).values()))
        for name, a in comparison.outputs.items()
    ]
    say_table([("output", "worst cosine", "largest error", "as a share"), *rows])
    needed, passing = comparison.tolerance, comparison.worst.passing_tolerance()
    say(
        f"They {'agree' if comparison.ok else 'differ'} on {comparison.samples} inputs, "
        f"at --cosine {needed.cosine} --error {needed.error}."
    )
    if passing and not comparison.ok:
        say(f"They would pass at --cosine {passing.cosine} --error {passing.error}.")
    if layers:
        say(f"Layer {comparison.drifting}." if comparison.drifting else "No layer drifts.")
