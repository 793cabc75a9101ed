"""MNN, from ONNX."""

import re
import sys
from pathlib import Path

import onnx
from onnx import helper

from cookbook.backends.graph import Conversion
from cookbook.backends.onnxruntime.graphs import name_tensors
from cookbook.core.errors import CheckError
from cookbook.core.processes import run_logged

# The mnnconvert command goes through MNN.tools, which runs pip and reports the machine's id.
_CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def keep_gelu_exact(graph: onnx.GraphProto) -> None:
    """Write each Gelu out with Erf, because MNN silently turns the operator into its tanh form."""
    half, root = "gelu/half", "gelu/root of a half"
    nodes = []
    for node in graph.node:
        if node.op_type != "Gelu" or any(a.s == b"tanh" for a in node.attribute):
            nodes.append(node)
            continue
        source, name = node.input[0], node.name
        for kind, inputs, output in (
            ("Mul", [source, root], f"{name}/scaled"),
            ("Erf", [f"{name}/scaled"], f"{name}/erf"),
            ("Mul", [f"{name}/erf", half], f"{name}/halved"),
            ("Add", [f"{name}/halved", half], f"{name}/gate"),
            ("Mul", [source, f"{name}/gate"], node.output[0]),
        ):
            nodes.append(helper.make_node(kind, inputs, [output], output))
    if len(nodes) > len(graph.node):
        for name, value in ((half, 0.5), (root, 0.5**0.5)):
            graph.initializer.append(helper.make_tensor(name, onnx.TensorProto.FLOAT, [], [value]))
        del graph.node[:]
        graph.node.extend(nodes)


def keep_last_names(graph: onnx.GraphProto) -> None:
    """Add an Identity after each last layer, which MNN would otherwise name `output`."""
    ends = {end.name for end in graph.output}
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.output[0] in ends:
            nodes.append(helper.make_node("Identity", [node.name], node.output, node.output[0]))
            node.output[0] = node.name
    del graph.node[:]
    graph.node.extend(nodes)


def convert(job: Conversion) -> None:
    job.graph.runner_module()  # names the extra if MNN is not installed
    model = job.onnx()
    name_tensors(model.graph)
    keep_gelu_exact(model.graph)
    keep_last_names(model.graph)
    onnx.save(model, job.scratch / "net.onnx")
    flags = ["-f", "ONNX", "--modelFile", "net.onnx"]
    if any(node.op_type in ("LSTM", "GRU") for node in model.graph.node):
        flags.append("--useOriginRNNImpl")  # otherwise a loop, which a session cannot run
    del model
    if job.graph.settings.precision == "float16":
        flags.append("--fp16")
    run_converter(flags, job.graph.path, job.scratch, job.log)


def run_converter(flags: list[str], target: Path, scratch: Path, log: Path | None) -> None:
    flags = [*flags, "--bizCode", "cookbook", "--MNNModel", str(target.absolute())]
    status, printed = run_logged([sys.executable, "-P", "-c", _CONVERT, *flags], log, scratch)
    # It says what it cannot convert, and then ends normally.
    if unsupported := sorted(set(re.findall(r"Not Support:? *(.+)", printed.text, re.I))):
        raise CheckError(f"MNN cannot convert {', '.join(map(str.strip, unsupported))}")
    if status or "Converted Success" not in printed.text:
        raise CheckError(f"MNN's converter failed: {printed.last_lines(3)}")
