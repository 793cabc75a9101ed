"""People in a library, with the real networks on ORL's faces."""

import random
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

import cookbook
from cookbook.bundle.writing import copy_with
from cookbook.photos.faces import embedders, grouping

from helpers import killed_at, people_packet, picture, run, write_faces, xmp_packet

pytestmark = pytest.mark.pretrained


@pytest.fixture
def album(cli, tmp_path, tiny_bundle, faces_bundle):
    folder = write_faces(tmp_path / "album", (1, 2, 3))
    picture(0).save(folder / "nobody.jpg")
    cli("index", folder, "--bundle", tiny_bundle.folder)
    counts = cli.json("index", "--faces-bundle", faces_bundle.folder)
    assert (counts["embedded"], counts["faces"]) == (0, 12)
    return folder


@pytest.fixture
def groups(cli):
    """Each person's id, with their name and their photos."""
    return lambda *flags: {
        person["id"]: (person["name"], sorted(Path(face["path"]).stem for face in person["faces"]))
        for person in cli.json("people", *flags)["people"]
    }


@pytest.fixture
def id_of(groups):
    return lambda stem: next(key for key, (_, own) in groups("--hidden").items() if stem in own)


@pytest.fixture
def upgraded(faces_bundle, tmp_path):
    snapshot = faces_bundle.snapshot
    other = snapshot.changed(alignment=snapshot.alignment.changed(mirror=False))
    copy_with(faces_bundle, other, tmp_path / "upgraded")
    return tmp_path / "upgraded"


def shots(person, numbers=range(4)):
    return [f"{person}-{number}" for number in numbers]


def matches(search, text):
    return sorted(hit["name"] for hit in search(text, "--all")["hits"])


def regions(**areas):
    items = "".join(
        f'<rdf:li><rdf:Description mwg:Name="{name}" mwg:Type="Face"><mwg:Area a:x="{x}" a:y="{y}" '
        f'a:w="{w}" a:h="{h}" xmlns:a="http://ns.adobe.com/xmp/sType/Area#"/></rdf:Description>'
        "</rdf:li>"
        for name, (x, y, w, h) in areas.items()
    )
    return xmp_packet(elements=f"<mwg:RegionList><rdf:Bag>{items}</rdf:Bag></mwg:RegionList>")


def test_faces_are_off_until_asked_for(cli, index, photos, library):
    index(photos)
    assert "cookbook index --faces" in cli.refuses("people")
    assert not (library / "faces").exists()


def test_new_photos_join_their_groups_and_no_other_face_is_moved(cli, album, groups, monkeypatch):
    before, asked, real = groups(), [], grouping.group_faces
    assert sorted(own for _, own in before.values()) == [shots(1), shots(2), shots(3)]
    monkeypatch.setattr(grouping, "group_faces", lambda *a: asked.append(a[-1].sum()) or real(*a))
    assert cli.json("index")["faces"] == 0
    write_faces(album, (2, 4), (4, 5))
    assert cli.json("index", album)["faces"] == 4 and asked == [4]
    after = groups()
    assert all(set(own) <= set(after[key][1]) for key, (_, own) in before.items())
    assert sorted(own for _, own in after.values())[1::2] == [shots(2, range(6)), shots(4, (4, 5))]
    assert cli.json("status", "--verify")["counts"].items() >= {"faces": 16, "people": 4}.items()


def test_a_new_photo_without_a_face_is_decoded_once(cli, album, monkeypatch):
    large = picture(1, (4000, 3000))
    large.save(album / "landscape.jpg")
    large.paste(Image.open(album / "1-0.jpg").resize((184, 224)), (2000, 900))
    large.save(album / "far.jpg")
    again, real = [], embedders.decode_medium
    monkeypatch.setattr(embedders, "decode_medium", lambda *a: again.append(a[0].name) or real(*a))
    snapshot = cookbook.load(cookbook.Library()).snapshot
    whole = snapshot.changed(preprocessing=snapshot.preprocessing.changed(decode="full"))
    copy_with(cookbook.load(cookbook.Library()), whole, album.parent / "whole")
    flags = ["--bundle", album.parent / "whole", "--library", album.parent / "new", "--faces"]
    assert cli.json("index", album, *flags)["faces"] == 13
    assert {"far", "1-0"} == {Path(n).stem for n in again} & {"far", "1-0", "landscape", "nobody"}
    first = cli.json("people", *flags[2:4])["people"][0]
    (box,) = (face["box"] for face in first["faces"] if "far" in face["path"])
    assert first["count"] == 5 and box == pytest.approx([2000, 940, 2184, 1124], abs=25)


def test_a_named_person_works_in_a_sentence_until_hidden(cli, album, search, groups, id_of):
    cli("people", "name", ada := id_of("1-0"), "Ada", "King")
    hit = search("photos of Ada")["hits"][0]
    assert hit["why"] == ["Ada King recognised"] and hit["people"] == ["Ada King"]
    assert "tagged" not in str(search("with Ada", "-k", 99))
    assert matches(search, "with Ada") == shots(1)
    assert matches(search, "without Ada") == [*shots(2), *shots(3), "nobody"]
    cli("people", "hide", ada)
    assert ada not in groups() and ada in groups("--hidden")
    assert search("with Ada")["query"]["people"] == []
    cli("people", "show", ada)
    assert matches(search, "with Ada") == shots(1)


def test_decisions_survive_regrouping_edits_an_absence_and_both_upgrades(
    cli, album, groups, id_of, upgraded, other_bundle, tmp_path
):
    cli("people", "name", id_of("2-0"), "Twins")
    cli("people", "merge", id_of("1-0"), id_of("2-0"))
    cli("people", "split", id_of("3-0"), album / "3-1.jpg")
    cli("people", "hide", id_of("3-0"))
    decided = groups("--hidden")
    assert [*decided.values()] == [
        ("Twins", shots(1) + shots(2)),
        (None, shots(3, (0, 2, 3))),
        (None, ["3-1"]),
    ]
    cli("people", "regroup")
    with (album / "3-1.jpg").open("ab") as edited:
        edited.write(b"a tag")
    cli("index", "--bundle", other_bundle.folder)
    assert groups("--hidden") == decided
    (album / "3-1.jpg").rename(tmp_path / "away")
    cli("index")
    assert cli.json("index", "--faces-bundle", upgraded)["faces"] == 11
    (tmp_path / "away").rename(album / "3-1.jpg")
    assert cli.json("index")["faces"] == 1
    assert groups("--hidden") == decided and id_of("3-0") not in groups()
    cli("people", "split", id_of("1-0"))
    assert {tuple(own) for _, own in groups().values()} == {(*shots(1),), (*shots(2),), ("3-1",)}
    cli("status", "--verify")


def test_regions_name_their_groups_also_in_a_turned_photo(cli, album, groups, id_of, search):
    both = Image.new("RGB", (400, 200), "grey")
    both.paste(Image.open(album / "1-0.jpg"), (30, 40))
    both.paste(Image.open(album / "2-0.jpg"), (270, 40))
    (exif := Image.Exif())[274] = 6
    packet = regions(Ada=(0.5, 0.81, 0.5, 0.23), Bo=(0.5, 0.21, 0.5, 0.23))
    both.rotate(90, expand=True).save(album / "both.jpg", exif=exif, xmp=packet.encode())
    cli("index")
    assert groups()[id_of("1-0")] == ("Ada", [*shots(1), "both"])
    assert groups()[id_of("2-0")] == ("Bo", [*shots(2), "both"])
    why = {hit["name"]: hit["why"] for hit in search("with Ada", "--all")["hits"]}
    assert (why["both"], why["1-1"]) == (["with Ada"], ["Ada recognised"])
    box = next(f["box"] for f in cli.json("people")["people"][0]["faces"] if "both" in f["path"])
    assert box[1] < 100 < box[3] and any(box[0] < x < box[2] for x in (76, 316))

    for name, expected in (("Cy", "Cy"), ("Di", "Di"), (None, None)):
        (album / "3-0.xmp").write_text(regions(**{name: (0.5, 0.5, 0.9, 0.9)} if name else {}))
        assert cli.json("index")["faces"] == 0
        assert groups()[id_of("3-1")] == (expected, shots(3))
    for count, shot in enumerate((1, 2), 1):  # one name and one face, which twice is no chance
        (album / f"3-{shot}.xmp").write_text(people_packet("Eve"))
        cli("index")
        assert groups()[id_of("3-0")][0] == ("Eve" if count == 2 else None)


def test_a_kill_at_any_step_loses_no_decision(
    cli, album, library, groups, id_of, upgraded, tmp_path
):
    cli("people", "merge", id_of("1-0"), id_of("2-0"))
    expected, start = groups(), shutil.copytree(library, tmp_path / "start")
    words = ["index", "--faces-bundle", upgraded, "--threads", 1]
    steps, resumed = int(run(killed_at(0, *words)).stdout.split()[-1]), set()
    for fatal in (round(steps * (at + random.Random(at).random()) / 8) for at in range(8)):
        shutil.rmtree(library)
        shutil.copytree(start, library)
        run(killed_at(fatal, *words), expect=-signal.SIGKILL)
        assert groups() == expected
        resumed.add(cli.json(*words)["faces"])
        assert groups() == expected and cli.json("status", "--verify")["counts"]["faces"] == 12
    assert resumed - {0, 12}


def test_one_command_deletes_it_all_and_pruning_a_photo_deletes_its_face(
    cli, album, library, id_of
):
    def is_stored(secret):
        return any(secret in file.read_bytes() for file in library.rglob("*") if file.is_file())

    cli("people", "name", ada := id_of("1-0"), "Adalberta")
    opened = cookbook.Library(library)
    first, second, *_ = opened.people(ada).people[0].faces
    pruned, kept = (opened.portrait(face.id)[700:740] for face in (first, second))
    assert is_stored(pruned) and is_stored(b"Adalberta")
    first.path.unlink()
    cli("prune", "--missing")
    assert not is_stored(pruned) and is_stored(kept)
    cli("people", "forget")
    assert not (is_stored(kept) or is_stored(b"Adalberta") or (library / "faces").exists())
    assert "faces" not in cli.json("index") and len(cli.json("search", "a cat")["hits"]) == 10


def test_damage_is_found_and_a_newer_format_is_left_alone(cli, album, library):
    file = library / "faces" / "faces.sqlite"
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE vectors SET vector = zeroblob(512) WHERE id = 1")
    assert "the table vectors" in cli("status", "--verify", expect=1)
    assert "people forget" in cli.refuses("people", "regroup")
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 99")
    newer = file.read_bytes()
    for words in (["people"], ["people", "forget"], ["index"]):
        assert "format 99" in cli.refuses(*words)
    assert file.read_bytes() == newer
    file.write_bytes(b"rubbish" * 999)
    assert "damaged" in cli.refuses("search", "a cat")
    cli("people", "forget")
    cli("search", "a cat")


def test_bad_input_changes_nothing(cli, album, groups, id_of, tiny_bundle):
    before, one = groups(), id_of("1-0")
    for words, said in (
        (["name", 99, "Ada"], "no person 99"),
        (["name", "Ada", one], "people name ID NAME"),
        (["name", one, "\x1b[2J"], "no name"),
        (["merge", one, one], "two people"),
        (["merge", one, 99], "no person 99"),
        (["split", one, album / "2-0.jpg"], "is not in"),
        (["split", one, *album.glob("1-*")], "no face"),
        (["forget", one], "do not fit"),
    ):
        assert said in cli.refuses("people", *words)
    assert "no face detector" in cli.refuses("index", "--faces-bundle", tiny_bundle.folder)
    assert "is a face model" in cli.refuses("index", "--bundle", "faces")
    assert "--embedder" in cli.refuses("quantize", "faces", "--calibration", album, "--out", "x")
    assert groups() == before


@pytest.mark.browser
def test_the_sheet_shows_each_face_and_a_name_stays_text(cli, album, id_of, page, tmp_path):
    cli("people", "name", id_of("1-0"), "<img src=x> & Co")
    cli("people", "--html", tmp_path / "people.html")
    page.goto((tmp_path / "people.html").as_uri())
    assert "<img src=x> & Co, 4 faces" in page.inner_text("figure")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [96] * 12
