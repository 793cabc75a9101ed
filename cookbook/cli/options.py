"""What verbs share: their registry, common arguments, and printing."""

import argparse
import json
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from cookbook.core.cache import default_library
from cookbook.core.display import Report
from cookbook.core.files import to_path
from cookbook.core.progress import announce

Parser = argparse.ArgumentParser
# It takes the arguments as keywords, and `as_json` if it declares that. It may yield many reports.
Call = Callable[..., Report | Iterable[Report]]


class Verb(NamedTuple):
    help: str
    declare: Callable[[Parser], Call]  # adds the arguments, and returns what runs with them


class Verbs(dict[str, Verb]):
    def add(self, help_text: str) -> Callable[[Callable[[Parser], Call]], None]:
        def register(declare: Callable[[Parser], Call]) -> None:
            self[declare.__name__] = Verb(help_text, declare)

        return register


def job(module: str, name: str) -> Call:
    """Return a function of the package that is imported only when its verb runs."""
    path = f"cookbook.{module}"
    return lambda *words, **keywords: getattr(import_module(path), name)(*words, **keywords)


def show(report: Report, *, as_json: bool) -> None:
    """Print a result to stdout. Everything passes through JSON or `printable`."""
    if text := json.dumps(report.as_json(), allow_nan=False) if as_json else str(report):
        print(text, flush=True)


def complain(message: object) -> None:
    announce(f"error: {message}")


def user_path(text: str) -> Path:
    if not text:  # an unset shell variable must not mean the current folder
        raise argparse.ArgumentTypeError("the path is empty")
    return to_path(text)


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


def add_path(parser: Any, name: str, metavar: str, text: str | None = None, **more: Any) -> None:
    parser.add_argument(name, type=user_path, metavar=metavar, help=text, **more)


def add_library(parser: Parser) -> None:
    text = "the library's folder (default: %(default)s)"
    add_path(parser, "--library", "DIR", text, default=default_library())


def add_record(parser: Parser) -> None:
    add_path(parser, "--out", "FILE", "also write a snapshot with the results")


def add_picture(parser: Parser) -> None:
    add = parser.add_argument_group("preprocessing, in place of the checkpoint's").add_argument
    for name in ("--mean", "--std"):
        add(name, type=float, nargs=3, metavar=("R", "G", "B"), help="for pixels from 0 to 1")
    add("--size", type=positive, metavar="N", help="the input's width and height")
    add("--shorter-side", type=positive, metavar="N", help="resize to this, and crop the centre")
    add("--filter", choices=("nearest", "bilinear", "bicubic", "lanczos"))


def add_threshold(parser: Parser) -> None:
    add_path(parser, "--threshold", "FILE", "from calibrate", required=True)


def add_matcher(parser: Parser) -> None:
    add_path(parser, "--threshold", "FILE", "from calibrate (default: a faces bundle's own)")
    parser.add_argument("--bundle", default="features", help="such as faces (default: %(default)s)")


def add_origin(parser: Parser, bundle_help: str) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--bundle", help=bundle_help)
    add("--feature-version", metavar="TEXT", help="for scores of a model that has no bundle")
