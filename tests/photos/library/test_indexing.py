import errno
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

from cookbook.bundle.encoders import ImageEncoder, load_image_encoder
from cookbook.photos.library import reading
from cookbook.photos.library.folder import reading_library, writing_library

from helpers import COOKBOOK, flip_byte, picture, run, write_photos


def query(library, statement):
    with closing(sqlite3.connect(library / "library.sqlite", timeout=30)) as db, db:
        return db.execute(statement).fetchall()


def assert_each_file_has_its_own_vector(library, bundle):
    encoder, version = load_image_encoder(bundle), bundle.snapshot.feature_version
    with reading_library(library) as opened:
        for ids, vectors in list(opened.store.searchable_vectors(version)):
            for photo_id, vector in zip(ids, vectors, strict=True):
                for photo in opened.store.photos(photo_id):
                    np.testing.assert_array_equal(vector, encoder.embed_photo(library / photo.path))


def test_what_is_stored(index, photos, library, tiny_int8_bundle):
    start = time.time()
    assert index(photos, bundle=tiny_int8_bundle) == {"embedded": 4}
    rows = query(
        library,
        "SELECT path, mtime_ns, feature_version, written_at "
        "FROM files JOIN vectors USING (photo_id)",
    )
    assert len(rows) == 4
    for path, mtime_ns, version, written_at in rows:
        assert mtime_ns == (photos / os.fsdecode(path)).stat().st_mtime_ns
        assert version == tiny_int8_bundle.snapshot.feature_version
        assert start <= written_at <= time.time()
    assert_each_file_has_its_own_vector(library, tiny_int8_bundle)


def test_a_second_run_reads_no_file_and_needs_no_bundle(cli, index, photos, monkeypatch):
    (photos / "empty.jpg").touch()
    index(photos)
    monkeypatch.delattr(reading.PhotoReader, "read")
    counts = cli.json("index", f"{photos}/")
    assert counts == {
        "embedded": 0,
        "unchanged": 4,
        "duplicates": 0,
        "skipped": 1,
        "missing": 0,
        "ignored": 0,
    }


@pytest.mark.parametrize("threads", [1, 8])
def test_copies_are_embedded_once(index, photos, found, monkeypatch, threads):
    for copy in range(30):
        shutil.copy(photos / "0.jpg", photos / f"0-{copy}.jpg")
    runs, embed = [], ImageEncoder.embed_pixels
    monkeypatch.setattr(ImageEncoder, "embed_pixels", lambda *a: runs.append(1) or embed(*a))
    assert index(photos, "--threads", threads) == {"embedded": 4, "duplicates": 30}
    assert len(runs) == 4
    assert len(found()) == 4


def test_an_edit_a_deletion_and_a_touch(index, photos, found, library, tiny_bundle):
    picture(7).save(photos / "edited.bmp")
    index(photos)
    before = (photos / "edited.bmp").stat()
    picture(8).save(photos / "edited.bmp")  # the same size, and then the same mtime
    os.utime(photos / "edited.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    (photos / "1.jpg").unlink()
    os.utime(photos / "2.jpg", (1, 1))
    assert index(photos) == {"embedded": 1, "unchanged": 3, "missing": 1}
    assert sorted(path.name for path in found()) == ["0.jpg", "2.jpg", "3.jpg", "edited.bmp"]
    assert_each_file_has_its_own_vector(library, tiny_bundle)


def test_a_renamed_folder_costs_nothing(cli, index, photos, found):
    index(photos)
    renamed = photos.rename(photos.with_name("renamed"))
    assert index(renamed) == {"unchanged": 4}
    assert {path.parent for path in found()} == {renamed}
    assert len(cli.json("status", "--files")["photos"]) == 4


@pytest.mark.parametrize("mount_point_stays", [True, False])
def test_an_unplugged_drive_keeps_its_vectors(cli, index, photos, found, mount_point_stays):
    index(photos)
    away = photos.rename(photos.with_name("away"))
    if mount_point_stays:
        photos.mkdir()
    assert index(photos) == {"missing": 4}
    assert "unplugged" in cli.err
    assert "Plug the drive in" in cli.refuses("search", "a cat")
    away.replace(photos)
    assert index(photos) == {"unchanged": 4}
    assert len(found()) == 4


def test_bad_files_are_named_and_stop_nothing(cli, index, photos, library, tiny_bundle):
    whole = (photos / "0.jpg").read_bytes()
    (photos / "1-empty.jpg").touch()
    (photos / "1-half.jpg").write_bytes(whole[:-300])
    (photos / "1-half-copy.jpg").write_bytes(whole[:-300])
    (photos / "2-text.png").write_text("not a picture")
    with (photos / "2-huge.jpg").open("wb") as sparse:
        sparse.truncate(600 * 2**20)
    assert index(photos) == {"embedded": 4, "skipped": 5}
    assert "1-half.jpg" in cli.err
    reasons = {
        row["path"].rpartition("/")[2]: row["reason"] for row in cli.json("status")["skipped"]
    }
    assert "empty" in reasons["1-empty.jpg"] and "cut short" in reasons["1-half.jpg"]
    assert "512 MB" in reasons["2-huge.jpg"] and "not a readable" in reasons["2-text.png"]
    assert_each_file_has_its_own_vector(library, tiny_bundle)

    picture(9).save(photos / "1-half.jpg")
    assert index(photos) == {"embedded": 1, "unchanged": 4, "skipped": 4}


def test_a_disk_error_is_tried_again(index, photos, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(reading, "decode_medium", fail)
        assert index(photos) == {"skipped": 4}
    assert index(photos) == {"embedded": 4}


def test_odd_names_are_indexed_and_printed_as_text(index, tmp_path, found):
    names = [
        "new\nline.jpg",
        "x" * 251 + ".jpg",
        "海边.JPG",
        "png.jpeg",
        "\x1b[31mred.jpg",
        "=1+1.jpg",
    ]
    if os.uname().sysname == "Linux":  # other file systems refuse such a name
        names.append(os.fsdecode(b"\xff.jpg"))
    folder = tmp_path / "odd"
    folder.mkdir()
    for seed, name in enumerate(names):
        picture(seed).save(folder / name, "PNG")
    assert index(folder) == {"embedded": len(names)}
    assert {path.name for path in found()} == set(names)
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for env in ({}, ascii_only):
        hits = run([*COOKBOOK, "search", "a cat"], env=env).stdout
        assert len(hits.splitlines()) == len(names)
        assert "\x1b" not in hits + run([*COOKBOOK, "status", "--files"], env=env).stdout


def test_each_folder_has_exactly_its_own_photos(index, tmp_path):
    names = ["a_b", "axb", "a_b2", "100%", "100 more", "Jo's [2024]"]
    for seed, name in enumerate(names):
        write_photos(tmp_path / name, 1, first=seed)
        assert index(tmp_path / name) == {"embedded": 1}
    shutil.rmtree(tmp_path / "axb")
    shutil.rmtree(tmp_path / "a_b2")
    shutil.rmtree(tmp_path / "100 more")
    for name in ("a_b", "100%", "Jo's [2024]"):
        assert index(tmp_path / name) == {"unchanged": 1}


def test_loops_pipes_clutter_and_overlapping_roots(index, photos):
    write_photos(photos / "inner", 1, first=4)
    (photos / "loop").symlink_to(photos)
    (photos / "dangling.jpg").symlink_to("nowhere")
    os.mkfifo(photos / "pipe.jpg")
    picture(10).save(photos / "._0.JPG", "JPEG")
    for seed, name in enumerate([".Trashes", "@eaDir", ".thumbnails"], 20):
        write_photos(photos / name, 1, first=seed)
    assert index(photos, photos / "inner", photos / "loop") == {"embedded": 5}


def test_a_folder_that_cannot_be_listed_keeps_its_rows(cli, index, photos, found, monkeypatch):
    write_photos(photos / "locked", 2, first=4)
    index(photos)
    scandir = os.scandir

    def guarded(path):
        if os.fsdecode(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert index(photos) == {"unchanged": 4}
    assert "locked: Permission denied" in cli.err
    assert len(found()) == 6


def test_another_model_is_never_mixed_in(
    cli, index, photos, tmp_path, found, tiny_int8_bundle, library, monkeypatch
):
    write_photos(tmp_path / "other", 2, first=4)
    index(photos, tmp_path / "other")
    old = cli.json("search", "a cat")
    with monkeypatch.context() as patch:
        patch.setattr(reading, "decode_medium", lambda *_: (_ for _ in ()).throw(RuntimeError))
        with pytest.raises(RuntimeError):
            index(photos, bundle=tiny_int8_bundle)
    assert cli.json("search", "a cat") == old

    assert index(photos, bundle=tiny_int8_bundle) == {"embedded": 6}
    assert "image_tower.precision" in cli.err
    assert cli.json("status")["feature_version"] == tiny_int8_bundle.snapshot.feature_version
    assert len(found()) == 6
    assert_each_file_has_its_own_vector(library, tiny_int8_bundle)
    assert index(photos) == {"unchanged": 4}
    assert cli.json("search", "a cat") == old


def test_a_broken_model_stores_nothing(cli, index, photos, library, tiny_bundle, monkeypatch):
    index(photos)
    write_photos(photos, 2, first=4)
    monkeypatch.setattr("cookbook.backends.graph.run_single", lambda *_: np.zeros((1, 32)))
    assert "length 0" in cli.refuses("index", photos)
    assert query(library, "SELECT count(*) FROM vectors") == [(4,)]


def test_a_killed_run_keeps_what_it_committed(cli, index, photos, library, tiny_bundle, found):
    index(photos)
    write_photos(photos, 300, first=4)
    slowed = (
        "import sys, time; from cookbook.cli import main;"
        "from cookbook.photos.library import reading;"
        "decode = reading.decode_medium;"
        "reading.decode_medium = lambda *a: time.sleep(0.2) or decode(*a); main(sys.argv[1:])"
    )
    command = [COOKBOOK[0], "-c", slowed, "index", photos, "--threads", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        try:
            while child.poll() is None and query(library, "SELECT count(*) FROM vectors") == [(4,)]:
                time.sleep(0.05)
            assert len(found()) > 4  # a search answers meanwhile
            assert "Another 'cookbook index'" in cli.refuses("index", photos)
        finally:
            child.kill()
    kept = len(found())
    assert index(photos) == {"unchanged": kept, "embedded": 304 - kept}
    assert_each_file_has_its_own_vector(library, tiny_bundle)


def test_the_library_outlives_its_bundle_and_mends_its_copy(
    cli, index, photos, tiny_bundle, tmp_path, library, found
):
    source = tiny_bundle.copy_to(tmp_path / "bundle")
    index(photos, bundle=source)
    shutil.rmtree(source.folder)
    assert len(found()) == 4
    flip_byte(next(library.glob("bundles/*/text.onnx")))
    assert "text.onnx does not match" in cli.refuses("search", "a cat")
    assert index(photos) == {"unchanged": 4}
    assert len(found()) == 4


@pytest.mark.parametrize(("damage", "message"), [("garbage", "is damaged"), ("newer", "Upgrade")])
def test_an_unreadable_database_is_left_untouched(cli, photos, library, damage, message):
    with writing_library(library, create=True):
        pass
    if damage == "newer":
        query(library, "PRAGMA user_version = 4")
    else:
        (library / "library.sqlite").write_bytes(b"garbage" * 1000)
    before = (library / "library.sqlite").read_bytes()
    for command in (["index", photos], ["search", "a cat"], ["status"]):
        assert message in cli.refuses(*command)
    assert (library / "library.sqlite").read_bytes() == before
