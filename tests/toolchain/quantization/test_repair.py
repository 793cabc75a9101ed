"""Evening out a CNN's channels before int8, on the real runtimes."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cookbook
from cookbook.backends.agreement import cosine_loss
from cookbook.backends.config import Repair
from cookbook.backends.onnxruntime.tracer import timings
from cookbook.backends.tflite import quantizer as for_tflite
from cookbook.toolchain.demo import demo_folder
from cookbook.toolchain.quantization.schemes import QuantOptions, calibrate
from cookbook.toolchain.quantization.search import QuantizationSession, calibrated_scheme

from networks import uneven

RUNTIMES = ("onnx", "ncnn", "mnn", "tflite")
SMALL, LARGE = "timm:mobilenetv3_small_100.lamb_in1k", "timm:mobilenetv3_large_100.ra_in1k"


def noise(count, seed):
    values = np.random.default_rng(seed).standard_normal((count, 1, 3, 16, 16), np.float32)
    return [{"pixels": sample} for sample in values]


TUNING, FRESH = noise(32, 0), noise(16, 1)


def planned(exported, runtime, network="uneven", **options):
    session = QuantizationSession(exported(network, runtime).part().graph)
    return session, calibrated_scheme(session, QuantOptions(**options), TUNING)


def loss(session, plan):
    return cosine_loss(session.run(plan, FRESH), session.run(None, FRESH))


@pytest.mark.parametrize("network", ["uneven", "planted"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_it_changes_nothing_in_float_and_saves_int8(exported, runtime, network):
    session, plan = planned(exported, runtime, network)
    with session.repaired(plan.changed(float_layers=set(session.layers))) as (graph, quantizer):
        assert list(quantizer.layers) == list(session.layers)
        found = list(map(graph.open(1).run, FRESH))
    assert cosine_loss(found, session.run(None, FRESH)) < 1e-6

    unrepaired = loss(*planned(exported, runtime, network, repair=False))
    assert 1e-6 < loss(session, plan) < min(0.005, unrepaired / 10)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_what_a_scale_cannot_pass_is_left_alone(exported, runtime, capsys):
    session = QuantizationSession(exported("awkward_cnn", runtime).part().graph)
    samples = [{"x": np.concatenate([a["pixels"], b["pixels"]])} for a, b in pairwise(TUNING)]
    plan = calibrated_scheme(session, QuantOptions(), samples[8:])
    assert plan.repair and "rounded as it is" not in capsys.readouterr().err
    assert cosine_loss(session.run(plan, samples[:7]), session.run(None, samples[:7])) < 0.01


@pytest.mark.parametrize("runtime", ["onnx", "ncnn", "mnn"])
def test_an_older_exporters_file_is_repaired_too(runtime, tmp_path):
    torch.manual_seed(0)
    module, examples = uneven()
    options = {"dynamo": False, "opset_version": 13, "input_names": ["pixels"]}
    torch.onnx.export(module.eval(), examples, tmp_path / "old.onnx", **options)
    source = cookbook.export(tmp_path / "old.onnx", to=runtime, out=tmp_path / "float")
    session = QuantizationSession(source.part().graph)
    assert loss(session, calibrated_scheme(session, QuantOptions(), TUNING)) < 0.005


def test_onnx_runtime_is_left_no_float_island(exported, tmp_path):
    session, plan = planned(exported, "onnx")
    used = Counter(each.operator for each in timings(session.write(plan, tmp_path), FRESH[0], 1))
    assert (used.pop("QuantizeLinear"), used.pop("DequantizeLinear")) == (1, 1)
    assert used.pop("Transpose") <= 2 and all(name.startswith("QLinear") for name in used)


def test_tflite_would_turn_a_dead_channels_bias_round_without_its_guard(exported, monkeypatch):
    session, plan = planned(exported, "tflite")
    guarded = loss(session, plan)
    monkeypatch.setattr(for_tflite, "MOST_BIAS_STEPS", 2.0**100)
    assert loss(session, plan) > 3 * guarded


def test_a_repair_that_would_change_the_outputs_is_dropped_aloud(exported, monkeypatch, capsys):
    monkeypatch.setattr("cookbook.backends.ncnn.editor.NcnnEditor.open_gate", lambda *_: None)
    assert planned(exported, "ncnn")[1].repair is None
    assert "rounded as it is" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["name", "channels", "base64"])
def test_a_repair_for_another_graph_is_refused(cli, exported, fault, tmp_path):
    made = cookbook.quantize(exported("uneven", "ncnn"), calibration=TUNING, out=tmp_path / "int8")
    fields = json.loads((made.folder / "snapshot.json").read_text())
    group = fields["graph"]["quantization"]["repair"]["scales"][0]
    group[:] = {"name": [["nothing"], group[1]], "channels": [group[0], "AAAA"]}.get(
        fault, [group[0], "?"]
    )
    (file := tmp_path / "edited.json").write_text(json.dumps(fields))
    said = cli.refuses("build", file, "--out", tmp_path / "again")
    assert ("repair.scales" if fault == "base64" else "another graph") in said


@given(st.lists(st.floats(1e-4, 1), min_size=1), st.lists(st.floats(-100, 100), min_size=1))
def test_it_is_stored_closely_and_reads_back_the_same(scales, shifts):
    repair = Repair.of([(["a", "b"], np.array(scales))], {"layer": np.array(shifts)})
    assert Repair.model_validate_json(repair.model_dump_json()) == repair
    assert repair.tensor_scales()["b"] == pytest.approx(scales, rel=0.025)
    assert repair.bias_shifts()["layer"] == pytest.approx(shifts, rel=1e-3, abs=1e-7)


def test_auto_clips_a_large_map_and_leaves_room_on_a_small_one():
    def observe(sample):
        random = np.random.default_rng(sample)
        return [(str(side), random.laplace(size=(1, 64, side, side))) for side in (56, 14, 7)]

    whole, auto = (
        [high for _, _, high in calibrate(observe, range(8), method)]
        for method in ("minmax", "auto")
    )
    assert auto[0] < whole[0] and auto[1] == whole[1] and auto[2] > whole[2]


@pytest.mark.pretrained
def test_mobilenet_small_keeps_its_answers_only_with_it(tmp_path):
    source = cookbook.export(SMALL, to="onnx", out=tmp_path / "float")
    repaired, plain = (
        cookbook.quantize(
            source, calibration=demo_folder(), out=tmp_path / "int8", repair=wanted
        ).report
        for wanted in (True, False)
    )
    assert repaired.metric == "agreement" and not repaired.float_layers
    assert repaired.drop < 35 and plain.drop > 80


@pytest.mark.release
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(("model", "most"), [(SMALL, 8), (LARGE, 2)])
def test_top_1_holds_on_the_labelled_photos(test_data, model, most, runtime, tmp_path):
    source, photos = (
        cookbook.export(model, to=runtime, out=tmp_path / "f"),
        test_data / "photos-labelled",
    )
    report = cookbook.quantize(source, calibration=photos, out=tmp_path / "int8").report
    assert (report.metric, report.samples) == ("top-1", {"calibration": 128, "held_out": 500})
    assert not report.float_layers and report.drop <= most
