"""The verbs of the other applications: verification, tracking and video."""

import argparse
import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cookbook.cli.options import (
    Call,
    Parser,
    Verbs,
    add_matcher,
    add_origin,
    add_path,
    add_threshold,
    amount,
    between,
    job,
    positive,
    user_path,
    whole_number,
)
from cookbook.core.display import Report
from cookbook.core.errors import InputError

VERBS = Verbs()
# As in the snapshot, whose module would import pydantic for every command.
_METHODS = ("frame", "slicing", "tsn", "tsn-learned", "conv3d", "conv3d-2d", "split")
_BROKER = ("broker", "username", "tls", "ca_file", "topic")
_BACKBONE = ("backbone", "size", "mean", "std")
_TRAIN = ("out", "method", *_BACKBONE, "frames", "fps", "epochs", "packing", "seed")
_CLASSIFY = ("stride", *_BROKER, "device", "int8", "no_lz4", "timeout")
# Each action's usage, the counts of paths that it takes, the flag that it needs, and all its flags.
_ACTIONS = {
    "train": ("[CLIPS] --out DIR", (0, 1), "out", _TRAIN),
    "classify": ("MODEL SOURCE", (2,), None, _CLASSIFY),
    "serve": ("MODEL --broker HOST:PORT", (1,), "broker", _BROKER),
}


@VERBS.add("Check a batch of features: their norms, and beside a reference their layout and error.")
def health(parser: Parser) -> Call:
    add = parser.add_argument
    add("features", metavar="FEATURES", help="a .npy file, or a bundle")
    add("--reference", metavar="FEATURES", help="the same in float32, in the source's layout")
    add("--photos", type=user_path, metavar="DIR", help="bundles run on 32 of these")
    return job("verification.jobs", "feature_health")


@VERBS.add("Find the threshold for a false-accept rate, from scored pairs or identities' folders.")
def calibrate(parser: Parser) -> Call:
    add = parser.add_argument
    add("source", type=user_path, metavar="SCORES.csv|DIR", help="score,label; or a folder each")
    add("--far", type=_rate, metavar="RATE", help="as 0.001 (default: 0.01)")
    metrics = ("cosine", "euclidean", "inner_product", "manhattan")
    add("--metric", choices=metrics, help="how a pair is scored (default for folders: cosine)")
    add("--closer", choices=("higher", "lower"), help="for a CSV (default: as its labels show)")
    add_origin(parser, "what makes the features (default for folders: features)")
    add("--seed", type=whole_number(0), default=0, metavar="N", help="for the split")
    add("--out", type=user_path, metavar="FILE", help="store the threshold")
    add("--plot", type=user_path, metavar="FILE", help="draw the histograms, ROC and DET")
    add_path(parser, "--save-bundle", "DIR", "write a faces bundle again, with this threshold")
    return job("verification.jobs", "calibrate_threshold")


@VERBS.add("Say whether two photos show the same identity, by a calibrated threshold.")
def verify(parser: Parser) -> Call:
    parser.add_argument("photos", type=user_path, nargs=2, metavar="PHOTO")
    add_matcher(parser)
    return job("verification.jobs", "verify_photos")


@VERBS.add("Name the identity in each photo, from folders of known ones, or answer 'unknown'.")
def identify(parser: Parser) -> Call:
    add = parser.add_argument
    add("photos", type=user_path, nargs="+", metavar="PHOTO")
    add_path(parser, "--gallery", "DIR", "a folder for each identity", required=True)
    add_matcher(parser)
    return job("verification.jobs", "identify_photos")


@VERBS.add("Compare logged scores with a threshold's calibration, and warn of a shift.")
def monitor(parser: Parser) -> Call:
    parser.add_argument("log", type=user_path, metavar="LOG.csv", help="with a column 'score'")
    add_threshold(parser)
    add_origin(parser, "what made the scores, to be checked against the threshold")
    return job("verification.jobs", "monitor_log")


@VERBS.add("Link a detector's boxes into tracks, by motion and, with a video, by appearance.")
def track(parser: Parser) -> Call:
    add = parser.add_argument
    add("detections", type=user_path, metavar="DETECTIONS", help="MOTChallenge text")
    add("--out", type=user_path, required=True, metavar="FILE", help="the tracks, in that format")
    add("--video", type=user_path, metavar="FILE", help="the frames, for appearance")
    add("--draw", type=user_path, metavar="FILE", help="write the video with the tracks on it")
    add("--bundle", default="appearance", help="what makes the features (default: %(default)s)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--online", action="store_true", help="use no later frame (default)")
    add("--fill", type=between(0, 600), metavar="SECONDS", help="fill gaps up to this length")
    add = parser.add_argument_group("tuning").add_argument
    share, score = between(0, 1), between(-math.inf, math.inf)
    add("--fps", type=between(0.1, 1000), metavar="N", help="default: the video's, or 25")
    add("--birth-score", type=score, metavar="X", help="the least that starts a track")
    add("--min-iou", type=share, metavar="X", help="the gate (default: 0.2)")
    add("--min-hits", type=positive, metavar="N", help="to confirm a track (default: 3)")
    add("--max-age", type=between(0, 600), metavar="SECONDS", help="to wait for one (default: 1)")
    add("--appearance", type=share, metavar="X", help="its share of the cost (default: 0.5)")
    add("--reidentify", action="store_true", help="let appearance overrule the gate")
    add("--solver", choices=("hungarian", "greedy"), help="default: hungarian")
    return job("tracking.jobs", "track_file")


@VERBS.add("Train video classifiers, classify a file or a camera, or be the server of a split.")
def video(parser: Parser) -> Call:
    usages = "; ".join(f"{action} {usage}" for action, (usage, *_) in _ACTIONS.items())
    add = parser.add_argument
    add("action", choices=_ACTIONS, help=usages)
    add("paths", type=user_path, nargs="*", help="SOURCE is a file, /dev/videoN, or - for a pipe")
    add = parser.add_argument_group("train, on a folder a class or made-up clips").add_argument
    add("--out", type=user_path, metavar="DIR", help="gets a MODEL folder for each method")
    add("--method", choices=_METHODS, action="append", help="may be repeated (default: all)")
    add("--backbone", metavar="MODEL", help="a network for features (default: ResNet-18)")
    for name in ("--mean", "--std"):
        add(name, type=float, nargs=3, metavar=("R", "G", "B"), help="in place of the backbone's")
    add("--size", type=positive, metavar="N", help="of a frame (default: 112; made up, 64)")
    add("--frames", type=positive, metavar="N", help="in a window (default: 8)")
    add("--fps", type=amount, metavar="X", help="frames sampled a second (default: 5)")
    add("--epochs", type=positive, metavar="N", help="for slicing and Conv3D (default: 4)")
    add("--packing", choices=("frame-major", "channel-major"), help="for slicing")
    add("--seed", type=whole_number(0), metavar="N", help="for training and made-up clips")
    add = parser.add_argument_group("classify").add_argument
    add("--stride", type=positive, metavar="N", help="in frames (default: half a window)")
    add("--device", metavar="NAME", help="this one's name on the broker (default: device)")
    add("--int8", action="store_true", help="send a byte for each feature")
    add("--no-lz4", action="store_true", help="send the features uncompressed")
    add("--timeout", type=amount, metavar="SECONDS", help="until a window is lost (default: 5)")
    add = parser.add_argument_group("the broker, for classify and serve").add_argument
    add("--broker", metavar="HOST:PORT", help="without it, nothing is sent anywhere")
    add("--username", metavar="NAME", help="its password is in COOKBOOK_BROKER_PASSWORD")
    add("--tls", action="store_true", help="encrypt, and verify the broker's certificate")
    add("--ca-file", type=user_path, metavar="FILE", help="trust this authority; implies --tls")
    add("--topic", metavar="PREFIX", help="default: cookbook/video")

    def call(action: str, paths: list[Path], **flags: Any) -> Report | Iterable[Report]:
        usage, counts, needed, own = _ACTIONS[action]
        # An empty address is an error, and never a way to classify locally.
        given = {k: v for k, v in flags.items() if v or (k, v) == ("broker", "")}
        if foreign := sorted(flag.replace("_", "-") for flag in given.keys() - set(own)):
            raise InputError(f"--{foreign[0]} is not for '{action}'.", "Leave it out.")
        if len(paths) not in counts or (needed and not given.get(needed)):
            raise InputError("An argument is missing.", f"Use: cookbook video {action} {usage}")
        return job("video.jobs", action)(*paths, **given)

    return call


def _rate(text: str) -> float:
    with suppress(ValueError):
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < rate < 1:
            return rate
    raise argparse.ArgumentTypeError(f"needs a rate between 0 and 1, as 0.001, not {text!r}")
