"""Int8 on the real runtimes, through `cookbook quantize` and the quantizers behind it."""

import json

import numpy as np
import pytest

from cookbook.backends.agreement import sample_cosines
from cookbook.backends.ncnn import quantizer as for_ncnn
from cookbook.backends.onnxruntime import dynamic_int8 as int8
from cookbook.bundle.bundle import Bundle
from cookbook.toolchain.quantization.schemes import QuantOptions
from cookbook.toolchain.quantization.search import QuantizationSession, calibrated_scheme

RUNTIMES = ("onnx", "ncnn", "mnn", "tflite")
ONES = [{"x": np.ones((1, 64, 16, 16), np.float32)}]


def noise(count, seed):
    values = np.random.default_rng(seed).standard_normal((count, 1, 3, 16, 16), np.float32)
    return [{"pixels": sample} for sample in values]


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "inputs").mkdir()
    np.savez(tmp_path / "inputs" / "all.npz", pixels=[row["pixels"] for row in noise(64, 0)])
    return tmp_path / "inputs"


def outputs_of(bundle, samples):
    return list(map(bundle.part().graph.open(1).run, samples))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_budget_finds_the_planted_fault_and_holds_on_other_data(
    cli, exported, inputs, runtime, tmp_path
):
    source, out = exported("planted", runtime), tmp_path / "int8"
    words = ["quantize", source.folder, "--calibration", inputs, "--out", out, "--no-repair"]
    assert cli.json(*words)["drop"] > 5

    report = cli.json(*words, "--max-drop", 0.3, "--keep-float", "head")
    assert report["met"] and report["metric"] == "cosine" and 0 < report["drop"] <= 0.3
    assert report["samples"] == {"calibration": 16, "held_out": 48}
    assert sorted(report["pinned"]) == ["head.boxes", "head.classes"] and report["layers"] == 6
    assert set(report["float_layers"]) - {"loud", *report["pinned"]} == {"victim"}
    assert report["size_mb"] <= report["float_size_mb"]
    assert (tmp_path / "int8.sensitivity.png").read_bytes().startswith(b"\x89PNG")

    made, fresh = Bundle.open(out), noise(32, 1)
    assert made.snapshot.graph.precision == "int8"
    assert made.snapshot.feature_version != source.snapshot.feature_version
    assert (
        0.995 < sample_cosines(outputs_of(made, fresh), outputs_of(source, fresh)).mean() < 1 - 1e-6
    )


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_build_replays_the_plan_without_the_data(cli, exported, inputs, runtime, tmp_path):
    out, again = tmp_path / "int8", tmp_path / "again"
    source = exported("uneven", runtime).folder
    cli("quantize", source, "--calibration", inputs, "--keep-float", "exc*", "--out", out)
    cli("build", out / "snapshot.json", "--out", again)
    assert cli.json("diff", out, again)["changes"] == []
    assert cli.json("compare", out, again)["max_abs_error"] == 0
    assert Bundle.open(out).snapshot.graph.quantization.repair.scales


SCHEMES = [
    *(
        (runtime, QuantOptions(method=method))
        for runtime in RUNTIMES
        for method in ("percentile", "kl")
    ),
    *((runtime, QuantOptions(per_tensor=True)) for runtime in RUNTIMES),
    *((runtime, QuantOptions("dynamic")) for runtime in ("onnx", "mnn", "tflite")),
    ("onnx", QuantOptions(symmetric=True)),
    ("onnx", QuantOptions(weight_bits=8)),
    ("onnx", QuantOptions(weight_bits=4)),
]


@pytest.mark.parametrize(("runtime", "options"), SCHEMES, ids=str)
def test_each_scheme_is_near_float_and_is_not_float(exported, runtime, options):
    session, fresh = QuantizationSession(exported("planted", runtime).part().graph), noise(8, 1)
    plan = calibrated_scheme(session, options, noise(64, 0)).changed(
        float_layers=["loud", "victim"]
    )
    cosine = sample_cosines(session.run(plan, fresh), session.run(None, fresh)).mean()
    assert (0.97 if options.weight_bits == 4 else 0.995) < cosine < 1 - 1e-6


def largest_sums_err_by(exported, runtime, options, network="all_ones"):
    session = QuantizationSession(exported(network, runtime).part().graph)
    assert len(session.layers) == 2
    (found,), (exact,) = (
        session.run(p, ONES) for p in (calibrated_scheme(session, options, ONES), None)
    )
    return max(np.abs(found[name] / exact[name] - 1).max() for name in exact)


@pytest.mark.parametrize(
    ("runtime", "options"),
    [
        *((runtime, QuantOptions("static")) for runtime in RUNTIMES),
        *((runtime, QuantOptions("dynamic")) for runtime in ("onnx", "mnn", "tflite")),
        ("onnx", QuantOptions("static", weight_bits=8)),
    ],
    ids=str,
)
def test_the_largest_sums_neither_saturate_nor_wrap(exported, runtime, options):
    assert largest_sums_err_by(exported, runtime, options) < 0.02


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_nor_do_those_of_a_repaired_cnn(exported, runtime):
    assert largest_sums_err_by(exported, runtime, QuantOptions(), "all_ones_by_pixel") < 0.02


def test_ncnn_would_wrap_round_without_its_guard(exported, monkeypatch):
    monkeypatch.setattr(for_ncnn, "_LARGEST_WINOGRAD_SUM", 2**62)
    assert largest_sums_err_by(exported, "ncnn", QuantOptions("static")) > 0.5


def test_stored_weights_cannot_overflow_a_pair_in_16_bits():
    for bits in (7, 8):
        largest = 2 ** (bits - 1) - 1
        stored, _ = int8.as_stored(np.int8([largest, -largest]), bits)
        assert stored.dtype == np.uint8 or 2 * 255 * int(stored.max()) < 2**15


def test_an_impossible_budget_gives_the_best_reached_and_no_bundle(cli, exported, inputs, tmp_path):
    words = ["quantize", exported("planted", "onnx").folder, "--calibration", inputs, "--json"]
    words += ["--no-repair"]
    words += ["--out", tmp_path / "int8"]
    report = json.loads(cli(*words, "--max-drop", 0, expect=1))
    assert not report["met"] and report["bundle"] is None and not (tmp_path / "int8").exists()
    assert 0 < report["drop"] == min(report["tried"].values())
    assert f"--max-drop {report['drop']}" in cli.err
    assert json.loads(cli(*words, "--max-drop", report["drop"]))["met"]
    capped = json.loads(cli(*words, "--max-drop", 1, "--max-float", 10, expect=1))
    assert "victim" not in capped["float_layers"]


def test_the_users_own_metric(cli, exported, inputs, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def boxes(outputs, reference, files):\n"
        "    assert len(outputs) == len(reference) == len(files) == 48\n"
        "    pairs = [(a['output_1'], b['output_1']) for a, b in zip(outputs, reference)]\n"
        "    return 100 - 100 * max(abs(a - b).max() / abs(b).max() for a, b in pairs)\n"
        "def broken(outputs, reference, files):\n"
        "    return outputs['mAP']\n"
    )
    words = ["quantize", exported("planted", "onnx").folder, "--calibration", inputs]
    words += ["--out", tmp_path / "int8", "--no-repair", "--max-drop", 15, "--metric"]
    report = cli.json(*words, f"{tmp_path}/mine.py:boxes")
    assert report["float_score"] == 100 and report["tried"]["0"] > 15 >= report["drop"]
    assert report["drop_interval"] is None and "victim" in report["float_layers"]
    assert "line 6" in cli.refuses(*words, f"{tmp_path}/mine.py:broken")


@pytest.mark.parametrize(
    ("runtime", "flags", "said"),
    [
        ("onnx", ["--keep-float", "haed"], "No layer matches"),
        ("onnx", ["--keep-float", "*"], "nothing is left"),
        ("onnx", ["--metric", "cosin"], "cosine"),
        ("onnx", ["--metric", "top-1"], "--labels"),
        ("onnx", ["--metric", "recall"], "photo search"),
        ("onnx", ["--activations", "dynamic", "--method", "kl"], "static"),
        ("onnx", ["--plot", "scan.png"], "--max-drop"),
        ("ncnn", ["--activations", "dynamic"], "static"),
        ("mnn", ["--weight-bits", "4"], "precision"),
        ("tflite", ["--symmetric"], "never symmetric"),
    ],
)
def test_what_cannot_be_done_is_refused(cli, exported, inputs, runtime, flags, said, tmp_path):
    source = exported("planted", runtime).folder
    words = ["quantize", source, "--calibration", inputs, "--out", tmp_path / "int8", *flags]
    assert said in cli.refuses(*words) and not (tmp_path / "int8").exists()


def test_the_float_bundle_is_never_replaced_or_rounded_twice(cli, exported, inputs, tmp_path):
    source, out = exported("planted", "onnx").folder, tmp_path / "int8"
    assert "lost" in cli.refuses("quantize", source, "--calibration", inputs, "--out", source)
    cli("quantize", source, "--calibration", inputs, "--out", out)
    assert "float32" in cli.refuses(
        "quantize", out, "--calibration", inputs, "--out", tmp_path / "b"
    )


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_linear_layers_over_tokens(cli, exported, runtime, tmp_path):
    source, out = exported("standard_block", runtime), tmp_path / "int8"
    np.savez(tmp_path / "inputs.npz", np.random.default_rng(0).standard_normal((16, 6, 8)))
    report = cli.json("quantize", source.folder, "--calibration", tmp_path, "--out", out)
    assert report["layers"] == 2 and not report["float_layers"] and 0 < report["drop"] < 0.1
    plan = Bundle.open(out).snapshot.graph.quantization
    assert plan.activations == ("static" if runtime == "ncnn" else "per_token")
