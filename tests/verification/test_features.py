"""From photos to decisions, on a tiny network with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from cookbook.bench.distances import bench_kernel
from cookbook.bundle.encoders import FeatureExtractor
from cookbook.core.errors import InputError
from cookbook.toolchain.models.resolve import resolve_model
from cookbook.toolchain.models.zoo import SourceOptions, load_source
from cookbook.toolchain.networks import export_network
from cookbook.toolchain.targets import Target
from cookbook.vectors.distances import distances
from cookbook.verification.health import check_health
from cookbook.verification.mnn_head import HEADS, with_head
from cookbook.verification.ncnn_layer import DistanceLayer, WithLayer

from helpers import picture

MODEL = """
import torch

def make():
    layers = torch.nn.Conv2d(3, 6, 4, 4), torch.nn.Flatten(), torch.nn.Linear(96, 24, bias=False)
    return torch.nn.Sequential(*layers), (torch.zeros(1, 3, 16, 16),)
"""


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    (folder / "tiny.py").write_text(MODEL)
    network = resolve_model(f"{folder}/tiny.py:make").network(mean=(0.5,) * 3, std=(0.25,) * 3)
    return {
        name: export_network(network, Target(name).attempts(), folder / name, folder / "log")
        for name in ("mnn", "ncnn")
    }


def write_people(folder, people, photos):
    for person in people:
        (folder / f"p{person}").mkdir(parents=True)
        for photo in photos:
            mixed = Image.blend(picture(person), picture(1000 * (photo + 1) + person), 0.2)
            mixed.save(folder / f"p{person}" / f"{photo}.png")
    return folder


@pytest.mark.parametrize("metric", HEADS)
def test_the_three_routes_agree(bundles, tmp_path, metric):
    mnn, ncnn = map(FeatureExtractor, bundles.values())
    gallery = np.stack([mnn.of_image(picture(seed)) for seed in range(5)])
    graph = with_head(mnn, gallery, HEADS[metric], tmp_path / "head.mnn")
    layer = DistanceLayer(lambda features: distances(features[None], gallery, metric)[0])
    custom = WithLayer(ncnn, layer, tmp_path / "layer.param")
    for seed in (7, 8):
        pixels = np.asarray(picture(seed, (16, 16)))
        on_host = distances(mnn.of_pixels(pixels)[None], gallery, metric)[0]
        for runner in (graph, custom):
            found = runner.run(mnn.inputs(pixels))["distances"]
            np.testing.assert_allclose(found, on_host, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_from_folders_to_verifying_and_identifying(cli, bundles, tmp_path, metric):
    people = write_people(tmp_path / "people", range(20), range(4))
    (people / "p0" / "broken.jpg").write_text("no photo")
    shutil.copy(people / "p1" / "0.png", people / "p1" / "copy.png")
    bundle, file = ("--bundle", bundles["mnn"].folder), tmp_path / "threshold.json"
    found = cli.json("calibrate", people, *bundle, "--metric", metric, "--out", file)
    assert "broken.jpg" in cli.err and "copy.png" in cli.err
    assert found["reported_pairs"] == {"genuine": 60, "impostor": 720} and found["eer"] < 0.05
    assert found["feature_version"] == bundles["mnn"].snapshot.feature_version

    new = write_people(tmp_path / "new", (2, 50), [9])
    gallery = write_people(tmp_path / "gallery", range(3), range(2))
    probes, flags = (new / "p2" / "9.png", new / "p50" / "9.png"), (*bundle, "--threshold", file)
    assert cli.json("verify", probes[0], people / "p2" / "0.png", *flags)["same"]
    assert cli("verify", *probes, *flags, expect=1).startswith("different")
    answers = cli.json("identify", *probes, "--gallery", gallery, *flags)["answers"]
    assert [answer["identity"] for answer in answers] == ["p2", None]
    assert "unknown" in cli("identify", *probes, "--gallery", gallery, *flags)

    other = ("--bundle", bundles["ncnn"].folder, "--threshold", file)
    assert "calibrated for the feature version" in cli.refuses("verify", *probes, *other)
    assert "calibrated for" in cli.refuses("identify", *probes, "--gallery", gallery, *other)


def test_folders_that_cannot_be_calibrated_on(cli, bundles, photos, tmp_path):
    bundle = ("--bundle", bundles["mnn"].folder)
    assert "one for each identity" in cli.refuses("calibrate", photos, *bundle)
    people = write_people(tmp_path / "people", [0], range(3))
    assert "two identities or more" in cli.refuses("calibrate", people, *bundle)
    shutil.copytree(people / "p0", people / "twin")
    assert "under another identity" in cli.refuses("calibrate", people, *bundle)


def test_features_are_what_the_classifier_would_get():
    whole, bare = (
        load_source(f"{prefix}torchvision:resnet18", SourceOptions(pretrained=False))
        for prefix in ("", "features:")
    )
    pixels = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(whole.module.fc(bare.module(pixels)), whole.module(pixels))


@pytest.mark.parametrize("channels", [3, 8, 20])
def test_health_names_the_layout(channels):
    maps = np.random.default_rng(0).normal(size=(4, channels, 3, 5))
    packed = np.zeros((4, -(-channels // 4), 3, 5, 4))
    for channel in range(channels):
        packed[:, channel // 4, :, :, channel % 4] = maps[:, channel]
    for layout, values in {"NHWC": maps.transpose(0, 2, 3, 1), "NC4HW4": packed}.items():
        health = check_health(values.reshape(4, -1), maps)
        assert health.layout == layout and len(health.faults) == 1 and health.cosine_min > 0.9999
    assert not check_health(maps.astype(np.float16), maps).faults
    unrelated = check_health(np.random.default_rng(1).normal(size=maps.shape), maps)
    assert unrelated.layout == "NCHW" and "below 0.99" in unrelated.faults[0]


@pytest.mark.parametrize(("cosine", "ok"), [(0.991, True), (0.989, False)])
def test_health_flags_a_mean_cosine_below_the_limit(cosine, ok):
    turned = [[cosine, (1 - cosine**2) ** 0.5, 0], [0, (1 - cosine**2) ** 0.5, cosine]]
    assert ok != bool(check_health(turned, [[1, 0, 0], [0, 0, 1]]).faults)


def test_health_without_a_reference():
    health = check_health([[3, 4], [0, 0], [np.nan, 1], [9, 12]])
    assert health.norms == {"min": 5, "mean": 10, "max": 15, "spread": 0.5} and health.notes
    assert ["row 2" in health.faults[0], "row 1" in health.faults[1]] == [True, True]
    assert "All rows are equal" in check_health([[1, 2], [1, 2]]).faults[0]
    with pytest.raises(InputError, match="fit no layout"):
        check_health(np.ones((2, 3)), np.ones((2, 4)))


def test_the_health_command_takes_bundles_and_arrays(cli, bundles, photos, tmp_path):
    mnn, ncnn = (bundle.folder for bundle in bundles.values())
    found = cli.json("health", mnn, "--reference", ncnn, "--photos", photos)
    assert found["ok"] and found["rows"] == 4 and found["cosine_min"] > 0.9999
    np.save(tmp_path / "nan.npy", np.full((2, 3), np.nan))
    assert not json.loads(cli("health", tmp_path / "nan.npy", "--json", expect=1))["ok"]
    (tmp_path / "text.npy").write_text("1,2,3")
    assert "numpy.save" in cli.refuses("health", tmp_path / "text.npy")
    assert "--photos" in cli.refuses("health", mnn)


def test_the_kernel_benchmark_has_its_peers():
    rows = bench_kernel(small=True)
    assert {row["peer"] for row in rows} == {"SciPy", "numpy, float32 sums", "numkong"}
    assert len({row["case"] for row in rows}) == 3
