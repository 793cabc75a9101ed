"""MNN, from ONNX."""

import re
import subprocess
import sys
from pathlib import Path

import onnx

from cookbook.backends.graph import Conversion
from cookbook.backends.onnxruntime.graphs import name_tensors
from cookbook.core.errors import CheckError
from cookbook.core.processes import add_to_log

# The mnnconvert command goes through MNN.tools, which runs pip and reports the machine's id.
_CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def keep_gelu_exact(graph: onnx.GraphProto) -> None:
    """MNN turns Gelu into its tanh form without a word. Spelled this way, it is left alone."""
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
            nodes.append(onnx.helper.make_node(kind, inputs, [output], output))
    if len(nodes) > len(graph.node):
        for name, value in ((half, 0.5), (root, 0.5**0.5)):
            graph.initializer.append(
                onnx.helper.make_tensor(name, onnx.TensorProto.FLOAT, [], [value])
            )
        del graph.node[:]
        graph.node.extend(nodes)


def keep_last_names(graph: onnx.GraphProto) -> None:
    """MNN names a layer for its output, so that a network's last would be called `output`."""
    ends = {end.name for end in graph.output}
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.output[0] in ends:
            nodes.append(
                onnx.helper.make_node("Identity", [node.name], node.output, node.output[0])
            )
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
    del model
    flags = ["-f", "ONNX", "--modelFile", "net.onnx"]
    if job.graph.settings.precision == "float16":
        flags.append("--fp16")
    run_converter(flags, job.graph.path, job.scratch, job.log)


def run_converter(flags: list[str], target: Path, scratch: Path, log: Path | None) -> None:
    flags = [*flags, "--bizCode", "cookbook", "--MNNModel", str(target.absolute())]
    command = [sys.executable, "-P", "-c", _CONVERT, *flags]
    child = subprocess.run(command, cwd=scratch, capture_output=True, check=False)
    said = (child.stdout + child.stderr).decode(errors="replace")
    if log:
        add_to_log(log, said)
    # It says what it cannot convert, and then ends normally.
    if unsupported := sorted(set(re.findall(r"Not Support:? *(.+)", said, re.IGNORECASE))):
        raise CheckError(f"MNN cannot convert {', '.join(map(str.strip, unsupported))}")
    if child.returncode or "Converted Success" not in said:
        raise CheckError(f"MNN's converter failed: {'; '.join(said.strip().splitlines()[-3:])}")
