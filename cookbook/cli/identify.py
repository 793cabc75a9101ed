import argparse

from cookbook.cli.matching_options import add_matcher, open_matcher
from cookbook.cli.options import user_path
from cookbook.cli.output import say_json, say_table
from cookbook.core.progress import warn

HELP = "Name the identity in each photo, from folders of known ones, or answer 'unknown'."
_NOTABLE_RISK = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", type=user_path, nargs="+", metavar="PHOTO")
    parser.add_argument(
        "--gallery", type=user_path, required=True, metavar="DIR", help="a folder for each identity"
    )
    add_matcher(parser)


def run(arguments: argparse.Namespace) -> None:
    from cookbook.matching.identities import enrol, identity_photos

    known = identity_photos(arguments.gallery)
    matcher, extractor = open_matcher(arguments)
    vectors, gallery = extractor.of_photos(arguments.photos), enrol(known, extractor, "Enrolling")
    answers = list(zip(arguments.photos, matcher.identify(vectors, gallery), strict=True))
    if (risk := matcher.stranger_risk(gallery)) > _NOTABLE_RISK:
        warn(
            f"Against {len(gallery.photos):,} photos, up to {risk:.0%} of strangers get a name. "
            "Calibrate with --far set to the rate that you want, divided by that number."
        )
    if arguments.json:
        say_json(
            {
                "answers": [{"path": str(path), **vars(answer)} for path, answer in answers],
                "threshold": matcher.threshold.threshold,
                "stranger_risk": risk,
                "feature_version": extractor.feature_version,
            }
        )
    else:
        rows = [(p, a.identity or "unknown", a.nearest, f"{a.score:.4g}") for p, a in answers]
        say_table([("photo", "identity", "nearest", "score"), *rows])
