"""The header, the golden vectors and the self-test, compiled and run on the real interpreter."""

import ctypes
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import cookbook
from cookbook.micro.firmware_files import End
from cookbook.micro.fit import LARGEST_ARENA
from cookbook.micro.interpreter import Micro
from cookbook.micro.model_file import pack, unpack

from helpers import COOKBOOK, NETWORKS, run

pytestmark = pytest.mark.usefixtures("micro_wheel")
MODEL, MEAN, STD = f"{NETWORKS}:uneven", (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)
HEADERS = ("micro_interpreter", "micro_log", "micro_mutable_op_resolver", "system_setup")


@pytest.fixture(scope="module")
def made(micro_wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("firmware")
    words = [*COOKBOOK, "micro", MODEL, "--mean", *MEAN, "--std", *STD, "--json", "--out"]
    flags = {"plain": [], "camera": ["--channels-last", "--builtin-hardswish"]}
    reports = {
        name: json.loads(run([*words, folder / name, *flags[name]]).stdout) for name in flags
    }
    return folder, reports


class Tensor(ctypes.Structure):
    _fields_ = (
        ("raw", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
        ("scale", ctypes.c_float),
        ("zero_point", ctypes.c_int),
    )


def compiled(firmware, scratch, more=""):
    (include := scratch / "tensorflow/lite/micro").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("stand_in.h"), scratch)
    for name in HEADERS:
        (include / f"{name}.h").write_text('#include "stand_in.h"\n')
    (scratch / "more.cc").write_text(f'#include "model_data.h"\n{more}')
    sources = [*(f for f in firmware.glob("*.cc") if "hardswish" not in f.name), "more.cc"]
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-fno-gnu-unique"]
    run(["c++", *flags, "-I.", f"-I{firmware}", *sources, "-o", "program.so"], cwd=scratch)
    return ctypes.CDLL(str(scratch / "program.so"))


def main_of(program, data):
    """Run the program's main, with this model in the interpreter."""
    micro = Micro(data, LARGEST_ARENA)
    arrays, tensors = [micro.zeros(), micro.run(micro.zeros())], {}
    for side, ends in enumerate((micro.inputs, micro.outputs)):
        for at, (array, end) in enumerate(zip(arrays[side], ends, strict=True)):
            steps = end.quantization.scale[0], int(end.quantization.zeroPoint[0])
            tensors[side, at] = Tensor(array.ctypes.data, array.nbytes, *steps)

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t)
    def host_tensor(side, at):
        return ctypes.addressof(tensors[side, at])

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
    def host_invoke(_):
        for array, values in zip(arrays[1], micro.run(arrays[0]), strict=True):
            array[...] = values
        return 0

    for name, call in (("host_tensor", host_tensor), ("host_invoke", host_invoke)):
        ctypes.c_void_p.in_dll(program, name).value = ctypes.cast(call, ctypes.c_void_p).value
    return program.main()


@pytest.mark.parametrize(
    ("fault", "said"),
    [(None, "PASS"), ("weights", "values of output are wrong"), ("scale", "not as model_data.h")],
)
def test_the_self_test_passes_only_the_right_model(made, fault, said, tmp_path, capfd):
    model = unpack((made[0] / "camera" / "model.tflite").read_bytes())
    graph = model.subgraphs[0]
    if fault == "weights":
        weights = max(model.buffers, key=lambda each: 0 if each.data is None else len(each.data))
        weights.data = weights.data[::-1].copy()
    elif fault == "scale":
        steps = graph.tensors[graph.outputs[0]].quantization
        steps.zeroPoint = steps.zeroPoint + 1
    assert main_of(compiled(made[0] / "camera", tmp_path), pack(model)) == int(bool(fault))
    assert said in capfd.readouterr().out


def test_the_header_and_the_snapshot_say_what_the_file_takes(made, tmp_path):
    folder, more = (
        made[0] / "camera",
        'extern "C" int pixel(int p, int c) { return QuantizeModelPixel(p, c); }',
    )
    (details,) = Interpreter(str(folder / "model.tflite")).get_input_details()
    scale, zero_point = details["quantization"]
    snapshot = cookbook.load(folder).snapshot
    (stored,) = snapshot.inputs
    assert (stored.dtype, stored.scale, stored.zero_point) == ("int8", scale, zero_point)
    assert stored.shape == tuple(details["shape"]) == (1, 16, 16, 3)
    assert snapshot.graph.quantization.ranges and snapshot.graph.quantization.repair.scales
    described = f'kInt8, {scale:#.9g}f, {zero_point}, "NHWC", 4, {{1, 16, 16, 3}}, 768}}'
    assert described in (folder / "model_data.h").read_text()

    program = compiled(folder, tmp_path, more)
    found = [[program.pixel(pixel, channel) for channel in range(3)] for pixel in range(256)]
    exact = (np.arange(256)[:, None] / 255 - MEAN) / STD / scale + zero_point
    assert np.abs(found - exact.clip(-128, 127)).max() < 0.501


def test_the_cameras_file_runs_in_stock_litert_and_answers_alike(made):
    folder, reports = made
    plain, camera = (set(reports[name]["operators"]) for name in ("plain", "camera"))
    assert "TableHardSwish" in plain - camera and "HARD_SWISH" in camera - plain
    assert (
        reports["plain"]["operators"]["TRANSPOSE"]
        == reports["camera"]["operators"]["TRANSPOSE"] + 1
    )
    assert min(report["cosine_to_torch"] for report in reports.values()) > 0.99
    Interpreter(str(folder / "camera" / "model.tflite")).allocate_tensors()
    assert cookbook.compare(folder / "plain", folder / "camera").ok


def test_it_is_rebuilt_with_its_flags_and_its_repair(made, tmp_path):
    again = cookbook.build(made[0] / "camera" / "snapshot.json", out=tmp_path / "again")
    assert again.digests == cookbook.load(made[0] / "camera").digests


def test_a_plan_of_format_2_is_calibrated_again_as_it_was(cli, made, tmp_path):
    fields = json.loads((made[0] / "plain" / "snapshot.json").read_text()) | {"format": 2}
    fields["graph"]["quantization"] |= {"ranges": None, "calibration": None, "repair": None}
    for tensor in (*fields["inputs"], *fields["outputs"]):
        tensor |= {"dtype": "float32", "scale": None, "zero_point": None}
    (file := tmp_path / "old.json").write_text(json.dumps(fields))
    cli("build", file, "--out", tmp_path / "again")
    assert cli.json("diff", file, tmp_path / "again")["changes"] == []

    fields["graph"]["quantization"]["calibration_digest"] = "another"
    file.write_text(json.dumps(fields))
    assert "--calibration" in cli.refuses("build", file, "--out", tmp_path / "again")


def test_a_file_gets_the_flags_and_a_self_test_too(cli, made, tmp_path):
    flags = ["--channels-last", "--builtin-hardswish", "--out", tmp_path / "out"]
    report = cli.json("micro", made[0] / "plain" / "model.tflite", *flags)
    assert report["operators"] == made[1]["camera"]["operators"]
    data = (tmp_path / "out" / "model.tflite").read_bytes()
    assert main_of(compiled(tmp_path / "out", tmp_path), data) == 0
    assert "--channels-last" in cli.refuses("micro", tmp_path / "out" / "model.tflite", flags[0])


def test_a_tensors_name_stays_text_in_c(made, tmp_path):
    name = '"}; */ \\ ??/ \n%s é1'
    end = End(name, "int8", (1,), 0.5, 0).in_c()
    more = (
        f'constexpr ModelTensor kOdd = {end};\nextern "C" const char* odd() {{ return kOdd.name; }}'
    )
    program = compiled(made[0] / "camera", tmp_path, more)
    program.odd.restype = ctypes.c_char_p
    assert program.odd().decode() == name
