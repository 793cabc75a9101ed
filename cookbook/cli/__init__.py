"""The `cookbook` command: arguments and printing only. Each verb imports its work when called."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Protocol

import cookbook
from cookbook.cli import (
    audit,
    bench,
    build,
    calibrate,
    compare,
    diff,
    drift,
    evaluate,
    export,
    health,
    identify,
    index,
    micro,
    monitor,
    prune,
    quantize,
    remember,
    run,
    schema,
    search,
    status,
    track,
    verify,
    video,
)
from cookbook.cli.output import complain
from cookbook.core.errors import CheckError, InputError, did_you_mean

__all__ = ["main"]


class Verb(Protocol):
    HELP: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, arguments: argparse.Namespace) -> int | None:
        """May return 1, for a check that failed or a difference that was found."""


_VERBS: dict[str, Verb] = {
    "index": index,
    "search": search,
    "status": status,
    "remember": remember,
    "prune": prune,
    "build": build,
    "export": export,
    "quantize": quantize,
    "micro": micro,
    "compare": compare,
    "audit": audit,
    "evaluate": evaluate,
    "diff": diff,
    "drift": drift,
    "health": health,
    "calibrate": calibrate,
    "verify": verify,
    "identify": identify,
    "monitor": monitor,
    "track": track,
    "video": video,
    "schema": schema,
    "run": run,
    "bench": bench,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for success, 1 for a failed check and 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # any name must print under any locale
            stream.reconfigure(errors="backslashreplace")
    # Pillow warns of odd EXIF and large pictures, which are handled, without naming the file.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    outcome = 0
    try:
        verb, arguments = _parsed(list(sys.argv[1:] if argv is None else argv))
        outcome = verb.run(arguments) or 0
        sys.stdout.flush()
    except InputError as error:
        complain(error)
        return 2
    except CheckError as error:
        complain(error)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is kept.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as in `cookbook status --files | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if not error.errno:
            raise
        where = f"{error.filename}: " if error.filename else ""
        complain(f"{where}{error.strerror}. Check the path, its permissions and the free space.")
        return 2
    return outcome


def _parsed(words: list[str]) -> tuple[Verb, argparse.Namespace]:
    parser = argparse.ArgumentParser(
        prog="cookbook",
        description="Put a PyTorch model on a device, and search your photos with it offline.",
    )
    parser.add_argument("--version", action="version", version=cookbook.__version__)
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    for name, verb in _VERBS.items():
        # No abbreviations: a flag added later would break the scripts that use them.
        options = verbs.add_parser(name, help=verb.HELP, description=verb.HELP, allow_abbrev=False)
        verb.add_arguments(options)
        options.add_argument("--json", action="store_true", help="print the result as JSON")

    if not words or words[0].startswith("-"):
        parser.parse_args(words or ["--help"])
    name, *rest = words
    if name not in _VERBS:
        raise InputError(f"There is no verb '{name}'.{did_you_mean(name, _VERBS)} See --help.")
    return _VERBS[name], verbs.choices[name].parse_intermixed_args(rest)
