"""The two expected failures. Any other exception is a bug, and keeps its traceback."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

from cookbook.core.platforms import no_wheel

__all__ = ["CheckError", "InputError"]


class CookbookError(Exception):
    """An expected failure. Its message is its fields joined, so no caller need parse one."""

    def __init__(self, cause: object = "", fix: str = "", *, log: Path | None = None) -> None:
        self.cause, self.fix, self.log = str(cause), fix.strip(), log
        where = f"The log is {log}" if log else ""
        super().__init__(" ".join(filter(None, (self.cause, self.fix, where))))

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process boundaries, and a subclass may have another signature.
        return type(self).__new__, (type(self), *self.args), vars(self)


class InputError(CookbookError, ValueError):
    """Bad input, which the caller can fix. It is a `ValueError`.

    Attributes:
        cause: What is wrong.
        fix: What to do about it. Empty where the cause says it all.
        log: The file with a converter's full output, or None.
    """


class CheckError(CookbookError, RuntimeError):
    """The work ran, and its result failed a check. It is a `RuntimeError`.

    Attributes:
        cause: Which check failed.
        fix: What to try, if anything is known.
        log: The file with a converter's full output, or None.
    """


class DamagedError(InputError):
    """A file is missing, or is not the one that was written."""


class NewerFormatError(InputError):
    """A later release wrote the file."""


@contextmanager
def reporting_os_errors() -> Iterator[None]:
    """Raise a missing file, a permission or a full disk as an `InputError`. Also a decorator."""
    try:
        yield
    except OSError as error:
        if not error.errno or isinstance(error, BrokenPipeError):
            raise
        where = f"{error.filename}: " if error.filename else ""
        fix = "Check the path, its permissions and the free space."
        raise InputError(f"{where}{error.strerror}.", fix) from error


def check_at_least(least: int, **values: float | None) -> None:
    """Refuse a keyword whose value is given and is not a finite number of `least` or more."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, Real) and least <= value < math.inf):
            raise InputError(f"{name} is {value!r}.", f"Give a number, {least} or more.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        fix = f"{did_you_mean(str(value), choices)} Choose from {', '.join(choices)}."
        raise InputError(f"There is no {name} '{value}'.", fix)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest known word, or "" if none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def newer_format(what: str, found: int, known: int) -> InputError:
    return NewerFormatError(
        f"{what} has format {found}, and this release reads formats up to {known}.",
        "It was left untouched. Upgrade edge-cookbook to open it.",
    )


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("cookbook"):
            raise
        if lack := no_wheel(error.name or ""):
            fix = "Do this on Linux x86-64 with Python 3.11, and copy the result here."
            raise InputError(f"{purpose} is not possible here: {lack}", fix) from error
        raise InputError(
            f"{purpose} needs the '{extra}' extra, and {error.name} is not installed.",
            f"In a clone of the project, run: pip install '.[{extra}]'",
        ) from error


def first_line(error: BaseException | str) -> str:
    return str(error).strip().partition("\n")[0]


def first_sentence(error: Exception | str) -> str:
    """Shorten another library's error, which may run to pages or say nothing."""
    return first_line(error).partition(". ")[0] or type(error).__name__


def not_found(kind: str, path: Path) -> InputError:
    return InputError(f"There is no {kind} {path}.", similar_path(path) or "Check the path.")


def too_large(origin: object, limit_mb: int, fix: str = "Is it the right file?") -> InputError:
    return InputError(f"{origin} is over the limit of {limit_mb} MB.", fix)


def similar_path(path: Path) -> str:
    """Return a sentence that suggests what a mistyped path meant, or ""."""
    while not path.parent.exists() and path.parent != path:
        path = path.parent
    try:
        return did_you_mean(path.name, (sibling.name for sibling in path.parent.iterdir()))
    except OSError:
        return ""
