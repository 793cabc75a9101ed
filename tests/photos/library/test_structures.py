"""A library large enough for an approximate index, and for a second gallery of recent changes."""

import shutil
import sys

import numpy as np
import pytest

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.writing import writing_bundle
from cookbook.inputs.capture import Capture
from cookbook.inputs.folders import walk_photos
from cookbook.photos.library import galleries
from cookbook.photos.library.folder import writing_library
from cookbook.photos.library.indexing import index_folders
from cookbook.photos.library.store import Looks
from cookbook.resolve import find_snapshot
from cookbook.vectors import gallery
from cookbook.vectors.embeddings import Embeddings
from cookbook.vectors.shortlist import Shortlister

from helpers import COOKBOOK, flip_byte, run, write_photo, write_photos

ROWS = 7_000


@pytest.fixture(scope="module")
def made_up(tmp_path_factory, tiny_bundle):
    """Four real photos, and empty files that were given random vectors."""
    folder = tmp_path_factory.mktemp("large")
    write_photos(folder / "real", 4)
    index_folders([folder / "real"], folder / "library", tiny_bundle)
    (folder / "empty").mkdir()
    for number in range(ROWS):
        (folder / "empty" / f"{number}.jpg").touch()
    vectors = Embeddings(np.random.default_rng(0).normal(size=(ROWS, 32)), "").vectors
    with writing_library(folder / "library") as opened, opened.store.transaction(write=True):
        for file, vector in zip(walk_photos([folder / "empty"]), vectors, strict=True):
            opened.store.add_vector(
                file.path, Looks(1, 1), tiny_bundle.snapshot.feature_version, vector
            )
            opened.store.put_photo_file(file, file.path, Capture("2010-01-01T00:00:00", "exif"))
    index_folders([folder / "real"], folder / "library", None)
    return folder


@pytest.fixture(autouse=True)
def large(made_up, library, monkeypatch):
    shutil.copytree(made_up / "library", library)
    monkeypatch.setattr(galleries, "_LARGE", ROWS)


@pytest.fixture
def structure(cli, library):
    def told():
        used = cli.json("status")["structure"]
        assert find_snapshot(library / "snapshot.json").results["library_structure"] == used
        assert (library / "approximate.bin").exists() == (used == "approximate")
        return used

    return told


@pytest.fixture
def shortlists(monkeypatch):
    calls, rows_for = [], Shortlister.rows_for
    monkeypatch.setattr(Shortlister, "rows_for", lambda *a: calls.append(1) or rows_for(*a))
    return calls


def test_it_scans_until_the_crossover(index, tmp_path, structure, monkeypatch):
    monkeypatch.setattr(gallery, "CROSSOVER", ROWS + 1_000)
    index(write_photos(tmp_path / "new", 1, first=4)[0].parent)
    assert structure() == "exact"
    monkeypatch.setattr(gallery, "CROSSOVER", ROWS)
    index(write_photos(tmp_path / "new", 1, first=5)[0].parent)
    assert structure() == "approximate"


def test_the_flag_or_the_snapshot_forces_either(
    cli, index, made_up, library, structure, search, shortlists, tiny_bundle, tmp_path
):
    exact = search("a cat")
    assert cli.json("index", "--structure", "approximate")["embedded"] == 0
    index(made_up / "real")
    assert structure() == find_snapshot(library / "snapshot.json").index.structure == "approximate"
    assert search("a cat", "--exact") == exact and not shortlists
    assert search("a cat") == exact and shortlists

    own = tiny_bundle.snapshot
    with writing_bundle(
        tmp_path / "b", own.changed(index=own.index.changed(structure="exact"))
    ) as draft:
        for name in set(tiny_bundle.digests) - {"snapshot.json"}:
            shutil.copy(tiny_bundle.folder / name, draft)
    index(made_up / "real", bundle=Bundle.open(tmp_path / "b"))
    assert structure() == "exact"


@pytest.mark.parametrize("forced", ["exact", "approximate"])
@pytest.mark.parametrize("large_from", [ROWS, 2 * ROWS], ids=["recent", "rebuilt"])
def test_dates_and_places_find_what_content_would_not(
    index, search, tmp_path, monkeypatch, forced, large_from
):
    monkeypatch.setattr(galleries, "_LARGE", large_from)
    write_photo(tmp_path / "in" / "dated.jpg", 10, "2024:06:07 12:00:00")
    write_photo(tmp_path / "in" / "placed.jpg", 11, "2020:06:07 12:00:00", (43.46, 11.88))
    index(tmp_path / "in", "--structure", forced)
    monkeypatch.setattr(Shortlister, "rows_for", lambda self, query, count: np.arange(count))
    for text, name in {
        "a cat in 2024": "dated",
        "a cat in Arezzo": "placed",
        "2024": "dated",
    }.items():
        assert search(text)["hits"][0]["name"] == name


def test_a_small_change_leaves_the_large_files_alone(cli, index, library, tmp_path, made_up):
    def like(photo):
        return cli.json("search", "--like", photo)["hits"][0]["path"]

    def large_files():
        return [(library / name).stat().st_mtime_ns for name in ("gallery.bin", "approximate.bin")]

    first, second = write_photos(tmp_path / "in", 2, first=4)
    (library / "gallery.bin").unlink()
    index(first.parent, "--structure", "approximate")
    before, deleted = large_files(), first.rename(tmp_path / "deleted.jpg")
    (third,) = write_photos(first.parent, 1, first=6)
    assert index(first.parent) == {"embedded": 1, "unchanged": 1, "missing": 1}
    assert [like(second), like(third)] == [str(second), str(third)]
    assert like(deleted) != str(first) and "Left out" not in cli.err
    deleted.rename(first)
    index(first.parent)
    assert like(first) == str(first) and large_files() == before

    write_photos(first.parent, 150, first=7)  # over 2%
    index(first.parent)
    assert set(large_files()).isdisjoint(before) and not (library / "recent.bin").exists()
    assert like(third) == str(third)


def test_a_restored_backup_never_meets_a_later_gallery(cli, index, library, made_up, tmp_path):
    index(write_photos(tmp_path / "one", 1, first=4)[0].parent)
    (library / "gallery.bin").unlink()
    cli("search", "a cat")
    shutil.copy(made_up / "library" / "library.sqlite", library)
    (other,) = write_photos(tmp_path / "other", 1, first=5)  # takes the same id
    index(other.parent)
    hit = cli.json("search", "--like", other)["hits"][0]
    assert (hit["path"], hit["cosine"]) == (str(other), pytest.approx(1, abs=1e-5))


@pytest.mark.parametrize("at", [0, 77, 200, -9])
def test_a_damaged_index_is_passed_over_and_then_rebuilt(
    index, made_up, library, search, shortlists, at
):
    exact = search("a cat")
    index(made_up / "real", "--structure", "approximate")
    flip_byte(library / "approximate.bin", at)
    assert search("a cat") == exact and not shortlists
    index(made_up / "real")
    assert search("a cat") == exact and shortlists


def test_an_exact_library_imports_neither_faiss_nor_dask(made_up):
    for words in (["search", "a cat"], ["index", made_up / "real"]):
        imported = run([sys.executable, "-X", "importtime", *COOKBOOK[1:], *words]).stderr
        assert "numpy" in imported and "faiss" not in imported and "dask" not in imported
