"""The files of one graph, for each runtime."""

from cookbook.core.tower import Runtime

TARGETS: dict[str, Runtime] = {
    "onnx": "onnxruntime",
    "ncnn": "ncnn",
    "mnn": "mnn",
    "tflite": "tflite",
}
_SUFFIXES = {
    "onnxruntime": (".onnx", ".onnx.data"),
    "ncnn": (".param", ".bin", ".json"),
    "mnn": (".mnn",),
    "tflite": (".tflite",),
    "tflite-micro": (".tflite",),
}


def graph_files(stem: str, runtime: Runtime) -> tuple[str, ...]:
    """First the one that a runtime is pointed at."""
    return tuple(stem + suffix for suffix in _SUFFIXES[runtime])
