"""Loading our operator into the interpreter of the tflite-micro wheel."""

import ctypes
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from cookbook.core.cache import package_versions
from cookbook.core.errors import InputError

VERSION = "0.dev20261023182759"  # the one whose layout host/wheel_api.h describes
OPERATOR = "TableHardSwish"
REGISTERER = "RegisterTableHardSwish"


@cache
def runtime() -> Any:
    """Return the wheel's `runtime` module, once our library is linked against it."""
    _check_version()
    module = import_module("tflite_micro").runtime
    built = next(Path(__file__).parent.glob("_operator*.so"), None)
    if not built:
        raise InputError(
            "The operator was not compiled when edge-cookbook was installed.",
            "Install a C++ compiler, and then the package again.",
        )
    try:
        for library in (module._runtime.__file__, built):  # ours calls into the wheel's
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise InputError(f"The operator does not fit this tflite-micro: {error}.") from error
    return module


def schema() -> Any:
    _check_version()
    return import_module("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")


@cache
def _check_version() -> None:
    if (found := package_versions(["tflite-micro"]).get("tflite-micro")) != VERSION:
        raise InputError(
            f"This needs tflite-micro {VERSION}, whose private layout the operator relies on, and "
            f"{found or 'none'} is installed.",
            "On Linux x86-64, in a clone of the project, run: pip install '.[micro]'",
        )
