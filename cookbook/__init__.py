"""Edge Cookbook: from a PyTorch model to a bundle that runs on a device.

Each public name is imported when it is first used, so `import cookbook` loads no other package.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cookbook.bench.benchmark import benchmark as benchmark
    from cookbook.bundle.bundle import Bundle as Bundle
    from cookbook.core.errors import CheckError as CheckError
    from cookbook.core.errors import InputError as InputError
    from cookbook.library import Library as Library
    from cookbook.resolve import diff as diff
    from cookbook.resolve import load as load
    from cookbook.toolchain.build import build as build
    from cookbook.toolchain.distillation.distill import distill as distill
    from cookbook.toolchain.evaluation.audit import audit as audit
    from cookbook.toolchain.evaluation.compare import compare as compare
    from cookbook.toolchain.evaluation.drift import drift as drift
    from cookbook.toolchain.evaluation.evaluate import evaluate as evaluate
    from cookbook.toolchain.export import export as export
    from cookbook.toolchain.quantization.quantize import quantize as quantize

__version__ = "0.1.0"

_MODULES = {
    "export": "toolchain.export",
    "quantize": "toolchain.quantization.quantize",
    "build": "toolchain.build",
    "distill": "toolchain.distillation.distill",
    "load": "resolve",
    "Bundle": "bundle.bundle",
    "Library": "library",
    "compare": "toolchain.evaluation.compare",
    "audit": "toolchain.evaluation.audit",
    "evaluate": "toolchain.evaluation.evaluate",
    "benchmark": "bench.benchmark",
    "diff": "resolve",
    "drift": "toolchain.evaluation.drift",
    "InputError": "core.errors",
    "CheckError": "core.errors",
}

# Both libraries read these once, on import, and report home without them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if not TYPE_CHECKING:  # a type checker would take any misspelt name for a lazy one
    __all__ = [*_MODULES, "__version__"]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'cookbook' has no attribute '{name}'")
        return getattr(import_module(f"cookbook.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
