import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cookbook
from cookbook.backends import usual_targets
from cookbook.backends.agreement import LIMITS, measure_agreement
from cookbook.backends.layers import Layer, first_drifting
from cookbook.bundle.bundle import Bundle
from cookbook.core.files import write_manifest
from cookbook.toolchain.models.zoo import SourceOptions, load_source

from helpers import NETWORKS


@pytest.fixture
def compare(cli):
    def run(old, new, *flags, expect=0):
        return json.loads(cli("compare", old.folder, new.folder, "--json", *flags, expect=expect))

    return run


@pytest.mark.parametrize("to", usual_targets())
def test_sound_exports_agree_in_every_layer(compare, exported, to):
    report = compare(exported("residual", "onnx"), exported("residual", to), "--layers")
    assert report["ok"] and report["cosine_min"] > 0.9999 and report["max_abs_error"] < 1e-5
    assert report["first_drifting_layer"] is None


@pytest.mark.parametrize(
    ("reference", "to"),
    [*(("onnx", to) for to in usual_targets()), ("ncnn", "ncnn"), ("mnn", "mnn"), ("mnn", "ncnn")],
)
def test_a_damaged_weight_is_located(compare, exported, reference, to):
    report = compare(exported("residual", reference), exported("damaged", to), "--layers", expect=1)
    assert not report["ok"] and report["first_drifting_layer"].startswith("middle")


def test_the_printed_tolerance_passes(cli, exported):
    pair = exported("residual", "onnx").folder, exported("damaged", "ncnn").folder
    flags = cli("compare", *pair, expect=1).partition("would pass at ")[2].rstrip(".\n").split()
    assert "agree" in cli("compare", *pair, *flags)
    cli("compare", *pair, *flags[:3], float(flags[3]) * 0.9, expect=1)


@pytest.mark.parametrize("to", ["onnx", "ncnn", "mnn"])
def test_the_layer_that_turns_nan(compare, exported, to, tmp_path):
    broken = with_a_nan(exported("residual", to), tmp_path / "broken")
    report = compare(exported("residual", "onnx"), broken, "--layers", expect=1)
    assert report["first_drifting_layer"].startswith("middle")


def with_a_nan(bundle, folder):
    """One weight of the layer `middle` is overwritten in the file, and the bundle sealed again."""
    shutil.copytree(bundle.folder, folder)
    module = load_source(f"{NETWORKS}:residual", SourceOptions()).module
    weight = module.middle.weight.detach().numpy()[3, 2, 1, 1].tobytes()
    (file,) = [file for file in folder.glob("model.*") if weight in file.read_bytes()]
    file.write_bytes(file.read_bytes().replace(weight, np.float32(np.nan).tobytes()))
    (folder / "manifest.json").unlink()
    write_manifest(folder)
    return Bundle.open(folder)


def test_photos_show_a_difference_in_preprocessing(
    cli, tiny_snapshot, tiny_bundle, photos, tmp_path
):
    preprocessing = tiny_snapshot.preprocessing.changed(mean=(0, 0, 0))
    other = cookbook.build(
        tiny_snapshot.changed(preprocessing=preprocessing), out=tmp_path / "other"
    )
    command = ("compare", tiny_bundle.folder, other.folder, "--json")
    on_probes = json.loads(cli(*command, expect=1))
    on_photos = json.loads(cli(*command, "--photos", photos, expect=1))
    assert "preprocessing.mean" in on_probes["faults"][0]
    assert on_photos["cosine_min"] < 0.9999 < on_probes["cosine_min"]


def test_what_cannot_be_compared(cli, exported, tiny_bundle, photos):
    residual = exported("residual", "onnx").folder
    assert "other inputs" in cli.refuses("compare", residual, exported("many", "onnx").folder)
    assert "photo search" in cli.refuses("compare", residual, tiny_bundle.folder)
    assert "preprocessing" in cli.refuses("compare", residual, residual, "--photos", photos)


@given(st.integers(0, 5), st.sampled_from([0.01, 3.0, np.nan]), st.integers(0, 99))
def test_a_fault_is_found_through_fusions_and_layouts(fault, size, seed):
    values = np.random.default_rng(seed).normal(size=(6, 2, 3, 4, 5))
    # The reference has a layer before each that the other graph fused away.
    reference = [
        Layer(f"{kind} {at}", "op", (2 * at + step - 1,)[: bool(at or step)], values[at, step])
        for at in range(6)
        for step, kind in enumerate(("fused", "kept"))
    ]
    turned = values[:, 1].transpose(0, 2, 3, 1).copy()
    turned[fault:, 0, 0, 0] += size
    layers = [Layer(str(at), "op", (at - 1,)[: bool(at)], turned[at]) for at in range(6)]
    found = first_drifting(reference, layers, 1e-4)
    assert (found.name, found.is_finite) == (str(fault), not np.isnan(size))
    assert found.partner == (f"kept {fault}" if found.is_finite else None)


@pytest.mark.parametrize(
    ("expected", "found", "passes"),
    [
        ([1.0, 2.0], [1.0, 2.0001], True),
        ([0.0, 0.0], [0.0, 0.0], True),
        ([1.0, -np.inf], [1.0, -np.inf], True),
        ([1.0, 2.0], [2.0, 4.0], False),  # a cosine of 1
        ([1.0, 2.0], [0.0, 0.0], False),
        ([1.0, np.nan], [1.0, np.nan], False),
        ([50_000, 7], [50_001, 7], False),
    ],
)
def test_agreement(expected, found, passes):
    agreement = measure_agreement([{"a": np.array(expected)}], [{"b": np.array(found)}])
    assert agreement.within(LIMITS["float32"].outputs) == passes
    assert not agreement.is_finite or agreement.within(agreement.passing_tolerance())
