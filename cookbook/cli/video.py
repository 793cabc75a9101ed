import argparse
from importlib import import_module

from cookbook.cli.options import amount, positive, user_path
from cookbook.core.errors import InputError
from cookbook.core.video_snapshot import METHODS

HELP = "Train video classifiers, classify a file or a camera, or be the server of a split."
_BROKER = ("broker", "username", "tls", "ca_file", "topic")
# Each action's usage, the counts of paths that it takes, and its flags.
_ACTIONS = {
    "train": (
        "[CLIPS] --out DIR",
        (0, 1),
        ("out", "method", "backbone", "size", "frames", "fps", "epochs", "packing", "mean", "std"),
    ),
    "classify": ("MODEL SOURCE", (2,), ("stride", *_BROKER, "device", "int8", "no_lz4", "timeout")),
    "serve": ("MODEL --broker HOST:PORT", (1,), _BROKER),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usages = "; ".join(f"{action} {usage}" for action, (usage, _, _) in _ACTIONS.items())
    parser.add_argument("action", choices=_ACTIONS, help=usages)
    parser.add_argument(
        "paths", type=user_path, nargs="*", help="SOURCE is a file, /dev/videoN, or - for a pipe"
    )
    add = parser.add_argument_group(
        "train, on a folder for each class or on made-up clips"
    ).add_argument
    add("--out", type=user_path, metavar="DIR", help="gets a MODEL folder for each method")
    add("--method", choices=METHODS, action="append", help="may be repeated (default: all)")
    add("--backbone", metavar="MODEL", help="a network for features (default: ResNet-18)")
    for name in ("--mean", "--std"):
        add(name, type=float, nargs=3, metavar=("R", "G", "B"), help="in place of the backbone's")
    add("--size", type=positive, metavar="N", help="of a frame (default: 112; made up, 64)")
    add("--frames", type=positive, metavar="N", help="in a window (default: 8)")
    add("--fps", type=amount, metavar="X", help="frames sampled a second (default: 5)")
    add("--epochs", type=positive, metavar="N", help="for slicing and Conv3D (default: 4)")
    add("--packing", choices=("frame-major", "channel-major"), help="for slicing")
    add = parser.add_argument_group("classify").add_argument
    add(
        "--stride", type=positive, metavar="N", help="frames between windows (default: half of one)"
    )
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


def run(arguments: argparse.Namespace) -> int | None:
    action = arguments.action
    usage, counts, own = _ACTIONS[action]
    for flag in sorted({flag for _, _, flags in _ACTIONS.values() for flag in flags} - set(own)):
        if getattr(arguments, flag):
            raise InputError(f"--{flag.replace('_', '-')} is not for '{action}'. Leave it out.")
    needed = {"train": arguments.out, "serve": arguments.broker}.get(action, True)
    if len(arguments.paths) not in counts or not needed:
        raise InputError(f"Give it as: cookbook video {action} {usage}")
    module = "video_train" if action == "train" else "video_stream"
    outcome: int | None = getattr(import_module(f"cookbook.cli.{module}"), action)(arguments)
    return outcome
