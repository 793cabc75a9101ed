"""A function that the user names as `file.py:function`."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cookbook.core.errors import InputError, did_you_mean, not_found


def is_function(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def load_function(reference: str) -> Callable[..., Any]:
    """Load the function. While it loads and runs, it can import the modules beside it."""
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise not_found("file", path)
    spec = importlib.util.spec_from_file_location(f"user_model_{path.stem}", path)
    assert spec and spec.loader
    code = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with _importing_from(path.parent), users_code(reference):
        spec.loader.exec_module(code)
    if not callable(function := getattr(code, name, None)):
        own = [key for key, value in vars(code).items() if callable(value)]
        raise InputError(f"{file} has no function '{name}'.", did_you_mean(name, own))

    def call(*arguments: object) -> Any:
        with _importing_from(path.parent), users_code(reference):
            return function(*arguments)

    return call


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def users_code(reference: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).name in reference]
        where = f", line {own[-1].lineno}" if own else ""
        cause = f"{reference}{where} raised {type(error).__name__}: {error}."
        raise InputError(cause, "Fix it in that file.") from error
