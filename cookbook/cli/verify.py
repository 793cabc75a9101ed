import argparse

from cookbook.cli.matching_options import add_matcher, open_matcher
from cookbook.cli.options import user_path
from cookbook.cli.output import say, say_json

HELP = "Say whether two photos show the same identity, by a calibrated threshold."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", type=user_path, nargs=2, metavar="PHOTO")
    add_matcher(parser)


def run(arguments: argparse.Namespace) -> int:
    matcher, extractor = open_matcher(arguments)
    same, score = matcher.verify(*extractor.of_photos(arguments.photos))
    threshold = matcher.threshold.threshold
    if arguments.json:
        found = {"same": same, "score": score, "threshold": threshold}
        say_json(found | {"feature_version": extractor.feature_version})
    else:
        say(f"{'same' if same else 'different'}: {score:.4g}, and the threshold is {threshold:.4g}")
    return int(not same)
