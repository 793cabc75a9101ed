"""Arguments of the verbs that make or use a threshold."""

import argparse
from typing import TYPE_CHECKING

from cookbook.cli.options import user_path

if TYPE_CHECKING:
    from cookbook.matching.deciding import Matcher
    from cookbook.matching.features import FeatureExtractor

DEFAULT_BUNDLE = "features"


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold", type=user_path, required=True, metavar="FILE", help="from calibrate"
    )


def add_matcher(parser: argparse.ArgumentParser) -> None:
    add_threshold(parser)
    parser.add_argument("--bundle", default=DEFAULT_BUNDLE, help="default: %(default)s")


def add_origin(parser: argparse.ArgumentParser, bundle_help: str) -> None:
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--bundle", help=bundle_help)
    origin.add_argument(
        "--feature-version", metavar="TEXT", help="for scores of a model that has no bundle"
    )


def stated_version(arguments: argparse.Namespace) -> str | None:
    from cookbook.recipes.feature_bundles import feature_version

    return feature_version(arguments.bundle) if arguments.bundle else arguments.feature_version


def open_matcher(arguments: argparse.Namespace) -> tuple["Matcher", "FeatureExtractor"]:
    from cookbook.matching.deciding import Matcher
    from cookbook.matching.features import FeatureExtractor
    from cookbook.matching.threshold import load_threshold
    from cookbook.recipes.feature_bundles import feature_bundle

    threshold, bundle = load_threshold(arguments.threshold), feature_bundle(arguments.bundle)
    return Matcher(threshold, bundle.snapshot.feature_version), FeatureExtractor(bundle)
