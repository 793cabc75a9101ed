"""Libraries as releases wrote them, each with its bundle and snapshot. Never regenerate one.

The model has random weights. The photos were `write_photos(folder, 3)`, recorded under /photos.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cookbook.core.digests import file_digest
from cookbook.library.folder import reading_library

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
