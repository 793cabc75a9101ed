import json

import numpy as np
import pytest
import torch

import cookbook
from cookbook.bundle.encoders import load_image_encoder
from cookbook.core.cache import shipped
from cookbook.resolve import find_snapshot
from cookbook.toolchain.distillation import training
from cookbook.toolchain.models.correction import correction_file
from cookbook.toolchain.models.siglip import fit_positions

from helpers import flip_byte, write_photos

RUN = {"merges": [6, 4], "size": 32, "views": 48, "epochs": 4}


@pytest.fixture(scope="module")
def learned(tiny_snapshot, tmp_path_factory):
    folder = write_photos(tmp_path_factory.mktemp("distill") / "photos", 24)[0].parent
    return cookbook.distill(tiny_snapshot, photos=folder, out=folder.with_name("out"), **RUN)


def test_the_built_tower_is_nearer_to_the_full_one_on_new_photos(learned, tiny_bundle, tmp_path):
    snapshot, photos = find_snapshot(learned.snapshot), write_photos(tmp_path / "new", 24, first=50)
    plain = snapshot.changed(image_tower=snapshot.image_tower.changed(correction=None))
    assert learned.ok and plain.feature_version != snapshot.feature_version
    expected, losses = load_image_encoder(tiny_bundle).embed_photos(photos).vectors, []
    for each in (plain, snapshot):
        encoder = load_image_encoder(cookbook.build(each, out=tmp_path / "bundle"))
        losses.append(1 - np.mean((encoder.embed_photos(photos).vectors * expected).sum(1)))
    assert losses[1] < 0.9 * losses[0]


def test_an_interrupted_run_resumes_to_the_same_bytes(
    learned, tiny_snapshot, tmp_path, monkeypatch
):
    def again(**changed):
        photos = learned.snapshot.parents[1] / "photos"
        return cookbook.distill(tiny_snapshot, photos=photos, out=tmp_path, **RUN | changed)

    loss_of, calls = training.loss_of, []
    monkeypatch.setattr(training, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(
        training,
        "loss_of",
        lambda *a: calls.append(1) or (1 / 0 if len(calls) == 20 else loss_of(*a)),
    )
    with pytest.raises(ZeroDivisionError):
        again()
    with pytest.raises(cookbook.InputError, match="other photos or settings"):
        again(epochs=5)
    assert again().correction.read_bytes() == learned.correction.read_bytes()
    assert len(calls) == 48 + 1 and not (tmp_path / "progress.pt").exists()
    with pytest.raises(cookbook.InputError, match="holds a correction"):
        again()


def test_a_build_refuses_another_file(cli, learned, tmp_path):
    fields, file = json.loads(learned.snapshot.read_text()), tmp_path / "moved.safetensors"
    fields["image_tower"]["correction"]["source"] = str(file)
    (snapshot := tmp_path / "moved.json").write_text(json.dumps(fields))
    assert cookbook.diff(learned.snapshot, snapshot).effects == ["none"]
    assert "is not here" in cli.refuses("build", snapshot, "--out", tmp_path / "bundle")
    file.write_bytes(learned.correction.read_bytes())
    flip_byte(file)
    assert "not the correction" in cli.refuses("build", snapshot, "--out", tmp_path / "bundle")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "all its tokens"),
        (["--merges", "1"], "each of the 2 blocks"),
        (["--size", 20], "multiple"),
    ],
)
def test_what_cannot_be_distilled_is_refused(cli, tiny_bundle, photos, tmp_path, flags, message):
    words = ["distill", tiny_bundle.folder, "--photos", photos, "--out", tmp_path / "out"]
    assert message in cli.refuses(*words, *flags) and not (tmp_path / "out").exists()


def test_registers_are_moved_whole_onto_a_smaller_grid():
    table = torch.randn(36, 8, generator=torch.Generator().manual_seed(0))
    table[[11, 17]] *= 20
    embeddings = torch.nn.Module()
    embeddings.patch_size, embeddings.position_embedding = (
        1,
        torch.nn.Embedding.from_pretrained(table),
    )
    fit_positions(embeddings, 3, keep_registers=True)
    rows = embeddings.position_embedding.weight
    assert sorted(rows[rows.norm(dim=1) > 15].tolist()) == sorted(table[[11, 17]].tolist())


def test_each_shipped_correction_is_small_and_is_the_one_that_its_snapshot_names():
    files = sorted((shipped("snapshots") / "corrections").glob("*.safetensors"))
    assert len(files) == 2
    for file in files:
        assert correction_file(find_snapshot(file.stem).image_tower.correction) == file
        assert file.stat().st_size < 3.5e6
