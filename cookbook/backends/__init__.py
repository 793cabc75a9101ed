"""The table of runtimes. Each has a folder beside this file, and nothing else names it.

A folder's modules are imported on demand, so a device needs only its own runtime:

runner.py     `open_graph` and `bare_call`; with a GPU `find_gpu`; with `config_file`, `app_config`
converter.py  `convert`, on the host
tracer.py     `steps` and `timings`, for `audit` and `compare --layers`. Optional
importer.py   `files_of` and `read`, for a file that something else wrote. Optional
quantizer.py  `QUANTIZER`, a subclass of `Quantizer`. Optional
editor.py     `EDITOR`, a subclass of `Editor`, to repair a CNN before it is rounded. Optional
"""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from cookbook.core.errors import InputError, needs_extra


@dataclass(frozen=True)
class Runtime:
    """What a runtime can do. The snapshot's validation and the commands' choices follow from it."""

    package: str  # its folder
    target: str | None  # its name after `--to`, if `export` makes its graphs
    suffixes: tuple[str, ...]  # of a graph's files, first the one that the runtime is pointed at
    extra: str  # that runs it
    host_extra: str = "convert"  # that converts and quantizes for it
    distributions: tuple[str, ...] = ()  # whose versions a snapshot records and the cache keys on
    modules: tuple[str, ...] = ()  # that run it. With none, its probes run at every load
    via: tuple[str, ...] = ("torch",)  # what its converter reads, the default first
    precisions: tuple[str, ...] = ("float32",)
    devices: tuple[str, ...] = ("cpu",)
    activations: tuple[str, ...] = ()  # its int8 schemes
    symmetric: bool | None = None  # whether static ranges must be, or must not be, centred on zero
    prefers_static: bool = False  # for a transformer too
    dynamic_per_tensor: bool = True  # whether dynamic int8 can have one scale for a layer's weights
    # The graph is the ONNX file itself, so dynamic shapes, merges and our int8 rewrites apply.
    runs_onnx: bool = False
    imports: bool = False  # whether it has an importer
    has_bytes: bool = True  # whether an input or an output may be uint8 or int8
    batch_is_implicit: bool = False  # the batch axis counts against no limit of dimensions
    config_file: str | None = None  # for an app, and for people to edit, so it has no checksum
    # Fully int8, with its ranges in the graph and torch's outputs as its probes.
    microcontroller: bool = False

    def files(self, stem: str) -> tuple[str, ...]:
        return tuple(stem + suffix for suffix in self.suffixes)

    def has(self, name: str) -> bool:
        return find_spec(f"{self.package}.{name}") is not None

    def module(self, name: str, purpose: str) -> ModuleType:
        """Import one of the folder's modules, naming the extra if a package is missing."""
        if not self.has(name):
            raise InputError(
                f"{purpose} is not supported, because this runtime has no {name}.",
                "Use the same model's bundle for another runtime.",
            )
        on_device = name == "runner" or (name in ("tracer", "importer") and not self.runs_onnx)
        with needs_extra(self.extra if on_device else self.host_extra, purpose):
            return import_module(f"{self.package}.{name}")


RUNTIMES = {
    "onnxruntime": Runtime(
        f"{__name__}.onnxruntime",
        target="onnx",
        suffixes=(".onnx", ".onnx.data"),
        extra="host",
        host_extra="host",
        modules=("onnxruntime",),
        via=("onnx",),
        precisions=("float32", "float16", "int8", "int4"),
        activations=("per_token", "per_token_after_gelu", "per_tensor", "static", "float"),
        runs_onnx=True,
        imports=True,
    ),
    "ncnn": Runtime(
        f"{__name__}.ncnn",
        target="ncnn",
        suffixes=(".param", ".bin", ".json"),
        extra="ncnn",
        distributions=("ncnn", "pnnx"),
        modules=("ncnn",),
        via=("torch", "onnx"),
        precisions=("float32", "float16", "bfloat16", "int8"),
        devices=("cpu", "vulkan"),
        activations=("static",),
        symmetric=True,
        prefers_static=True,
        has_bytes=False,
        batch_is_implicit=True,
        config_file="ncnn_config.ini",
    ),
    "mnn": Runtime(
        f"{__name__}.mnn",
        target="mnn",
        suffixes=(".mnn",),
        extra="mnn",
        distributions=("mnn",),
        modules=("MNN",),
        via=("onnx",),
        precisions=("float32", "float16", "int8"),
        activations=("static", "per_token"),
        symmetric=True,  # it takes a zero point, and then silently shifts a linear layer by it
        dynamic_per_tensor=False,
        has_bytes=False,
    ),
    "tflite": Runtime(
        f"{__name__}.tflite",
        target="tflite",
        suffixes=(".tflite",),
        extra="tflite",
        distributions=("ai-edge-litert", "litert-torch", "ai-edge-quantizer"),
        modules=("ai_edge_litert", "tflite_runtime"),
        precisions=("float32", "int8"),
        activations=("static", "per_token"),
        symmetric=False,
        imports=True,
    ),
    "executorch": Runtime(
        f"{__name__}.executorch",
        target="executorch",
        suffixes=(".pte",),
        extra="executorch",
        host_extra="executorch",
        distributions=("executorch",),
    ),
    "tflite-micro": Runtime(
        f"{__name__}.tflite_micro",
        target=None,
        suffixes=(".tflite",),
        extra="micro",
        distributions=("tflite-micro", "litert-torch", "ai-edge-quantizer"),
        precisions=("int8",),
        activations=("static",),
        microcontroller=True,
    ),
}


def export_targets() -> dict[str, str]:
    """Return each name that `--to` takes, with its runtime's name in a snapshot."""
    return {runtime.target: name for name, runtime in RUNTIMES.items() if runtime.target}


def usual_targets(*, or_installed: bool = False) -> dict[str, str]:
    """Return the `export_targets` that the extra `convert` brings, and any that was added."""
    return {
        target: name
        for target, name in export_targets().items()
        if RUNTIMES[name].host_extra in ("host", "convert") or (or_installed and find_spec(name))
    }
