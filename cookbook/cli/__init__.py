"""The `cookbook` command. A verb parses its arguments, makes one call, and prints the result."""

import argparse
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cookbook
from cookbook.cli import library
from cookbook.cli.options import Verb, complain, show
from cookbook.core.display import Report
from cookbook.core.errors import CheckError, InputError, did_you_mean, reporting_os_errors

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command in this process, and return its exit status.

    Args:
        argv: The words after `cookbook`. By default, those of the command line.

    Returns:
        0 for success, 1 for a failed check, 2 for bad input and 130 after Ctrl-C.

    Example:
        main(["status", "--json"])
    """
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # any name must print under any locale
            stream.reconfigure(errors="backslashreplace")
    # Pillow warns of odd EXIF and large pictures, which are handled, without naming the file.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    status = 0
    try:
        with reporting_os_errors():
            call, keywords = _parsed(list(sys.argv[1:] if argv is None else argv))
            as_json = keywords.pop("json")
            result = call(**keywords, **({"as_json": as_json} if _takes_format(call) else {}))
            for report in [result] if isinstance(result, Report) else result:
                status = int(not report.ok)
                show(report, as_json=as_json)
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
    return status


def _takes_format(call: Callable[..., Any]) -> bool:
    return "as_json" in inspect.signature(call).parameters


def _verbs(first_word: str = "") -> dict[str, Verb]:
    """Return all verbs, or only the library's that is named: a search should start at once."""
    if first_word in library.VERBS:
        return {first_word: library.VERBS[first_word]}
    from cookbook.cli import applications, toolchain

    return {**library.VERBS, **toolchain.VERBS, **applications.VERBS}


def _parsed(words: list[str]) -> tuple[Callable[..., Any], dict[str, Any]]:
    known = _verbs(*words[:1])
    parser = argparse.ArgumentParser(
        prog="cookbook",
        description="Put a PyTorch model on a device, and search your photos with it offline.",
    )
    parser.add_argument("--version", action="version", version=cookbook.__version__)
    verbs, calls = parser.add_subparsers(metavar="VERB", required=True), {}
    for name, verb in known.items():
        # No abbreviations: a flag added later would break the scripts that use them.
        options = verbs.add_parser(name, help=verb.help, description=verb.help, allow_abbrev=False)
        calls[name] = verb.declare(options)
        options.add_argument("--json", action="store_true", help="print the result as JSON")
    if not words or words[0].startswith("-"):
        parser.parse_args(words or ["--help"])
    name, *rest = words
    if name not in known:
        raise InputError(f"There is no verb '{name}'.", f"{did_you_mean(name, known)} See --help.")
    return calls[name], vars(verbs.choices[name].parse_intermixed_args(rest))
