import argparse
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cookbook.cli.matching_options import DEFAULT_BUNDLE, add_origin, stated_version
from cookbook.cli.options import user_path, whole_number
from cookbook.cli.output import say, say_json, say_table
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.progress import warn

if TYPE_CHECKING:
    from cookbook.inputs.scores import Pairs
    from cookbook.matching.calibration import Calibration

HELP = "Find the threshold for a false-accept rate, from scored pairs or folders of identities."
_PLOTS = (".png", ".svg", ".pdf")
_BINS, _BAR = 16, 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", type=user_path, metavar="SCORES.csv|DIR", help="score,label; or a folder each"
    )
    parser.add_argument("--far", type=_rate, metavar="RATE", help="as 0.001 (default: 0.01)")
    parser.add_argument(
        "--metric",
        choices=("cosine", "euclidean", "inner_product", "manhattan"),
        help="how a pair is scored (default for folders: cosine)",
    )
    parser.add_argument(
        "--closer", choices=("higher", "lower"), help="for a CSV (default: as its labels show)"
    )
    add_origin(parser, f"what makes the features (default for folders: {DEFAULT_BUNDLE})")
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="for the split"
    )
    parser.add_argument("--out", type=user_path, metavar="FILE", help="store the threshold")
    parser.add_argument(
        "--plot", type=user_path, metavar="FILE", help="draw the histograms, ROC and DET"
    )


def run(arguments: argparse.Namespace) -> None:
    from cookbook.core.atomic import atomic_file
    from cookbook.matching.calibration import calibrate
    from cookbook.matching.threshold import Threshold, check_replaceable_threshold, save_threshold

    if arguments.out:
        check_replaceable_threshold(arguments.out)
    if plot := arguments.plot:
        if plot.suffix.lower() not in _PLOTS:
            raise InputError(f"Cannot draw {plot}. End its name with {' or '.join(_PLOTS)}.")
        with needs_extra("plots", "Drawing"):
            from cookbook.report.matching import calibration_figure

    is_folder = arguments.source.is_dir()
    metric: Any = arguments.metric or ("cosine" if is_folder else None)
    lower = _lower_is_closer(metric, arguments.closer, is_folder=is_folder)
    pairs, version = _from_folders(arguments, metric) if is_folder else _from_csv(arguments)
    found = calibrate(pairs, arguments.far, lower_is_closer=lower, seed=arguments.seed)
    for warning in found.warnings:
        warn(warning)
    if arguments.out and version:
        save_threshold(Threshold.of(found, version, metric), arguments.out)
    if plot:
        with atomic_file(plot) as stream:
            calibration_figure(found).savefig(stream, format=plot.suffix[1:].lower(), dpi=130)
    if arguments.json:
        say_json(_as_json(found) | {"feature_version": version, "metric": metric})
    else:
        _describe(found)


def _rate(text: str) -> float:
    with suppress(ValueError):
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < rate < 1:
            return rate
    raise argparse.ArgumentTypeError(f"needs a rate between 0 and 1, as 0.001, not {text!r}")


def _lower_is_closer(metric: str | None, closer: str | None, *, is_folder: bool) -> bool | None:
    from cookbook.matching.threshold import DISTANCES

    stated = None if closer is None else closer == "lower"
    if metric is None or (metric == "cosine" and not is_folder):  # a similarity or a distance
        return stated
    if stated not in (None, metric in DISTANCES):
        raise InputError(f"Here {closer} is not closer for {metric}. Leave --closer out.")
    return metric in DISTANCES


def _from_csv(arguments: argparse.Namespace) -> tuple["Pairs", str | None]:
    from cookbook.inputs.scores import read_pairs

    pairs, version = read_pairs(arguments.source), stated_version(arguments)
    if arguments.out and not version:
        raise InputError(
            "A threshold is stored with its feature version. Say what made these scores, with "
            "--bundle or --feature-version."
        )
    return pairs, version


def _from_folders(arguments: argparse.Namespace, metric: Any) -> tuple["Pairs", str]:
    from cookbook.matching.features import FeatureExtractor
    from cookbook.matching.identities import all_pairs, enrol, identity_photos
    from cookbook.recipes.feature_bundles import feature_bundle

    if arguments.feature_version:
        raise InputError("Folders are embedded here, so name a --bundle, not a --feature-version.")
    photos = identity_photos(arguments.source)
    extractor = FeatureExtractor(feature_bundle(arguments.bundle or DEFAULT_BUNDLE))
    if not arguments.bundle:
        warn("The default is a general image network, and no face recogniser. Name yours: --bundle")
    return all_pairs(enrol(photos, extractor, "Embedding"), metric), extractor.feature_version


def _histogram(pairs: "Pairs", bins: int) -> dict[str, list[Any]]:
    import numpy as np

    edges = np.histogram_bin_edges(pairs.scores, bins)
    return {"edges": edges.tolist()} | {
        name: np.histogram(pairs.scores[kept], edges)[0].tolist()
        for name, kept in (("genuine", pairs.same), ("impostor", ~pairs.same))
    }


def _as_json(found: "Calibration") -> dict[str, Any]:
    halves = dict(zip(("fitted", "reported"), found.identities or (), strict=False))
    return {
        "eer": found.eer,
        "eer_threshold": found.eer_threshold,
        "threshold": found.threshold,
        "far": found.far.value,
        "frr": found.frr.value,
        "target_far": found.target_far,
        "lower_is_closer": found.lower_is_closer,
        "intervals": {
            "eer": found.steadiness.eer,
            "far": found.far.interval,
            "frr": found.frr.interval,
        },
        "reported_pairs": {"genuine": found.frr.pairs, "impostor": found.far.pairs},
        "identities": halves or None,
        "histogram": _histogram(found.pairs, 50),
        "curve": {name: values.tolist() for name, values in vars(found.curve.thinned()).items()},
        "warnings": found.warnings,
    }


def _describe(found: "Calibration") -> None:
    from cookbook.matching.intervals import percent

    edges, *classes = _histogram(found.pairs, _BINS).values()
    bars = [["#" * -(-_BAR * count // max(counts)) for count in counts] for counts in classes]
    heading = ("from", f"{sum(classes[0]):,} genuine", f"{sum(classes[1]):,} impostor")
    say_table([heading, *zip((f"{edge:.4g}" for edge in edges), *bars, strict=False)])
    say()
    aim = f"false accepts of {100 * found.target_far:g}%" if found.target_far else "equal errors"
    side = "below" if found.lower_is_closer else "above"
    eer = percent(found.eer, found.steadiness.eer)
    say_table(
        [
            ("Equal error rate", f"{eer}, at {found.eer_threshold:.6g}"),
            ("Threshold", f"accept {found.threshold} and {side}, for {aim}"),
            ("False accepts", found.far),
            ("False rejects", found.frr),
        ]
    )
    if found.identities:
        say("Fitted on {} identities, and measured on {} others.".format(*found.identities))
    by_identity = found.pairs.identities is not None
    say(f"Intervals are 95%, {'by identity' if by_identity else 'if the pairs are independent'}.")
