"""Libraries as releases wrote them, each with its bundle and snapshot. Never regenerate one.

The model has random weights. The photos were `write_photos(folder, 3)`, recorded under /photos.
"""

import shutil
from pathlib import Path

import pytest

from cookbook.library.folder import reading_library

from helpers import write_photos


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
