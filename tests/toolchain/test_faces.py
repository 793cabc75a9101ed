"""The faces bundle: its weights, its build, another embedder, and the verbs that match with it."""

import bz2
import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

import cookbook
from cookbook.lab.face_trials import group_photo
from cookbook.toolchain.models.published import Published, published_files

from helpers import NETWORKS, picture, write_faces

real = pytest.mark.pretrained


@pytest.fixture
def maker(tmp_path, monkeypatch):
    """A site on loopback that publishes one packed file."""
    monkeypatch.setenv("COOKBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("COOKBOOK_WEIGHTS", raising=False)
    (tmp_path / "net.dat.bz2").write_bytes(bz2.compress(b"weights"))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever).start()
        address = f"http://127.0.0.1:{site.server_port}/net.dat.bz2"
        yield Published(address, hashlib.sha256(b"weights").hexdigest())
        site.shutdown()


def test_weights_are_downloaded_once_and_checked(maker, tmp_path):
    with pytest.raises(cookbook.InputError, match="not the file that the snapshot records"):
        published_files([maker._replace(digest="0" * 64)])
    (file,) = published_files([maker])
    (tmp_path / "net.dat.bz2").unlink()
    assert published_files([maker]) == [file] and file.read_bytes() == b"weights"


def test_a_failed_download_says_which_files_to_put_where(maker):
    absent = Published(maker.address.replace("net.dat.bz2", "other.tflite?v=1"), "0" * 64)
    with pytest.raises(cookbook.InputError, match=r"net.dat from.*other.tflite from.*_WEIGHTS"):
        published_files([maker, absent])


def test_a_folder_of_weights_is_checked_and_nothing_is_downloaded(maker, tmp_path, monkeypatch):
    (folder := tmp_path / "mine").mkdir()
    monkeypatch.setenv("COOKBOOK_WEIGHTS", str(folder))
    with pytest.raises(cookbook.InputError, match="which has no net"):
        published_files([maker])
    (tmp_path / "net.dat.bz2").rename(folder / "net.dat.bz2")
    assert published_files([maker])[0].read_bytes() == b"weights"
    (folder / "net.dat").write_bytes(b"others")
    with pytest.raises(cookbook.InputError, match="not the file"):
        published_files([maker])


@pytest.fixture
def people(tmp_path):
    for person in range(1, 13):
        write_faces(tmp_path / "people" / str(person), [person])
    return tmp_path / "people"


@real
def test_faces_of_every_size_are_found_once_in_12_megapixels(faces_bundle, people, tmp_path):
    portraits = [(path, faces_bundle.faces(path)[0].box) for path in sorted(people.glob("*/*-0.*"))]
    picture(0).save(background := tmp_path / "background.jpg")
    for width in (150, 250, 600):
        photo, centres = group_photo(background, portraits, width, seed=1)
        boxes = np.reshape([face.box for face in faces_bundle.faces(photo)], (-1, 2, 2))
        apart = np.linalg.norm(boxes.mean(axis=1)[:, None] - centres, axis=2)
        assert (
            len({*apart.argmin(axis=1)}) == len(boxes) >= 11 and apart.min(axis=1).max() < width / 3
        )
    filling = Image.open(portraits[0][0]).resize((2760, 3360))
    assert [found.label for found in faces_bundle.predict(filling)] == ["face"]
    for size in ((1, 1), (5000, 3), (700, 500)):
        assert faces_bundle.faces(picture(1, size)) == []


@real
def test_alignment_undoes_a_tilt(faces_bundle, people):
    photo = Image.open(people / "1" / "1-0.jpg").crop((-60, -60, 152, 172))
    upright, tilted = (faces_bundle.faces(photo.rotate(turn, Image.BICUBIC))[0] for turn in (0, 30))
    assert np.linalg.norm(upright.vector - tilted.vector) < 0.25


@real
def test_verify_and_identify_take_photos_and_say_how_many_faces(
    cli, faces_bundle, people, tmp_path
):
    flags, first = ["--bundle", faces_bundle.folder], people / "1" / "1-0.jpg"
    assert cli.json("verify", first, people / "1" / "1-1.jpg", *flags)["same"]
    assert "different" in cli("verify", first, people / "2" / "2-0.jpg", *flags, expect=1)
    picture(0).save(empty := tmp_path / "empty.jpg")
    assert f"no face in {empty}" in cli.refuses("verify", first, empty, *flags)
    both = Image.new("RGB", (500, 300), "grey")
    both.paste(Image.open(people / "2" / "2-0.jpg"), (0, 0))
    both.paste(Image.open(first).resize((138, 168)), (190, 70))
    both.save(tmp_path / "both.jpg")
    (answer,) = cli.json("identify", tmp_path / "both.jpg", "--gallery", people, *flags)["answers"]
    assert answer["identity"] == "1" and "several faces (2)" in cli.err
    shutil.copy(empty, people / "1")
    found = cli.json("calibrate", people, *flags)
    assert found["eer"] < 0.01 and found["metric"] == "euclidean" and "no face in" in cli.err
    assert "--threshold" in cli.refuses("verify", first, first)


@real
def test_another_embedder_is_put_in_calibrated_and_rebuilt(cli, people, tiny_bundle, tmp_path):
    own, raw, ready = (tmp_path / name for name in ("own", "raw", "ready"))
    picture_flags = ["--mean", 0.5, 0.5, 0.5, "--std", 0.5, 0.5, 0.5]
    cli("export", f"{NETWORKS}:residual", "--to", "mnn", *picture_flags, "--out", own)
    assert "one vector" in cli.refuses("build", "faces", "--embedder", "faces", "--out", raw)
    cli("build", "faces", "--embedder", own, "--out", raw)
    index = ["index", people, "--bundle", tiny_bundle.folder, "--faces-bundle"]
    assert "--save-bundle" in cli.refuses(*index, raw)
    found = cli.json("calibrate", people, "--bundle", raw, "--far", 0.05, "--save-bundle", ready)
    photo = people / "1" / "1-0.jpg"
    said = cli.json("verify", photo, photo, "--bundle", ready)
    assert said["threshold"] == pytest.approx(found["threshold"])
    assert cli.json(*index, ready)["faces"] == 48
    assert "reindex" in cookbook.diff("faces", ready).effects
    assert cookbook.diff(raw, ready).effects == ["reevaluate", "none"]
    assert cookbook.compare(ready, cookbook.build(ready, out=tmp_path / "again")).ok
    cli("export", f"{NETWORKS}:residual", "--to", "onnx", *picture_flags, "--out", own)
    assert "no longer the embedder" in cli.refuses("build", ready, "--out", raw)


@real
@pytest.mark.release
@pytest.mark.parametrize("target", ["ncnn", "mnn", "tflite"])
def test_it_runs_on_the_other_runtimes(faces_bundle, people, target, tmp_path):
    exported, photo = (
        cookbook.export("faces", to=target, out=tmp_path / target),
        people / "1/1-0.jpg",
    )
    assert exported.faces(photo)[0].vector == pytest.approx(
        faces_bundle.faces(photo)[0].vector, abs=5e-3
    )


@real
@pytest.mark.release
@pytest.mark.parametrize(("folder", "most"), [("faces", 2), ("identities/orl", 1)])
def test_its_error_rates_hold_on_other_people(test_data, folder, most):
    rows = cookbook.benchmark("faces", photos=test_data / folder).rows
    found = {row["figure"]: row["percent"] for row in rows if "other people" in row["case"]}
    assert found["Equal error rate"] <= most and found["Faces 150 pixels wide found"] >= 90
    assert found["Pair precision"] >= 98 and found["Pair recall"] >= 85
