"""Whole models, from torch or from a file, to the files for firmware."""

import json
import random

import numpy as np
import pytest

from cookbook.bundle.bundle import Bundle
from cookbook.cli import main
from cookbook.micro.fit import run_safely
from cookbook.micro.model_file import operator_name, unpack, with_builtin
from cookbook.micro.single_op import Scales, exact_hard_swish
from cookbook.micro.wheel import OPERATOR, REGISTERER, runtime
from cookbook.toolchain.micro import agreement_of_int8, run_in_litert
from cookbook.toolchain.models.resolve import resolve_model

from helpers import COOKBOOK, NETWORKS, run

pytestmark = pytest.mark.usefixtures("micro_wheel")
MOBILENET = "torchvision:mobilenet_v3_small"


@pytest.fixture(scope="module")
def mobilenet(micro_wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("micro") / "out"
    flags = ["--random-weights", "--out", folder, "--ram", 1024, "--flash", 4096, "--json"]
    flags += ["--no-repair"]  # so that every HardSwish stays one node
    return folder, json.loads(run([*COOKBOOK, "micro", MOBILENET, *flags]).stdout)


@pytest.mark.slow
def test_mobilenet_runs_on_our_operator_and_agrees_with_litert(mobilenet):
    folder, report = mobilenet
    assert report["fits"] and report["operators"]["TableHardSwish"] == 19
    assert not {"HARD_SWISH", "QUANTIZE", "DEQUANTIZE"} & set(report["operators"])
    data = (folder / "model.tflite").read_bytes()
    runner = Bundle.open(folder).part().graph.open(1)
    inputs = [
        runner.quantized(sample)
        for sample in resolve_model(f"{MOBILENET} (random)").network().sample(8)
    ]

    expected = run_in_litert(with_builtin(data), inputs)
    # With the builtin on both sides, only the two runtimes' own rounding differs.
    assert agreement_of_int8(expected, run_safely(with_builtin(data), inputs)).max_abs_error <= 1
    found = run_safely(data, inputs, report["arena_bytes"])
    assert agreement_of_int8(expected, found).cosine_min > 0.9
    assert len({row[0].tobytes() for row in found}) == 8
    for (ours,), (theirs,) in zip(found, expected, strict=True):
        assert ours.std() > 1 and ours.std() == pytest.approx(theirs.std(), rel=0.2)


@pytest.mark.slow
def test_each_of_our_nodes_is_exact_inside_the_network(mobilenet):
    """Random weights grow a step's difference, so the outputs alone could hide a fault."""
    folder, _ = mobilenet
    data, module = (folder / "model.tflite").read_bytes(), runtime()
    keeping = module.InterpreterConfig.kPreserveAllTensors
    interpreter = module.Interpreter.from_bytes(data, [REGISTERER], 2**26, keeping)
    part = Bundle.open(folder).part()
    interpreter.set_input(part.graph.open(1).quantized(part.probes[0])[0], 0)
    interpreter.invoke()

    model = unpack(data)
    graph, codes = model.subgraphs[0], model.operatorCodes
    ours = [node for node in graph.operators if operator_name(codes[node.opcodeIndex]) == OPERATOR]
    assert len(ours) == 19
    for node in ours:
        ends = int(node.inputs[0]), int(node.outputs[0])
        given, found = (interpreter.GetTensor(at, 0)["tensor_data"] for at in ends)
        steps = [graph.tensors[at].quantization for at in ends]
        scales = Scales(*(n for step in steps for n in (step.scale[0], int(step.zeroPoint[0]))))
        np.testing.assert_array_equal(found, exact_hard_swish(given, scales))
        assert len(np.unique(given)) > 10


@pytest.mark.slow
def test_the_c_array_is_the_model_and_all_is_aligned(mobilenet, tmp_path):
    folder, report = mobilenet
    data = (folder / "model.tflite").read_bytes()
    (tmp_path / "main.cc").write_text(
        "#include <cstdio>\nextern const unsigned char kModelData[];\n"
        f'int main() {{ fwrite(kModelData, 1, {len(data)}, fopen("copy", "wb")); fflush(0);'
        "return (unsigned long)kModelData % 16; }"
    )
    run(["c++", "main.cc", folder / "model_data.cc"], cwd=tmp_path)
    run(["./a.out"], cwd=tmp_path)
    assert (tmp_path / "copy").read_bytes() == data and len(data) == report["flash_bytes"]

    start = np.frombuffer(data, np.uint8).ctypes.data
    weights = [buffer.data for buffer in unpack(data).buffers if buffer.data is not None]
    assert len(weights) > 100 and all((w.ctypes.data - start) % 16 == 0 for w in weights)
    header = (folder / "model_data.h").read_text()
    assert "AddDepthwiseConv2D()" in header and "AddCustom(" in header
    assert header.count("resolver.Add") == len(report["operators"])
    assert (folder / "hardswish_op.cc").exists()


@pytest.mark.slow
def test_a_tflite_file_and_a_budget_that_it_misses(cli, mobilenet, tmp_path):
    folder, report = mobilenet
    (tmp_path / "mine.tflite").write_bytes(with_builtin((folder / "model.tflite").read_bytes()))
    command = ["micro", tmp_path / "mine.tflite", "--ram", 256, "--out", tmp_path / "out"]
    said = cli(*command, expect=1)
    assert "TableHardSwish (19)" in said and "of RAM, and the budget is 256" in said
    assert f"{report['arena_bytes']:,} bytes" in said and (tmp_path / "out/model_data.cc").exists()
    assert "in use" in cli.refuses(*command)


@pytest.fixture(scope="module")
def own(micro_wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    generator = np.random.default_rng(0)
    np.savez(
        folder / "in.npz",
        left=generator.normal(0, 2, (64, 6)),
        right=generator.normal(0, 2, (64, 1, 4)),
    )
    flags = ["--calibration", folder / "in.npz", "--out", folder / "out", "--json"]
    return folder, json.loads(run([*COOKBOOK, "micro", f"{NETWORKS}:two_sensors", *flags]).stdout)


def test_a_users_own_model_with_two_inputs(cli, own, exported, tmp_path):
    folder, report = own
    assert report["operators"]["TableHardSwish"] == 1 and report["cosine_to_torch"] > 0.99
    cli("compare", exported("two_sensors", "onnx").folder, folder / "out")
    cli("build", folder / "out", "--out", tmp_path / "again")
    assert Bundle.open(tmp_path / "again").digests == Bundle.open(folder / "out").digests
    command = ["micro", f"{NETWORKS}:two_sensors", "--out", tmp_path / "b"]
    assert "real inputs" in cli.refuses(*command)
    np.savez(tmp_path / "wrong.npz", left=np.zeros((4, 5)), right=np.zeros((4, 4)))
    assert "Give it as (1, 6)" in cli.refuses(*command, "--calibration", tmp_path / "wrong.npz")


@pytest.mark.slow
def test_it_is_rebuilt_from_its_snapshot(cli, mobilenet, tmp_path):
    cli("build", mobilenet[0], "--out", tmp_path / "again")
    assert Bundle.open(tmp_path / "again").digests == Bundle.open(mobilenet[0]).digests


def test_a_damaged_file_never_takes_python_down(cli, own, tmp_path):
    data, file = (own[0] / "out" / "model.tflite").read_bytes(), tmp_path / "a.tflite"
    for broken in (b"", b"no model at all", data[: len(data) // 2]):
        file.write_bytes(broken)
        assert "damaged" in cli.refuses("micro", file)
    chance, statuses = random.Random(0), set()
    for _ in range(20):  # a changed weight is another model, which only a checksum could tell
        at = chance.randrange(len(data))
        file.write_bytes(data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :])
        statuses.add(main(["micro", str(file)]))
    assert statuses == {0, 2}
