"""Arguments that several verbs share."""

import argparse
from pathlib import Path

from cookbook.core.locations import default_library


def user_path(text: str) -> Path:
    if not text:  # an unset shell variable must not mean the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    try:
        return Path(text).expanduser()
    except RuntimeError:  # starts with ~, but names no user
        return Path(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number, 1 or more, not {text!r}")
    return int(text)


def add_library(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--library",
        type=user_path,
        default=default_library(),
        metavar="DIR",
        help="the library's folder (default: %(default)s)",
    )
