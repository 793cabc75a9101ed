"""The C++ class, built against ncnn's source release."""

import configparser
import shutil

import numpy as np
import pytest
from PIL import Image

from cookbook.backends.agreement import measure_agreement
from cookbook.bundle.bundle import Bundle
from cookbook.lab.native import build_classifier
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.networks import cached_export
from cookbook.toolchain.targets import Target

from helpers import NETWORKS, flip_byte, picture, run

pytestmark = [pytest.mark.native, pytest.mark.release]


@pytest.fixture(scope="module")
def bundle():
    return cached_export(
        resolve_model("torchvision:mobilenet_v3_small (random)").network(), Target("ncnn")
    )


@pytest.fixture(scope="module")
def program(bundle):
    return build_classifier([bundle.folder / "model.param"])


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Without colour profiles, which only Python applies."""
    folder = tmp_path_factory.mktemp("pictures")
    sizes = [(1200, 801), (333, 500), (224, 224), (40, 31)]
    for at, (photo, size) in enumerate(zip(demo_captions().photos, sizes, strict=False)):
        Image.open(photo).convert("RGB").resize(size).save(folder / f"{at}.bmp")
    return sorted(folder.iterdir())


def assert_agrees(program, bundle, pictures):
    part = bundle.part()
    expected = list(map(part.graph.open(1).run, part.photo_inputs(pictures)))
    answers = program.classify(bundle.folder / "ncnn_config.ini", pictures)
    assert measure_agreement(expected, [{"a": a.logits} for a in answers]).cosine_min > 0.9999
    for answer, outputs in zip(answers, expected, strict=True):
        odds = np.exp(outputs["output"][0])
        assert answer.class_id == odds.argmax()
        assert answer.confidence == pytest.approx(odds.max() / odds.sum(), rel=0.01)
        assert 0 < answer.preprocess_ms + answer.inference_ms <= answer.latency_ms * 1.001


def test_it_agrees_with_python(program, bundle, pictures):
    assert_agrees(program, bundle, pictures)


@pytest.mark.emulated
def test_it_agrees_on_aarch64(bundle, pictures):
    assert_agrees(build_classifier([bundle.folder / "model.param"], aarch64=True), bundle, pictures)


@pytest.mark.parametrize("filter_name", ["bilinear", "bicubic", "lanczos"])
def test_squashing_with_each_filter(cli, program, pictures, tmp_path, filter_name):
    flags = ["--mean", 0.4, 0.5, 0.6, "--std", 0.1, 0.2, 0.3, "--filter", filter_name]
    cli("export", f"{NETWORKS}:residual", "--to", "ncnn", "--out", tmp_path / "b", *flags)
    assert_agrees(program, Bundle.open(tmp_path / "b"), pictures)


def test_an_odd_margin_is_halved_as_the_preprocessing_says(program, pictures, tmp_path):
    Image.open(pictures[0]).resize((259, 256)).save(odd := tmp_path / "odd.bmp")  # 17.5 a side
    network = resolve_model("torchvision:mobilenet_v3_small (random)").network(resize="crop-floor")
    part = (bundle := cached_export(network, Target("ncnn"))).part()
    expected = part.graph.open(1).run(part.photo_inputs([odd])[0])["output"][0]
    ini = shutil.copytree(bundle.folder, tmp_path / "bundle") / "ncnn_config.ini"

    def error():
        return np.abs(program.classify(ini, [odd])[0].logits - expected).max()

    as_exported = error()
    ini.write_text(ini.read_text().replace("crop_floor = true", "crop_floor = false"))
    assert as_exported < error() / 3


def test_the_ini_is_in_ncnns_units(bundle):
    config = configparser.ConfigParser()
    config.read(bundle.folder / "ncnn_config.ini")
    mean, norm = (np.array(config["input"][key].split(","), float) for key in ("mean", "norm"))
    assert mean == pytest.approx(255 * np.array([0.485, 0.456, 0.406]))
    assert norm == pytest.approx(1 / 255 / np.array([0.229, 0.224, 0.225]))
    assert not any(config["runtime"].getboolean(f"use_{key}") for key in ("vulkan", "fp16", "bf16"))


@pytest.fixture
def classify(program, bundle, tmp_path):
    folder = shutil.copytree(bundle.folder, tmp_path / "my bundle")
    picture(0).save(tmp_path / "a.ppm")
    original = (folder / "ncnn_config.ini").read_text()

    def with_ini(edit, *more, expect=0):
        (folder / "ncnn_config.ini").write_bytes(edit(original).encode())
        command = [*program.command, folder / "ncnn_config.ini", *more, tmp_path / "a.ppm"]
        return run(command, expect=expect)

    with_ini.folder = folder
    return with_ini


def test_an_ini_as_people_save_it(classify):
    def untidy(text):
        text = text.replace("threads = 1", "Threads=2  ; more").replace("false", "No")
        return "\ufeff" + text.replace("model.bin", '"model.bin"').replace("\n", " \r\n")

    assert classify(untidy).stdout.split()[:2] == classify(str).stdout.split()[:2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mean =", "maen =", "input.maen is unknown, and input.mean is missing"),
        ("123.675", "123,675", "three numbers"),
        ("threads = 1", "threads = 0", "runtime.threads"),
        ("width = 224", "width = 224\nwidth = 100", "is given twice"),
        ("use_vulkan = false", "use_vulkan = true", "without Vulkan"),
        ("bin = model.bin", "bin = other.bin", "Cannot open"),
        ("out0", "prob", "no output prob"),
    ],
)
def test_a_mistake_in_the_ini_is_reported(classify, old, new, message):
    assert message in classify(lambda text: text.replace(old, new), expect=2).stderr


def test_damaged_weights_are_reported(classify):
    flip_byte(classify.folder / "model.bin")
    assert "model.bin is not the file that was exported" in classify(str, expect=2).stderr


def test_a_bad_picture_costs_only_its_own_result(classify, tmp_path):
    (tmp_path / "cut.ppm").write_text("P6 9 9 255 ")
    lines = classify(str, tmp_path / "cut.ppm", expect=2).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["-1", classify(str).stdout.split()[0]]
