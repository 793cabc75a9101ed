"""ncnn through pnnx, from TorchScript or from ONNX."""

import json
import math
import re
import shutil
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import onnx
import pnnx
import torch

from cookbook.backends.graph import Conversion, Graph
from cookbook.backends.ncnn.runner import NO_BATCH, Line, read_param, write_param
from cookbook.backends.onnxruntime.graphs import name_tensors
from cookbook.core.errors import CheckError
from cookbook.core.processes import quietly, run_logged

_TYPES = {"float32": "f32", "int64": "i64", "int32": "i32", "bool": "bool"}
# The settings whose product is the number of a layer's weights.
_WEIGHT_COUNT = {"Convolution": [6], "Deconvolution": [6], "InnerProduct": [2], "Gemm": [8, 9]}
_WEIGHTED = (torch.nn.modules.conv._ConvNd, torch.nn.Linear)


class _PlainNormalize(torch.overrides.TorchFunctionMode):
    """Writes F.normalize out, because pnnx does not know the form in which torch traces it."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.nn.functional.normalize:
            (values,) = args
            length = torch.norm(values, kwargs["p"], kwargs["dim"], keepdim=True)
            return values / length.clamp(min=kwargs["eps"])
        return function(*args, **(kwargs or {}))


def convert(job: Conversion) -> None:
    """Run pnnx's program. Its Python wrapper fails on code that pnnx itself wrote."""
    graph, folder = job.graph, job.scratch
    if graph.settings.opset:
        model = job.onnx()
        name_tensors(model.graph)
        onnx.save(model, source := folder / "net.onnx")
        del model
    else:
        source = folder / "net.pt"
        with quietly(job.log), torch.no_grad(), _PlainNormalize():
            torch.jit.trace(job.module, tuple(job.examples), check_trace=False).save(str(source))
    shapes = ",".join(
        f"[{','.join(map(str, spec.shape))}]{_TYPES[spec.dtype.name]}"
        for spec in graph.inputs.values()
    )
    fp16 = int(graph.settings.precision == "float16")
    command = [pnnx.EXEC_PATH, source.name, f"inputshape={shapes}", f"fp16={fp16}"]
    status, printed = run_logged(command, job.log, folder)
    if status or not (folder / "net_ncnn.py").exists():
        raise CheckError(f"pnnx failed: {printed.last_lines(1)}")
    lines = read_param(folder / "net.ncnn.param")
    _refuse_unconverted(lines, printed.text)
    if job.module is not None:
        _name_layers(lines, job.module, job.examples)
    write_param(graph.path, lines)
    shutil.move(folder / "net.ncnn.bin", graph.path.with_suffix(".bin"))
    axes = _batch_axes((folder / "net_ncnn.py").read_text(), graph)
    graph.path.with_suffix(".json").write_text(json.dumps(axes, indent=2) + "\n")


def _refuse_unconverted(lines: list[Line], said: str) -> None:
    """Raise for an operator that pnnx left under its torch name, with only a warning."""
    left = sorted({line.operator for line in lines if re.search("[.:]", line.operator)})
    warnings = re.findall(r"^.*(?:not supported|unsupported).*$", said, re.MULTILINE | re.I)
    faults = [f"cannot convert {', '.join(left)}"] if left else []
    faults += [f"warns that {warning.strip('! ')}" for warning in dict.fromkeys(warnings)][:2]
    if faults:
        raise CheckError(f"pnnx {', and '.join(faults)}")


def _batch_axes(script: str, graph: Graph) -> dict[str, int]:
    """Return the axis that pnnx took for each tensor's batch. Only its example script says."""
    found = re.findall(r"\b((?:in|out)\d+)\.numpy\((?:\), )?batch_index=(\d+)", script)
    if len(found) != len(graph.inputs) + len(graph.outputs):
        raise CheckError("pnnx dropped an input or an output that is constant, unused or repeated")
    axes = {blob: int(axis) for blob, axis in found}
    for at, (name, spec) in enumerate(graph.inputs.items()):
        if len(spec.shape) > 5:
            raise CheckError(f"ncnn holds a batch and four dimensions, and '{name}' has more")
        if len(spec.shape) == 5 and axes[f"in{at}"] == NO_BATCH:
            axes[f"in{at}"] = 0
    return axes


def _name_layers(lines: list[Line], module: torch.nn.Module, examples: Sequence[Any]) -> None:
    """Replace pnnx's numbers by module names, for the layers whose weight counts line up."""
    called: list[tuple[str, int]] = []
    hooks = [
        part.register_forward_hook(lambda ran, *_, n=name: called.append((n, ran.weight.numel())))
        for name, part in module.named_modules()
        if isinstance(part, _WEIGHTED)
    ]
    with torch.no_grad():
        module(*examples)
    for hook in hooks:
        hook.remove()
    layers = [line for line in lines if _weight_count(line)]
    sizes = [size for _, size in called], [_weight_count(line) for line in layers]
    named: dict[str, Line] = {}
    for first, second, count in SequenceMatcher(None, *sizes, autojunk=False).get_matching_blocks():
        for (name, _), line in zip(called[first:], layers[second : second + count], strict=False):
            plain = re.sub(r"^(tower\.)+|\s", "", name)[-200:]
            named.setdefault(f"{plain}:{line.operator}", line)  # a module may run twice
    for name, line in named.items():
        line.name = name


def _weight_count(line: Line) -> int:
    kind = next(filter(line.operator.startswith, _WEIGHT_COUNT), None)
    return math.prod(map(line.number, _WEIGHT_COUNT[kind])) if kind else 0
