"""The two expected failures. Any other exception is a bug, and keeps its traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

__all__ = ["CheckError", "InputError"]


class InputError(ValueError):
    """Something that the user can fix. The message names the cause and the fix."""


class CheckError(RuntimeError):
    """The work ran, and its result failed a check."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def newer_format(what: str, found: int, known: int) -> InputError:
    return InputError(
        f"{what} has format {found}, and this release reads formats up to {known}. "
        "It was left untouched. Upgrade edge-cookbook to open it."
    )


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("cookbook"):
            raise
        raise InputError(
            f"{purpose} needs the '{extra}' extra, and {error.name} is not installed. "
            f"In a clone of the project, run: pip install '.[{extra}]'"
        ) from error


def first_sentence(error: Exception) -> str:
    """Of another library's error, which may run to pages or say nothing."""
    return str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
