"""Damage is found, named and mended, and nothing of a newer format is touched."""

import errno
import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import cookbook
from cookbook.core.files import write_manifest
from cookbook.inputs import folders
from cookbook.inputs.video import write_video
from cookbook.photos.library.store import Store

from helpers import flip_byte, picture, write_photo, write_photos, xmp_packet

A_FRAME = "(SELECT max(photo_id) FROM frames)"
QUERIES = ("a cat", "Italy", "Ann in 2021", "garden party", "5 stars", "my birthday", "videos")


def sql(library, statement):
    with closing(sqlite3.connect(library / "library.sqlite")) as db, db:
        return db.execute(statement).fetchall()


def answers(library):
    opened = cookbook.Library(library)
    found = [opened.search(text, 50, today="2025-10-15").as_json() for text in QUERIES]
    return [*found, opened.status(files=True).photos, opened.duplicates().groups]


@pytest.fixture(scope="module")
def clean(tmp_path_factory, tiny_bundle):
    root = tmp_path_factory.mktemp("damage")
    for seed in range(40):
        path = root / "in" / ("garden party" if seed % 3 else "other") / f"{seed}.jpg"
        at = (43.46, 11.88) if seed % 2 else None
        write_photo(path, seed, f"{2015 + seed % 9}:06:07 12:{seed:02}:00", at, ["Ann"][: seed % 4])
    (root / "in" / "other" / "0.xmp").write_text(xmp_packet('xmp:Rating="5"'))
    write_video(
        root / "in" / "film.mp4", (np.asarray(picture(s // 20)) for s in range(900, 960)), 10
    )
    library = cookbook.Library(root / "library")
    library.index(root / "in", bundle=tiny_bundle)
    library.remember("birthday", "06-07")
    library.index()
    return root


@pytest.fixture
def expected(clean, library):
    return answers(shutil.copytree(clean / "library", library))


@pytest.mark.parametrize(
    ("statement", "named", "embedded"),
    [
        ("UPDATE vectors SET vector = (SELECT vector FROM vectors) WHERE rowid = 9", "1 vector", 1),
        (f"UPDATE vectors SET vector = x'00' WHERE photo_id = {A_FRAME}", "1 vector", 1),
        ("UPDATE files SET taken_at_source = 'exig'", "table files", 0),
        ("UPDATE files SET taken_at = CAST(x'ff' AS TEXT)", "table files", 0),
        ("UPDATE photos SET width = 7", "table photos", 0),
        ("DELETE FROM faces", "table faces", 0),
        ("UPDATE places SET name = 'Atlantis'", "table places", 0),
        ("UPDATE frames SET second = 99", "table frames", 1),
        ("DELETE FROM words_data WHERE id > 10", "table words", 0),
    ],
)
def test_a_wrong_value_is_named_and_mended(cli, expected, library, statement, named, embedded):
    assert "No damage" in cli("status", "--verify")
    sql(library, statement)
    cookbook.cli.main(["search", "Italy in 2020"])  # it may be wrong or refuse, but not crash
    assert named in cli("status", "--verify", expect=1)
    assert "cookbook index" in cli.refuses("remember", "birthday", "01-01")
    assert cli.json("index")["embedded"] == embedded and named in cli.err
    assert cli.json("status", "--verify")["damage"] == [] and answers(library) == expected


def test_a_zeroed_block_of_the_gallery(cli, expected, library):
    with (library / "gallery.bin").open("r+b") as stream:
        stream.seek(4096)
        stream.write(bytes(4096))
    assert "gallery.bin" in cli("status", "--verify", expect=1)
    assert cli.json("index")["embedded"] == 0 and answers(library) == expected


def test_a_flipped_bit_in_an_index_is_reported_before_anything_is_written(
    cli, expected, library, photos
):
    ((page,),) = sql(
        library, "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_autoindex_vectors_1'"
    )
    flip_byte(library / "library.sqlite", 4096 * page - 8)
    assert sql(library, "PRAGMA quick_check") == [("ok",)]
    before = (library / "library.sqlite").read_bytes()
    assert "is damaged" in cli.refuses("index", photos)
    assert "backup" in cli("status", "--verify", expect=1)
    assert (library / "library.sqlite").read_bytes() == before


def test_a_search_of_a_damaged_database_leaves_nothing_that_outlasts_it(expected, library):
    backup = (library / "library.sqlite").read_bytes()
    sql(library, "DELETE FROM vectors WHERE photo_id = (SELECT max(photo_id) FROM vectors)")
    assert answers(library) != expected
    (library / "library.sqlite").write_bytes(backup)
    assert answers(library) == expected


@pytest.mark.release
def test_500_flipped_bits_and_zeroed_blocks(clean, expected, library, tiny_bundle):
    chance, tally = random.Random(0), dict.fromkeys(("wrong", "found", "mended", "restored"), 0)
    (copy,) = library.glob("bundles/*")
    small = [file for file in copy.iterdir() if file.name != "places.sqlite"]
    beside = [library / name for name in ("gallery.bin", "snapshot.json", "checked")]
    pristine = {file: file.read_bytes() for file in (library / "library.sqlite", *beside, *small)}
    for turn in range(500):
        for file, content in pristine.items():
            file.write_bytes(content)
        file = chance.choices(
            [library / "library.sqlite", *beside, chance.choice(small)], [14, 3, 0.5, 0.5, 2]
        )[0]
        content = bytearray(pristine[file])
        # Most of a small database is free space, so flips go where something is written.
        at = chance.choice(np.flatnonzero(np.frombuffer(content, np.uint8)).tolist())
        if turn % 4:
            content[at] ^= 1 << chance.randrange(8)
        else:
            block = slice(start := at - at % (size := chance.choice([512, 4096])), start + size)
            content[block] = bytes(len(content[block]))
        file.write_bytes(content)

        try:
            status = cookbook.Library(library).status(verify=True)
            damage = status.damage
        except cookbook.InputError as error:  # the number of its format, which is refused as newer
            assert "has format" in str(error), (turn, file, at)
            continue
        try:
            is_wrong = answers(library) != expected
        except cookbook.InputError:
            is_wrong = True
        assert damage or not is_wrong, (turn, file, at)
        tally["wrong"], tally["found"] = tally["wrong"] + is_wrong, tally["found"] + bool(damage)
        fixes = " ".join(each["fix"] for each in damage)
        if "backup" in fixes or "Upgrade" in fixes:
            before = (library / "library.sqlite").read_bytes()
            with pytest.raises(cookbook.InputError):
                cookbook.Library(library).index()
            assert (library / "library.sqlite").read_bytes() == before, (turn, file, at)
            file.write_bytes(pristine[file])
            tally["restored"] += 1
        elif damage:
            cookbook.Library(library).index(bundle=tiny_bundle if "--bundle" in fixes else None)
            tally["mended"] += 1
        if damage:
            assert cookbook.Library(library).status(verify=True).ok, (turn, file, at)
            assert answers(library) == expected, (turn, file, at)
    print(tally)
    assert min(tally.values()) >= 50


def test_an_open_search_never_gives_a_photo_anothers_vector(index, photos, library):
    index(photos)
    running = cookbook.Library(library)
    newest = max(sql(library, "SELECT photo_id, path FROM files"))[1].decode()
    running.search("a cat")
    Path(newest).unlink()
    running.prune(missing=True)
    write_photos(photos, 1, first=9)
    index(photos)
    assert running.search("a cat") == cookbook.Library(library).search("a cat")
    assert len(running.search("a cat").hits) == 4


def test_nothing_of_a_newer_format_is_replaced_or_deleted(
    cli, index, photos, library, tiny_bundle, other_bundle, tmp_path
):
    def made_newer(folder):
        fields = json.loads((folder / "snapshot.json").read_text())
        (folder / "snapshot.json").write_text(json.dumps(fields | {"format": 99}))
        return (folder / "snapshot.json").read_bytes()

    index(photos)
    index(bundle=other_bundle)
    old, out = library / "bundles" / tiny_bundle.id, tiny_bundle.copy_to(tmp_path / "out").folder
    for folder, words in (
        (out, ["build", tiny_bundle.folder, "--out", out]),
        (old, ["prune", "--old-versions"]),
        (library, ["index"]),
    ):
        before = made_newer(folder)
        if folder != library:
            (folder / "manifest.json").unlink()
            write_manifest(folder)
        assert "format 99" in cli.refuses(*words)
        assert (folder / "snapshot.json").read_bytes() == before


def test_on_a_full_disk_a_page_stays_whole_and_pruning_frees_space(
    cli, index, photos, library, other_bundle, tmp_path, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def no_room(_):
        raise cookbook.InputError("database or disk is full.")

    index(photos)
    index(bundle=other_bundle)
    (page := tmp_path / "page.html").write_text("earlier")
    (link := tmp_path / "link.html").symlink_to(page)
    monkeypatch.setattr("os.fsync", full)
    monkeypatch.setattr(Store, "compact", no_room)
    for target in (page, link):
        assert "No space" in cli.refuses("search", "a cat", "--html", target)
    assert page.read_text() == "earlier"
    assert cli.json("prune", "--old-versions")["vectors"] == 4 and "used again" in cli.err
    assert [copy.name for copy in library.glob("bundles/*")] == [other_bundle.id]


@pytest.mark.parametrize("named", [True, False])
def test_the_advice_works_after_photos_moved(cli, index, photos, tmp_path, named):
    other = write_photos(tmp_path / "other", 1, first=4)[0].parent
    index(photos, other)
    (photos / "0.jpg").unlink()
    moved = photos.rename(tmp_path / "moved")
    assert cli.json("status")["counts"]["missing"] == 4
    cli("search", "a cat")
    assert "no longer on disk" in cli.err
    cli("index", *([moved] if named else []))
    assert len(cli.json("search", "a cat")["hits"]) == (4 if named else 1)
    assert "no longer" not in cli.err
    assert cli.json("status")["counts"]["missing"] == (1 if named else 4)


def test_many_folders_cost_no_more_than_their_number(monkeypatch):
    roots, hashed, real = [Path(f"/a/{n}") for n in range(500)], [], Path.__hash__
    monkeypatch.setattr(Path, "__hash__", lambda path: hashed.append(1) or real(path))
    assert folders.outermost([*roots, roots[0] / "inner"]) == roots
    assert len(hashed) < 10 * len(roots)
