import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from cookbook.backends import export_targets, usual_targets
from cookbook.backends.onnxruntime import converter as to_onnx
from cookbook.bundle.bundle import Bundle
from cookbook.inputs.photos import load_photo, to_tensor
from cookbook.lab.models import parity
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.networks import cached_export, export_network
from cookbook.toolchain.targets import Target

from helpers import COOKBOOK, NETWORKS, run

each_target = pytest.mark.parametrize("to", export_targets())


@pytest.fixture
def export(cli, tmp_path):
    def run(model, to, *flags, out="bundle"):
        model = model if re.search("[:/]", str(model)) else f"{NETWORKS}:{model}"
        report = cli.json("export", model, "--to", to, "--out", tmp_path / out, *flags)
        assert report["cosine_min"] >= 0.999
        return Bundle.open(tmp_path / out)

    return run


@pytest.fixture
def failure(cli, tmp_path):
    def run(name, to, *flags, expect=1):
        out = tmp_path / "bundle"
        cli("export", f"{NETWORKS}:{name}", "--to", to, "--out", out, *flags, expect=expect)
        assert not out.exists() and not list(tmp_path.glob(".bundle*"))
        return cli.err[cli.err.index("error: ") :]

    return run


@each_target
def test_several_inputs_and_outputs_with_1_3_and_5_channels(exported, to):
    part = exported("many", to).part()
    assert {name: spec.dtype.name for name, spec in part.graph.inputs.items()} == {
        "picture": "float32",
        "tokens": "int64",
        "gains": "float32",
    }
    found = part.graph.open(1).run(part.probes[1])
    assert list(found) == ["maps_0", "maps_1", "maps_2", "text", "gains_out"]
    assert [found[f"maps_{at}"].shape for at in range(3)] == [(1, c, 5, 7) for c in (1, 3, 5)]
    for name, expected in part.expected[1].items():
        np.testing.assert_allclose(found[name], expected, atol=1e-5, strict=True)


@each_target
def test_only_the_result_is_printed_and_the_noise_is_logged(to, tmp_path):
    command = [*COOKBOOK, "export", f"{NETWORKS}:sequential", "--to", to, "--out", tmp_path / "b"]
    child = run([*command, "--json"])
    assert child.stderr.splitlines() == [
        f"Exporting networks.py:sequential to {export_targets()[to]}"
    ]
    assert to == "onnx" or Path(json.loads(child.stdout)["log"]).read_text().count("\n") > 2


@pytest.mark.parametrize(
    ("name", "to", "operator"),
    [
        ("permute_5d", "ncnn", "permute"),
        ("temporal_shift", "ncnn", "Tensor.reshape"),
        ("cumprod", "ncnn", "torch.cumprod"),
        ("cumprod", "onnx", "prod"),
        ("is_nan", "mnn", "IsNaN"),
        ("depthwise_conv3d", "tflite", "Conv3D"),
        ("branching", "ncnn", "branch on its input"),
    ],
)
def test_what_a_converter_cannot_do_is_named(failure, name, to, operator):
    assert operator in failure(name, to)


def test_wrong_numbers_are_caught_and_located_without_any_warning(failure, monkeypatch):
    monkeypatch.setattr("cookbook.backends.ncnn.converter._refuse_unconverted", lambda *_: None)
    assert re.search(
        "disagrees with torch.*Softmax.*after :Transpose", failure("permute_5d", "ncnn")
    )


def test_a_runtime_that_crashes_costs_only_the_export(failure, monkeypatch):
    monkeypatch.setattr("cookbook.toolchain.checked.run_graph", AbortsWhenUnpickled())
    assert "crashed" in failure("residual", "onnx")


class AbortsWhenUnpickled:
    def __reduce__(self):
        return os.abort, ()


def test_the_opset_is_the_one_that_was_asked_for(export, failure, monkeypatch):
    bundle = export("standard_block", "onnx", "--opset", 12)
    assert onnx.load(bundle.folder / "model.onnx").opset_import[0].version == 12
    shutil.rmtree(bundle.folder)
    monkeypatch.setattr("cookbook.backends.onnxruntime.converter._FIRST_DYNAMO_OPSET", 0)
    assert "wrote opset 18, not 12" in failure("standard_block", "onnx", "--opset", 12)


@pytest.mark.parametrize(
    ("name", "to", "flags"),
    [
        *(("conv3d", to, []) for to in usual_targets()),
        ("standard_block", "mnn", []),
        ("residual", "ncnn", ["--via", "onnx", "--precision", "float16"]),
        ("residual", "ncnn", ["--precision", "bfloat16"]),
        ("residual", "mnn", ["--precision", "float16"]),
        ("decomposed", "mnn", ["--rewrite", "fuse-layernorm", "--rewrite", "approximate-gelu"]),
    ],
)
def test_these_convert(export, name, to, flags):
    assert export(name, to, *flags).snapshot.graph.runtime == export_targets()[to]
    assert "MNN.tools" not in sys.modules


def test_a_negative_variance(export, failure):
    assert "'stem.1'" in failure("negative_variance", "ncnn", expect=2)
    export("negative_variance", "ncnn", "--rewrite", "fold-batchnorm")


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("residaul", [], "Did you mean 'residual'"),
        ("no_examples", [], "tuple of example tensors"),
        ("broken", [], "raised KeyError"),
        ("noisy", [], "another 'output' each time"),
        ("float64", [], "float64"),
        ("residual", ["--mean", 0, 0, 0], "both --mean and --std"),
        ("residual", ["--mean", 0, 0, 0, "--std", 1, 0, 1], "std"),
        ("residual", ["--backend", "vulkan"], "only the backend cpu"),
        ("residual", ["--precision", "bfloat16"], "takes the precision"),
    ],
)
def test_mistakes_are_named(failure, name, flags, message):
    assert message in failure(name, "onnx", *flags, expect=2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("timm:resnet81", "Did you mean"),
        ("torchvision:mobilenet_v3_smal", "mobilenet_v3_small"),
        (NETWORKS, "Add :function"),
        ("./nowhere", "is no model"),
    ],
)
def test_a_mistyped_model(cli, model, message, tmp_path):
    assert message in cli.refuses("export", model, "--to", "onnx", "--out", tmp_path / "b")


def test_a_network_is_rebuilt_from_its_snapshot(cli, export, photos, tmp_path):
    flags = ["--mean", 0.4, 0.5, 0.6, "--std", 0.2, 0.2, 0.2, "--shorter-side", 30]
    bundle = export("residual", "ncnn", *flags, "--photos", photos, "--threads", 3)
    cli("build", bundle.folder, "--out", tmp_path / "again")
    assert Bundle.open(tmp_path / "again").digests == bundle.digests
    assert "single network" in cli.refuses("index", photos, "--bundle", bundle.folder)

    changed = tmp_path / "changed.json"
    text = (bundle.folder / "snapshot.json").read_text()
    changed.write_text(text.replace("py:residual", "py:damaged"))
    assert "weights_digest" in cli.refuses("build", changed, "--out", tmp_path / "third")


def test_torchvision_weights_and_preprocessing(cli, export, tmp_path, monkeypatch):
    from torchvision import models

    weights = models.get_model_weights("squeezenet1_1").DEFAULT

    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(type(weights), "get_state_dict", unreachable)
    refusal = cli.refuses(
        "export", "torchvision:squeezenet1_1", "--to", "onnx", "--out", tmp_path / "b"
    )
    assert "--random-weights" in refusal

    stored = models.squeezenet1_1().state_dict()
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *_, **__: stored)
    bundle = export("torchvision:squeezenet1_1", "onnx")
    assert (bundle.folder / "labels.txt").read_text().splitlines()[1] == "goldfish"
    assert_same_pixels(bundle, weights.transforms(), tmp_path)


def assert_same_pixels(bundle, transform, folder):
    preprocessing = bundle.snapshot.preprocessing
    for photo, size in zip(demo_captions().photos, [(640, 427), (301, 500)], strict=False):
        image = Image.open(photo).convert("RGB").resize(size)
        image.save(folder / "photo.bmp")
        ours = to_tensor(load_photo(folder / "photo.bmp", preprocessing).pixels, preprocessing)[0]
        levels = np.abs(ours - np.asarray(transform(image))) * min(preprocessing.std) * 255
        assert levels.max() < 0.01


@pytest.mark.pretrained
def test_timm_by_name_by_hub_id_and_by_folder(export, tmp_path):
    import huggingface_hub
    import timm

    name = "resnet18.a1_in1k"
    folder = huggingface_hub.snapshot_download(
        f"timm/{name}", allow_patterns=["*.json", "*.safetensors"]
    )
    bundles = [export(model, "ncnn") for model in (f"timm:{name}", f"timm/{name}", folder)]
    assert len({bundle.snapshot.feature_version for bundle in bundles}) == 1
    config = timm.data.resolve_model_data_config(timm.create_model(name))
    assert_same_pixels(bundles[0], timm.data.create_transform(**config), tmp_path)


def test_a_transformers_folder_of_text(export, tmp_path):
    import transformers

    vocabulary = {
        word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "red"])
    }
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path / "bert")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=8, num_hidden_layers=1, **sizes)
    torch.manual_seed(0)
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path / "bert")
    snapshot = export(tmp_path / "bert", "onnx").snapshot
    assert [tensor.name for tensor in snapshot.inputs] == ["input_ids", "attention_mask"]
    assert [(tensor.name, tensor.shape) for tensor in snapshot.outputs] == [("logits", (1, 2))]


@pytest.mark.pretrained
@pytest.mark.parametrize("model", ["timm/resnet18.a1_in1k", "facebook/dinov2-small"])
def test_real_models_agree_with_torch_on_every_runtime(model):
    (row,) = parity(model, 4).values()
    assert list(row) == list(usual_targets().values())
    assert all(isinstance(cell, float) and cell >= 0.9999 for cell in row.values()), row


@pytest.mark.parametrize("to", ["ncnn", "mnn", "tflite"])
def test_photo_search_on_each_runtime(cli, index, photos, tiny_snapshot, tiny_bundle, tmp_path, to):
    index(photos)
    expected = cli.json("search", "a red car")["hits"]
    cli("export", tiny_snapshot.model.source, "--to", to, "--out", tmp_path / "bundle")
    assert cli.json("compare", tiny_bundle.folder, tmp_path / "bundle")["ok"]
    assert (
        cli.json("index", photos, "--bundle", tmp_path / "bundle", "--threads", 3)["embedded"] == 4
    )
    assert [(hit["path"], hit["cosine"]) for hit in cli.json("search", "a red car")["hits"]] == [
        (hit["path"], pytest.approx(hit["cosine"], abs=0.02)) for hit in expected
    ]


def test_float16_halves_an_onnx_graphs_weights(exported):
    full, half = exported("all_ones", "onnx"), exported("all_ones", "onnx", "float16")
    assert half.size_mb() < 0.6 * full.size_mb()


def test_targets_through_onnx_share_one_trace(tmp_path, monkeypatch):
    traced, trace = [], to_onnx.export_onnx
    network = resolve_model(f"{NETWORKS}:residual").network()
    targets = [Target("mnn"), Target("ncnn", via_onnx=True), Target("onnx", "float16")]
    alone = [
        export_network(network, target.attempts(), tmp_path / str(at), tmp_path / "log")
        for at, target in enumerate(targets)
    ]
    monkeypatch.setenv("COOKBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "cookbook.toolchain.convert.export_onnx", lambda *a, **k: traced.append(1) or trace(*a, **k)
    )
    for target, expected in zip(targets, alone, strict=True):
        ours, theirs = (b.part() for b in (cached_export(network, target), expected))
        found = [part.graph.open(1).run(part.probes[0]) for part in (ours, theirs)]
        np.testing.assert_equal(*found)
    assert len(traced) == 1
