"""Libraries as releases wrote them, each with its bundle and snapshot. Never regenerate one.

The models have random weights, and the gazetteers are made up. The photos were those of
`write_photos`, recorded under /photos.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cookbook.backends.agreement import LIMITS, measure_agreement
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.snapshot import IDENTITIES
from cookbook.core.files import file_digest
from cookbook.photos.faces.store import opened_faces
from cookbook.photos.library.folder import reading_library
from cookbook.resolve import find_snapshot

from helpers import write_photo, write_photos


@pytest.fixture
def stored(library):
    return shutil.copytree(Path(__file__).parent / "1" / "library", library)


def test_format_1_opens_whole_with_the_same_identities(cli, stored):
    status = cli.json("status", "--files")
    assert status["space_id"] == "6a3378c090692df5"
    assert status["feature_version"] == "787a847da2daae17"
    assert status["query_version"] == "d88159322145c374"
    assert [photo["path"] for photo in status["photos"]] == [f"/photos/{n}.jpg" for n in range(3)]
    assert [file["path"] for file in status["skipped"]] == ["/photos/empty.jpg"]


def test_format_1_vectors_are_what_its_bundle_still_computes(cli, stored, tmp_path):
    photos = write_photos(tmp_path / "photos", 3)
    with reading_library(stored) as library:
        ((_, vectors),) = library.store.searchable_vectors(library.active().feature_version)

    cli("index", tmp_path / "photos")
    assert len(cli.json("search", "a cat")["hits"]) == 3
    hits = cli.json("search", "--like", photos[0])["hits"]
    scores = {hit["path"]: hit["score"] for hit in hits}
    assert [scores[str(photo)] for photo in photos] == pytest.approx(vectors @ vectors[0], abs=0.02)


def test_format_1_is_only_migrated_by_a_writer(cli, stored):
    database = stored / "library.sqlite"
    before, listed = database.read_bytes(), cli.json("status", "--files")
    assert database.read_bytes() == before
    cli("remember", "birthday", "06-07")
    assert database.read_bytes() != before and cli.json("status", "--files") == listed


def test_format_1_keeps_its_dates_and_learns_the_rest_without_embedding(
    cli, stored, tmp_path, search, tiny_bundle
):
    photo = write_photo(tmp_path / "in" / "a.jpg", 0, "2024:06:07 12:00:00", (43.46, 11.88), ["Bo"])
    status = photo.stat()
    with closing(sqlite3.connect(stored / "library.sqlite")) as db, db:  # as format 1 indexed it
        db.execute(
            "UPDATE photos SET (digest, taken_at, taken_at_source, lat, lon) = "
            "(?, '2024-06-07T12:00:00', 'exif', 43.46, 11.88) WHERE id = 1",
            [file_digest(photo)],
        )
        db.execute(
            "UPDATE files SET (path, size, mtime_ns, ctime_ns) = (?, ?, ?, ?) WHERE photo_id = 1",
            (bytes(photo), status.st_size, status.st_mtime_ns, status.st_ctime_ns),
        )
    assert search("June 2024")["hits"][0]["why"][0] == "taken June 2024"
    assert cli.json("index", photo.parent)["embedded"] == 0
    assert "no gazetteer" in cli.err
    assert search("Bo")["hits"][0]["why"] == ["with Bo"]
    cli("index", photo.parent, "--bundle", tiny_bundle.folder)
    assert search("Arezzo")["hits"][0]["why"] == ["near Arezzo"]


FORMAT_2 = Path(__file__).parent / "2"


def test_the_format_2_library_opens_whole(cli, library, search, tmp_path):
    shutil.copytree(FORMAT_2 / "library", library)
    first, second = cli.json("status", "--files")["photos"]
    assert (first["path"], second["path"]) == ("/photos/0.jpg", "/photos/1.jpg")
    assert (first["place"], first["people"]) == ("Sampleton, Examplia", ["Bo"])
    assert cli.json("diff", library, library / "snapshot.json")["changes"] == []

    write_photo(tmp_path / "in" / "new.jpg", 5, "2023:06:07 12:00:00", (10, 20), ["Bo"])
    assert cli.json("index", tmp_path / "in")["embedded"] == 1
    (hit,) = search("a cat with Bo in Sampleton on my birthday")["hits"]
    assert hit["why"][1:] == ["taken 7 June 2023", "near Sampleton", "with Bo"]


def test_format_2_learns_its_photos_words_and_embeds_none_again(cli, library, search, tmp_path):
    shutil.copytree(FORMAT_2 / "library", library)
    photo = write_photo(tmp_path / "in" / "Lake Garda" / "a.jpg", 0, "2024:06:07 12:00:00")
    status, version = photo.stat(), cli.json("status")["feature_version"]
    with closing(sqlite3.connect(library / "library.sqlite")) as db, db:  # as format 2 indexed it
        db.execute("UPDATE photos SET digest = ? WHERE id = 1", [file_digest(photo)])
        db.execute(
            "UPDATE files SET (path, size, mtime_ns, ctime_ns) = (?, ?, ?, ?) WHERE photo_id = 1",
            (bytes(photo), status.st_size, status.st_mtime_ns, status.st_ctime_ns),
        )
    counts = cli.json("index", tmp_path / "in")
    assert (counts["embedded"], counts["unchanged"]) == (0, 1)
    assert "in the folder Lake Garda" in search("Lake Garda")["hits"][0]["why"]
    after = cli.json("status", "--verify")
    assert (after["feature_version"], after["damage"]) == (version, [])


def test_the_format_3_library_opens_whole(cli, library):
    shutil.copytree(Path(__file__).parent / "3" / "library", library)
    status = cli.json("status", "--files", "--verify")
    first, _ = status["photos"]
    assert (first["path"], first["people"]) == ("/photos/Lake Garda/0.jpg", ["Bo"])
    assert status["damage"] == []
    with reading_library(library) as opened:
        assert opened.store.rows("SELECT rowid FROM words WHERE words MATCH 'garda'")


def test_face_data_1_keeps_its_names_and_what_was_hidden(cli, library):
    """Its faces are made up, and it has no bundle."""
    shutil.copytree((stored := Path(__file__).parent / "3") / "library", library)
    (library / "faces").mkdir()
    shutil.copy(stored / "faces.sqlite", library / "faces")
    people = cli.json("people", "--hidden")["people"]
    found = [(person["name"], person["hidden"], len(person["faces"])) for person in people]
    assert found == [("Ada", False, 2), (None, True, 1)]
    with opened_faces(library) as store:
        store.verify()


@pytest.mark.parametrize("name", ["onnx", "ncnn", "mnn", "tflite"])
def test_a_format_2_network_still_gives_torchs_outputs(name):
    part = Bundle.open(FORMAT_2 / name).part()
    found = list(map(part.graph.open(1).run, part.probes))
    assert measure_agreement(part.expected, found).within(LIMITS["float32"].outputs)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.rglob("snapshot.json")))
def test_each_stored_snapshot_keeps_its_identities(path):
    written = json.loads(path.read_text())
    assert find_snapshot(path).identities() == {name: written[name] for name in IDENTITIES}


def test_a_format_3_network_knows_its_task():
    bundle = Bundle.open(Path(__file__).parent / "3" / "text")
    assert bundle.snapshot.task.kind == "classification"
    assert sorted(one.label for one in bundle.predict("a good film")) == ["bad", "good"]
    part = bundle.part()
    found = list(map(part.graph.open(1).run, part.probes))
    assert measure_agreement(part.expected, found).within(LIMITS["float32"].outputs)
