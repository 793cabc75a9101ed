"""Arguments that several verbs share."""

import argparse
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from cookbook.core.locations import default_library


def user_path(text: str) -> Path:
    if not text:  # an unset shell variable must not mean the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    try:
        return Path(text).expanduser()
    except RuntimeError:  # starts with ~, but names no user
        return Path(text)


def whole_number(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"needs a whole number, {least} or more, not {text!r}")
        return int(text)

    return read


def number(wanted: str, fits: Callable[[float], bool]) -> Callable[[str], float]:
    def read(text: str) -> float:
        with suppress(ValueError):
            if math.isfinite(float(text)) and fits(float(text)):
                return float(text)
        raise argparse.ArgumentTypeError(f"needs {wanted}, not {text!r}")

    return read


def between(least: float, most: float) -> Callable[[str], float]:
    return number(f"a number from {least} to {most}", lambda value: least <= value <= most)


positive = whole_number(1)
amount = number("a number above 0", lambda value: value > 0)


def iso_date(text: str) -> date:
    with suppress(ValueError):
        if 1900 <= (day := date.fromisoformat(text)).year <= 2200:
            return day
    raise argparse.ArgumentTypeError(f"needs a date from 1900 to 2200, as 2025-06-07, not {text!r}")


def month_day(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(?:\d{4}-)?(\d\d?)-(\d\d?)", text.strip()):
        with suppress(ValueError):
            day = date(2000, int(match[1]), int(match[2]))  # a leap year
            return day.month, day.day
    raise argparse.ArgumentTypeError(f"needs the month and then the day, as 06-07, not {text!r}")


def add_library(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--library",
        type=user_path,
        default=default_library(),
        metavar="DIR",
        help="the library's folder (default: %(default)s)",
    )


def add_record(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=user_path, metavar="FILE", help="also write a snapshot with the results"
    )


def add_picture(parser: argparse.ArgumentParser) -> None:
    picture = parser.add_argument_group("preprocessing, in place of the checkpoint's")
    for name in ("--mean", "--std"):
        picture.add_argument(name, type=float, nargs=3, metavar=("R", "G", "B"), help="of 0 to 1")
    picture.add_argument("--size", type=positive, metavar="N", help="the input's width and height")
    picture.add_argument(
        "--shorter-side", type=positive, metavar="N", help="resize to this, and crop the centre"
    )
    picture.add_argument("--filter", choices=("nearest", "bilinear", "bicubic", "lanczos"))


def picture_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(arguments, name) for name in ("mean", "std", "shorter_side", "filter")}
    flags |= dict.fromkeys(("width", "height"), arguments.size)
    return {name: value for name, value in flags.items() if value is not None}
