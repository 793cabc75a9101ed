"""Where the package runs, and which converters have no wheel there. The markers agree with this."""

import platform
import sys

_NO_WHEEL = {
    "litert_torch": sys.version_info >= (3, 14)
    or (sys.platform == "linux" and platform.machine() != "x86_64"),
    "tflite_micro": (sys.platform, platform.machine()) != ("linux", "x86_64"),
}


def no_wheel(module: str) -> str:
    """Return a sentence if a module cannot be installed here, and else nothing."""
    if not _NO_WHEEL.get(module):
        return ""
    here = f"{platform.system()} {platform.machine()} with Python {platform.python_version()}"
    return f"{module.replace('_', '-')} has no wheel for {here}."
