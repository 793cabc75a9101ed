"""Models as users bring them: weights, bare graphs, odd operators, and checkpoints' processors."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

import cookbook
from cookbook.toolchain.models.resolve import resolve_model

from helpers import NETWORKS, picture, run

INPUTS = Path(__file__).with_name("inputs")
ORDINARY = INPUTS / "ordinary.py"
PICTURE = ["--mean", 0.5, 0.5, 0.5, "--std", 0.25, 0.25, 0.25]


@pytest.fixture
def export(cli, tmp_path):
    def run(model, to, *flags, out="bundle"):
        cli("export", model, "--to", to, "--out", tmp_path / out, *flags)
        return cookbook.load(tmp_path / out)

    return run


@pytest.fixture
def refusal(cli, tmp_path):
    def run(model, to, *flags, expect=2):
        cli("export", model, "--to", to, "--out", tmp_path / "refused", *flags, expect=expect)
        assert not (tmp_path / "refused").exists()
        return cli.err[cli.err.index("error: ") :]

    return run


def small_net(family, classes):
    import timm
    import torchvision

    torch.manual_seed(0)
    if family == "timm":
        return timm.create_model("test_resnet", num_classes=classes).eval()
    return torchvision.models.squeezenet1_1(num_classes=classes).eval()


SAVED = {
    "plain": lambda state: state,
    "DataParallel": lambda state: {f"module.{key}": value for key, value in state.items()},
    "compiled": lambda state: {f"_orig_mod.{key}": value for key, value in state.items()},
    "wrapped": lambda state: {"epoch": 3, "model_state_dict": state, "optimizer": {"lr": 0.1}},
    "Lightning": lambda state: {"state_dict": {f"net.{k}": v for k, v in state.items()}},
    "half": lambda state: {k: v.half() if v.is_floating_point() else v for k, v in state.items()},
}


@pytest.mark.parametrize("how", [*SAVED, "safetensors"])
@pytest.mark.parametrize("name", ["timm:test_resnet", "torchvision:squeezenet1_1"])
def test_weights_as_training_scripts_save_them(name, how, tmp_path):
    trained = small_net(name.partition(":")[0], 5)
    if how == "safetensors":
        save_file(trained.state_dict(), file := tmp_path / "best.safetensors")
    else:
        torch.save(SAVED[how](trained.state_dict()), file := tmp_path / "best.pt")
    network = resolve_model(name).network(weights=str(file))
    (found,) = network.run(network.probes[:1])[0].values()
    expected = trained(torch.tensor(*network.probes[0].values())).detach()
    np.testing.assert_allclose(found, expected, atol=0.02 if how == "half" else 1e-6)
    assert network.labels == ()


def test_weights_bring_their_class_names_and_rebuild(cli, export, tmp_path):
    stored = {"model": small_net("timm", 2).state_dict(), "class_to_idx": {"dog": 1, "cat": 0}}
    torch.save(stored, tmp_path / "best.pt")
    bundle = export("timm:test_resnet", "ncnn", "--weights", tmp_path / "best.pt")
    assert bundle.labels == ["cat", "dog"]
    assert cookbook.build(bundle, out=tmp_path / "again").digests == bundle.digests


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_code_in_a_checkpoint_runs(refusal, tmp_path):
    torch.save({"state_dict": Touches(tmp_path / "ran")}, tmp_path / "zip.pt")
    (tmp_path / "bare.pt").write_bytes(pickle.dumps(Touches(tmp_path / "ran"), protocol=2))
    for name in ("zip.pt", "bare.pt"):
        assert "state_dict()" in refusal("timm:test_resnet", "onnx", "--weights", tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_weights_that_do_not_fit_or_have_no_architecture(refusal, tmp_path):
    state = small_net("timm", 5).state_dict()
    del state["conv1.0.weight"]
    torch.save(state, file := tmp_path / "best.pt")
    assert "lacks conv1.0.weight" in refusal("timm:test_resnet", "onnx", "--weights", file)
    assert "--weights" in refusal(file, "onnx")
    file.write_bytes(file.read_bytes()[:500])
    assert "Cannot read" in refusal("timm:test_resnet", "onnx", "--weights", file)


@pytest.mark.parametrize(
    ("name", "to"),
    [
        (f"{ORDINARY}:bilstm", "mnn"),
        (f"{NETWORKS}:gru", "mnn"),
        (f"{ORDINARY}:uint8", "onnx"),
        (f"{ORDINARY}:uint8", "tflite"),
    ],
)
def test_these_export(export, name, to):
    bundle, network = export(name, to), resolve_model(name).network()
    (found,), (expected,) = (
        bundle.run(network.probes[1]).values(),
        network.run(network.probes)[1].values(),
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_output_may_be_named_as_an_operator_is(tmp_path):
    class Table(torch.nn.Embedding):
        def forward(self, ids):
            return {"embedding": super().forward(ids).mean(1)}

    ids = torch.tensor([[1, 2]])
    assert cookbook.export(Table(4, 3), ids, to="onnx", opset=20, out=tmp_path / "b").run(ids)


def test_a_half_model_is_widened_with_a_notice(cli, export):
    (spec,) = export(f"{ORDINARY}:half", "onnx").inputs.values()
    assert spec.dtype == np.float32 and "widened" in cli.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "to", "operator", "change"),
    [
        ("ceil_pool", "ncnn", "Pool", "F.pad"),
        ("bicubic", "mnn", "Resize", "bilinear"),
        ("argmax", "ncnn", "argmax", "End the model before"),
        ("uint8", "mnn", "uint8", "float32"),
    ],
)
def test_a_dead_end_names_the_operator_the_change_and_the_other_runtimes(
    cli, tmp_path, name, to, operator, change
):
    with pytest.raises(cookbook.CheckError) as caught:
        cookbook.export(f"{ORDINARY}:{name}", to=to, out=tmp_path / "bundle")
    assert operator in caught.value.cause and change in caught.value.fix
    assert "It exports to onnx" in caught.value.fix and "--via" not in str(caught.value)


def test_executorch_names_the_operator_that_fails_only_when_it_runs(refusal, monkeypatch):
    monkeypatch.setattr("cookbook.toolchain.advice.export_targets", lambda: {"executorch": ""})
    assert "aten::convolution" in refusal(f"{NETWORKS}:conv3d", "executorch", expect=1)


def test_a_graph_over_the_limit_is_refused_before_it_is_traced(refusal, monkeypatch):
    monkeypatch.setattr("cookbook.toolchain.networks.LIMIT_GB", 1e-9)
    monkeypatch.setattr("cookbook.toolchain.networks.convert", None)
    assert "over 2 GB" in refusal(f"{NETWORKS}:residual", "mnn")


def test_scores_beside_boxes_must_survive_int8(cli, micro_wheel, tmp_path):
    cli("micro", f"{INPUTS}/detector.py:make", "--out", tmp_path / "out", *PICTURE, expect=1)
    assert "channels 4, 5, 6" in cli.err and "Split the output" in cli.err


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    """An ONNX file as an old script writes it, with a free batch, and the module behind it."""
    module, examples = (
        resolve_model(f"{NETWORKS}:residual").network().module,
        torch.ones(1, 3, 24, 24),
    )
    file = tmp_path_factory.mktemp("foreign") / "net.onnx"
    names = {"input_names": ["input.1"], "dynamic_axes": {"input.1": [0]}}
    torch.onnx.export(module, (examples,), file, opset_version=13, dynamo=False, **names)
    return file, module


def test_an_onnx_file_goes_into_every_verb_without_torch(foreign, tmp_path):
    file, module = foreign
    np.savez(tmp_path / "samples.npz", np.random.default_rng(0).normal(size=(16, 3, 24, 24)))
    script = f"""
import sys
sys.modules["torch"] = None
import cookbook
file = {str(file)!r}
assert cookbook.audit(file).graphs["model"]["dynamic_shapes"]
int8 = cookbook.quantize(file, calibration=".", out="int8")
assert cookbook.compare(file, int8).ok
assert cookbook.compare(file, cookbook.export(file, to="mnn", out="mnn")).ok
"""
    run([sys.executable, "-c", script], cwd=tmp_path)
    x = torch.randn(1, 3, 24, 24)
    (found,) = cookbook.load(tmp_path / "mnn").run(x).values()
    np.testing.assert_allclose(found, module(x)[0].detach(), atol=1e-5)


def test_an_onnx_file_gets_preprocessing_and_labels_and_rebuilds(cli, export, foreign, tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\nc\nd\ne\n")
    bundle = export(foreign[0], "ncnn", *PICTURE, "--labels", tmp_path / "labels.txt")
    assert bundle.predict(picture(0))[0].label in "abcde"
    again = cookbook.build(bundle.folder / "snapshot.json", out=tmp_path / "again")
    assert again.digests == bundle.digests
    assert "compared_with" in cli.json("bench", "runtimes", foreign[0], "--small")["rows"][0]


def test_a_tflite_file(cli, exported, refusal, tmp_path):
    bundle = exported("two_sensors", "tflite")
    file = tmp_path / "net.tflite"
    file.write_bytes((bundle.folder / "model.tflite").read_bytes())
    assert cli.json("audit", file)["graphs"]["model"]["operators"]["FULLY_CONNECTED"] == 3
    assert cli.json("compare", bundle.folder, file)["ok"]
    assert "converts no further" in refusal(file, "ncnn")


@pytest.mark.parametrize("name", ["net.onnx", "net.tflite"])
@pytest.mark.parametrize("content", [b"", b"a shopping list", b"\x08\x07\x3a\xff\xff\x7f"])
def test_a_file_that_is_no_graph(cli, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert name in cli.refuses("audit", tmp_path / name)


def test_weights_beside_an_onnx_file_must_be_there(cli, foreign, tmp_path):
    beside = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(onnx.load(foreign[0]), tmp_path / "net.onnx", **beside)
    assert cli.json("compare", foreign[0], tmp_path / "net.onnx")["ok"]
    (tmp_path / "weights.bin").unlink()
    assert "weights.bin" in cli.refuses("audit", tmp_path / "net.onnx")


def saved_vit(folder, processor):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    side = dict(getattr(processor, "crop_size", None) or {}).get("height") or 64
    config = transformers.ViTConfig(num_hidden_layers=1, image_size=side, patch_size=16, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


SQUARE, CROP = {"height": 64, "width": 64}, {"crop_size": {"height": 64, "width": 64}}
PROCESSORS = {
    "ViT": ({"size": SQUARE}, True),
    "Levit": ({"size": {"shortest_edge": 64}, **CROP}, True),
    "PoolFormer": ({"size": {"shortest_edge": 64}, **CROP}, True),
    "MobileViT": ({"size": {"shortest_edge": 72}, **CROP}, False),
    "EfficientNet": ({"size": SQUARE, **CROP}, False),
    "DeiT": ({"size": {"height": 72, "width": 72}, **CROP}, False),
    "ConvNext": (
        {"size": {"shortest_edge": 384}, "crop_size": {"height": 384, "width": 384}},
        True,
    ),
}


@pytest.mark.parametrize("family", PROCESSORS)
def test_preprocessing_is_the_processors_or_is_refused(family, tmp_path):
    import transformers

    settings, is_possible = PROCESSORS[family]
    processor = getattr(transformers, f"{family}ImageProcessor")(**settings)
    model = resolve_model(saved_vit(tmp_path, processor))
    if not is_possible:
        with pytest.raises(cookbook.InputError, match="processor"):
            model.network()
        return
    picture(3, (640, 427)).save(tmp_path / "oblong.png")
    ((ours,),) = (row.values() for row in model.network().photo_inputs([tmp_path / "oblong.png"]))
    theirs = processor(picture(3, (640, 427)), return_tensors="pt").pixel_values
    assert np.abs(ours - theirs.numpy()).mean() < 0.01


@pytest.mark.parametrize("crop_mode", ["squash", "border"])
def test_timms_other_crops_are_refused(crop_mode, tmp_path):
    import timm

    module = small_net("timm", 3)
    module.pretrained_cfg |= {"crop_mode": crop_mode, "crop_pct": 0.9}
    timm.models.save_for_hf(module, tmp_path, safe_serialization=True)
    with pytest.raises(cookbook.InputError, match="--mean and --std"):
        resolve_model(str(tmp_path)).network()
    assert resolve_model(str(tmp_path)).network(mean=[0.5] * 3, std=[0.5] * 3).preprocessing


def test_a_saved_siglip_2_says_which_file_to_copy(refusal, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "siglip"}))
    for name in ("model.safetensors", "preprocessor_config.json", "tokenizer.json"):
        (tmp_path / name).touch()
    assert "Copy tokenizer.model" in refusal(tmp_path, "onnx")
