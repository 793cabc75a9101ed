import argparse

from cookbook.cli.matching_options import add_origin, add_threshold, stated_version
from cookbook.cli.options import user_path
from cookbook.cli.output import say, say_json, say_table
from cookbook.core.progress import warn

HELP = "Compare logged scores with a threshold's calibration, and warn of a shift."
_WIDE_LIMIT = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", type=user_path, metavar="LOG.csv", help="with a column 'score'")
    add_threshold(parser)
    add_origin(parser, "what made the scores, to be checked against the threshold")


def run(arguments: argparse.Namespace) -> int:
    from cookbook.inputs.scores import read_log
    from cookbook.matching.monitor import monitor
    from cookbook.matching.threshold import load_threshold

    threshold, log = load_threshold(arguments.threshold), read_log(arguments.log)
    for version in sorted(log.feature_versions | {*filter(None, [stated_version(arguments)])}):
        threshold.require(version)
    shifts = monitor(threshold, log.scores, log.same)
    if shifted := any(shift.shifted for shift in shifts.values()):
        warn("The scores have shifted, so the error rates no longer hold. Calibrate again.")
    elif any(shift.limit > _WIDE_LIMIT for shift in shifts.values()):
        warn("Only a large shift would show. Calibrate on more identities, or log more scores.")
    if arguments.json:
        groups = {name: vars(s) for name, s in shifts.items()}
        say_json({"shifted": shifted, "groups": groups})
    else:
        rows = [
            (
                name,
                s.scores,
                *(
                    f"{v:.1%}"
                    for v in (s.accepted, s.expected_accepted, s.genuine_share, s.gap, s.limit)
                ),
            )
            for name, s in shifts.items()
        ]
        say_table([("pairs", "scores", "accepted", "expected", "genuine", "gap", "limit"), *rows])
        say("They have shifted." if shifted else "No shift is seen.")
    return int(shifted)
