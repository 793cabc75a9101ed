"""Layers in TFLite. Its Python interface gives no times."""

import re
from collections.abc import Iterator

from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import Step
from cookbook.backends.tflite.runner import OpResolverType, TfliteRunner


def open_unfused(graph: Graph) -> TfliteRunner:
    """Open it on the built-in kernels: the XNNPACK delegate would run many layers as one."""
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    options = {"experimental_preserve_all_tensors": True, "experimental_op_resolver_type": resolver}
    return TfliteRunner(graph, 1, **options)


def steps(graph: Graph, arrays: Arrays) -> Iterator[Step]:
    runner = open_unfused(graph)
    runner.run(arrays)
    interpreter = runner.interpreter
    names = {tensor["index"]: tensor["name"] for tensor in interpreter.get_tensor_details()}
    for operator in interpreter._get_ops_details():
        kind, outputs = operator["op_name"], operator["outputs"].tolist()
        writes = [(index, interpreter.get_tensor(index)) for index in outputs]
        name = f"{module_of(names[outputs[0]])}:{kind}"
        yield Step(name, kind, operator["inputs"].tolist(), writes)


def timings(graph: Graph, arrays: Arrays, threads: int) -> None:
    return None


def module_of(tensor: str) -> str:
    """Turn `Net/Sequential_features/Conv2d_0;` into `features.0`. Fused modules come last first."""
    paths = [path for path in tensor.split(";") if "/" in path]
    scopes = paths[-1].split("/")[1:] if paths else []
    names = [re.sub(r"^.*?\.?[A-Z][A-Za-z0-9]*_", "", scope) for scope in scopes]
    return re.sub(r"^(tower(\.|$))+", "", ".".join(names))
