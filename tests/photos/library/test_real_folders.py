import csv
import os
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from cookbook.inputs import folders as walk
from cookbook.inputs.capture import Stamp
from cookbook.inputs.photos import load_photo
from cookbook.photos.library import reading
from cookbook.photos.library.folder import reading_library
from cookbook.photos.library.store import Store

from helpers import picture, write_photo, write_photos


def vectors_by_name(library):
    with reading_library(library) as opened:
        chunks = opened.store.searchable_vectors(opened.active().feature_version)
        return {
            photo.path.rpartition("/")[2]: vector
            for ids, vectors in chunks
            for photo_id, vector in zip(ids, vectors, strict=True)
            for photo in opened.store.photos(photo_id)
        }


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_all_70_camera_files_have_their_dates_places_and_sizes(cli, index, test_data, library):
    folder = test_data / "photos-exif"
    counts = index(folder)
    assert counts.pop("ignored") == 2  # its two tables
    assert set(counts) <= {"embedded", "duplicates"} and sum(counts.values()) == 70
    listed = {photo["path"]: photo for photo in cli.json("status", "--files")["photos"]}
    rows = list(csv.DictReader((folder / "expected.csv").read_text("utf-8").splitlines()))
    assert len(rows) == len(listed) == 70
    for row in rows:
        photo = listed[str(folder / row["file"])]
        for side in ("width", "height"):
            assert photo[side] == int(row[f"displayed_{side}"]), row
        for key in ("lat", "lon"):
            assert photo[key] == (pytest.approx(float(row[key]), abs=1e-4) if row[key] else None)
        if row["taken_at_source"] == "EXIF":
            assert (photo["taken_at"], photo["taken_at_source"]) == (row["taken_at"], "exif"), row


def test_a_heic_with_two_rotation_tags_is_turned_once(test_data, preprocessing):
    pixels = load_photo(test_data / "photos-exif" / "phones" / "arrow.heic", preprocessing).pixels
    down, across = np.nonzero(pixels.max(axis=2) < 70)
    tip, foot = (np.ptp(across[abs(down - end) < 10]) for end in (down.min(), down.max()))
    assert (
        tip < foot / 2 and abs(across[down.argmin()] / preprocessing.width - 0.5) < 0.1
    )  # it points up


def test_photos_are_only_ever_read(cli, index, photos, tmp_path):
    def state():
        paths = [photos, *photos.rglob("*")]
        return {path: Stamp.of(path.stat()) for path in paths}

    (photos / "empty.jpg").touch()
    (photos / "0.xmp").write_text("broken")
    before = state()
    index(photos)
    cli("search", "a cat", "--html", tmp_path / "hits.html")
    index(photos, "--exclude", "1.jpg")
    cli("prune", "--missing")
    assert state() == before


def test_neighbours_of_bad_files_keep_their_own_dates(cli, index, tmp_path):
    for day in (1, 3, 5):
        whole = write_photo(tmp_path / "in" / f"{day}.jpg", day, f"2024:06:0{day} 12:00:00")
    whole.with_name("2.jpg").touch()
    whole.with_name("4.jpg").write_bytes(whole.read_bytes()[:-300])
    assert index(whole.parent) == {"embedded": 3, "skipped": 2}
    days = [(p["path"][-5], p["taken_at"][9]) for p in cli.json("status", "--files")["photos"]]
    assert days == [("1", "1"), ("3", "3"), ("5", "5")]


def test_a_file_that_grows_while_it_is_read_is_tried_again(cli, index, photos, monkeypatch):
    decode = reading.decode_medium

    def still_copying(stream, *more):
        with open(stream.name, "ab") as end:  # noqa: PTH123
            end.write(b"more")
        return decode(stream, *more)

    with monkeypatch.context() as patch:
        patch.setattr(reading, "decode_medium", still_copying)
        assert index(photos) == {"skipped": 4}
    assert "changed while" in cli.err
    assert index(photos) == {"embedded": 4}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_picture_past_the_limit_is_skipped_by_name(cli, index, photos):
    Image.new("1", (20_000, 10_000)).save(photos / "panorama.png")
    Image.new("L", (1, 20_000), 90).save(photos / "strip.png")
    assert index(photos) == {"embedded": 5, "skipped": 1}
    assert "panorama.png: it decodes to more than the limit of 80 megapixels" in cli.err


def test_a_vector_does_not_depend_on_its_neighbours(index, tmp_path, library, tiny_int8_bundle):
    (photo,) = write_photos(tmp_path / "in", 1)
    index(photo.parent, bundle=tiny_int8_bundle)
    alone = vectors_by_name(library)[photo.name]
    shutil.rmtree(library)
    Image.new("RGB", (96, 64), "white").save(photo.with_name("white.png"))
    assert index(photo.parent, bundle=tiny_int8_bundle) == {"embedded": 2}
    np.testing.assert_array_equal(vectors_by_name(library)[photo.name], alone)


def test_a_time_of_1601_as_windows_writes_it(index, photos, monkeypatch):
    def in_1601(status):
        kept = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**kept | {"st_mtime_ns": -11_644_473_600 * 10**9})

    for module, name in ((walk, "stat"), (reading, "fstat")):
        call = {name: lambda file, real=getattr(os, name): in_1601(real(file))}  # noqa: B008
        monkeypatch.setattr(module, "os", SimpleNamespace(**vars(os) | call))
    assert index(photos) == {"embedded": 4}
    monkeypatch.delattr(reading.PhotoReader, "read")
    assert index(photos) == {"unchanged": 4}


def test_many_copies_cost_no_more_than_their_number(cli, index, photos, monkeypatch):
    for copy in range(200):
        shutil.copy(photos / "0.jpg", photos / f"0-{copy}.jpg")
    asked, lexists = [], os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: asked.append(path) or lexists(path))
    assert index(photos) == {"embedded": 4, "duplicates": 200}
    assert index(photos.rename(photos.with_name("renamed"))) == {"unchanged": 204}
    assert len(asked) < 2 * 204
    assert cli.json("status")["counts"] == {"photos": 4, "files": 204, "skipped": 0, "missing": 0}


def test_batches_and_pages_lose_no_file(index, photos, found, monkeypatch):
    monkeypatch.setattr("cookbook.inputs.folders._BATCH", 3)
    for name in ("survey._PAGE", "store.CHUNK_ROWS", "recording._COMMIT_FILES"):
        monkeypatch.setattr(f"cookbook.photos.library.{name}", 3)
    write_photos(photos, 7, first=4)
    write_photos(photos / "2 inside", 4, first=11)  # its rows lie among the folder's own
    assert index(photos) == {"embedded": 15}
    shutil.rmtree(photos / "2 inside")
    write_photos(photos, 4, first=20)  # as many as have gone
    assert index(photos) == {"embedded": 4, "unchanged": 11, "missing": 4}
    assert set(found()) == set(photos.iterdir())


def test_each_root_answers_for_its_own_photos(index, photos, tmp_path, found):
    drive = write_photos(tmp_path / "drive", 2, first=4)[0].parent
    assert index(photos, drive, f"{photos}/") == {"embedded": 6}
    drive.rename(tmp_path / "away")
    assert index(photos) == {"unchanged": 4}
    assert index(photos, drive, drive) == {"unchanged": 4, "missing": 2}
    assert len(found()) == 4


@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        ("private", {"a", "b"}),
        ("Jo's [2024]/Private/", {"b"}),
        ("Jo's [2024]", {"b", "c"}),
        ("*.GIF", {"c"}),
        ("./photos/Private", {"a"}),
        ("**/Private/**", {"a", "b"}),
        ("Priv", set()),
        ("photos", set()),  # only names below the root count
    ],
)
def test_exclusions(cli, index, photos, found, monkeypatch, pattern, gone):
    monkeypatch.chdir(photos.parent)
    names = ["Private/a.jpg", "Jo's [2024]/Private/b.jpg", "Jo's [2024]/c.gif"]
    for seed, name in enumerate(names, 4):
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(photos / name)
    index(photos)
    for flags in (["--exclude", pattern], []):  # it is remembered
        assert index(photos, *flags) == {"unchanged": 7 - len(gone)}
        assert set("abc") - {path.stem for path in found()} == gone
    assert len(cli.json("status")["excluded"]) == 1
    assert index(photos, "--include", pattern) == {"unchanged": 7}


def test_mistakes_with_exclusions(cli, index, photos):
    index(photos, "--exclude", "Screenshots", "--exclude", photos / "inner")
    assert "Did you mean 'Screenshots'" in cli.refuses("index", photos, "--include", "Screenshot")
    assert "empty" in cli.refuses("index", photos, "--exclude", "")
    write_photos(photos / "inner", 1)
    assert "--include" in cli.refuses("index", photos / "inner")


def test_only_prune_missing_forgets(cli, index, photos, tmp_path, library, found):
    drive = write_photos(tmp_path / "drive", 2, first=4)[0].parent
    shutil.copy(photos / "0.jpg", drive / "\x1b[31mcopy.jpg")
    index(photos, drive)
    secret = vectors_by_name(library)["4.jpg"].tobytes()
    picture(9).save(photos / "1.jpg")
    away = drive.rename(tmp_path / "away")
    index(photos, drive)

    before = (library / "library.sqlite").read_bytes()
    listed = cli.json("prune", "--missing", "--dry-run")
    assert sorted(listed["files"]) == sorted(str(drive / path.name) for path in away.iterdir())
    assert listed["photos"] == 3  # two of the drive's, and one from before its edit
    printed = cli("prune", "--missing", "--dry-run")
    assert "Would forget 3 files" in printed and "\x1b" not in printed
    assert (library / "library.sqlite").read_bytes() == before and secret[:32] in before

    assert cli.json("prune", "--missing") == listed | {"dry_run": False}
    assert not any(secret[:32] in file.read_bytes() for file in library.glob("*.*"))
    assert len(found()) == 4 and cli.json("status")["counts"]["missing"] == 0
    assert index(away.rename(drive)) == {"embedded": 2, "duplicates": 1}


def test_prune_spares_a_drive_that_is_back(cli, index, photos, tmp_path):
    index(photos)
    away = photos.rename(tmp_path / "away")
    index(photos)
    away.rename(photos)
    assert cli.json("prune", "--missing") == {"files": [], "photos": 0, "dry_run": False}
    assert index(photos) == {"unchanged": 4}


def wipe_a_page(database):
    with closing(sqlite3.connect(database)) as db:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'personal_days'"
        ((page,),), ((size,),) = db.execute(query), db.execute("PRAGMA page_size")
    with database.open("r+b") as stream:  # one that indexing would never read
        stream.seek((page - 1) * size)
        stream.write(b"\xff" * size)


@pytest.mark.parametrize(
    "damage",
    [wipe_a_page, lambda file: os.truncate(file, 0), lambda file: os.truncate(file, 9000)],
    ids=["a page", "emptied", "cut short"],
)
def test_a_damaged_database_is_reported_and_not_written_to(cli, index, photos, library, damage):
    index(photos)
    write_photos(photos, 1, first=4)
    (photos / "0.jpg").unlink()
    damage(library / "library.sqlite")
    before = (library / "library.sqlite").read_bytes()
    for command in (["index", photos], ["prune", "--missing"]):
        assert "library.sqlite is damaged" in cli.refuses(*command)
    assert (library / "library.sqlite").read_bytes() == before


def test_a_deleted_database_is_not_replaced(cli, index, photos, library, tiny_bundle):
    index(photos)
    (library / "library.sqlite").unlink()
    assert "has lost" in cli.refuses("index", photos, "--bundle", tiny_bundle.folder)
    assert not (library / "library.sqlite").exists()


@pytest.mark.parametrize("blob", ["zeroblob(128)", "substr(vector, 2)"])
def test_a_damaged_vector_never_reaches_the_gallery(cli, index, photos, library, blob):
    index(photos)
    with closing(Store(library / "library.sqlite")) as store, store.transaction(write=True) as db:
        db.execute(f"UPDATE vectors SET vector = {blob} WHERE rowid = 2")
    (library / "gallery.bin").unlink()
    assert "library.sqlite is damaged (a vector" in cli.refuses("search", "a cat")
