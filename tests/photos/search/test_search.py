import errno
import json

import pytest

from cookbook.bundle.encoders import load_image_encoder, load_text_encoder
from cookbook.bundle.snapshot import Weights
from cookbook.toolchain.demo import demo_captions, photo_folder

from helpers import COOKBOOK, run


@pytest.fixture
def indexed(index, photos):
    index(photos)
    return photos


def test_hits_are_the_cosines_in_order(cli, indexed, tiny_bundle):
    paths = sorted(indexed.iterdir())
    query = load_text_encoder(tiny_bundle).embed_text("a red car")
    cosines = load_image_encoder(tiny_bundle).embed_photos(paths).vectors @ query
    best = sorted(zip(cosines, map(str, paths), strict=True), reverse=True)[:3]

    answer = cli.json("search", "A Red CAR", "-k", 3)
    assert answer["query"] == {"text": "A Red CAR", "dates": [], "places": [], "people": []}
    assert answer["hits"] == cli.json("search", "a red car", "-k", 3)["hits"]
    assert [(hit["cosine"], hit["path"]) for hit in answer["hits"]] == [
        (pytest.approx(cosine, abs=1e-5), path) for cosine, path in best
    ]
    for hit in answer["hits"]:
        assert set(hit["signals"]) == set(Weights.model_fields)
        assert sum(hit["signals"].values()) == hit["score"] and hit["why"]


def test_like_ranks_every_photo_with_the_example_first(cli, indexed):
    hits = cli.json("search", "--like", indexed / "2.jpg")["hits"]
    assert len(hits) == 4
    assert (hits[0]["path"], hits[0]["score"]) == (str(indexed / "2.jpg"), pytest.approx(1))


def test_a_deleted_photo_gives_way_to_the_next(cli, indexed, found):
    first, second, third, _ = found()
    first.unlink()
    hits = cli.json("search", "a cat", "-k", 2)["hits"]
    assert [hit["path"] for hit in hits] == [str(second), str(third)]
    assert "1 photo no longer on disk" in cli.err


@pytest.mark.parametrize(
    ("text", "warning"), [("cat " * 500, "too long"), ("海边的日落", "photo-search-multilingual")]
)
def test_a_query_that_is_not_fully_read_is_answered_with_a_warning(cli, indexed, text, warning):
    assert cli.json("search", text)["hits"]
    assert warning in cli.err


def test_bad_queries(cli, indexed):
    assert "empty" in cli.refuses("search", " ")
    assert "no words" in cli.refuses("search", "?!")
    assert "100,000 characters" in cli.refuses("search", "a" * 100_001)
    assert "Did you mean '0.jpg'" in cli.refuses("search", "--like", indexed / "0.jpeg")
    (indexed / "text.jpg").write_text("words")
    assert "not a readable" in cli.refuses("search", "--like", indexed / "text.jpg")


def test_one_object_for_each_line(cli, indexed):
    child = run([*COOKBOOK, "search", "-", "--json"], input="\ufeffa cat\r\n\na dog")
    cat, blank, dog = map(json.loads, child.stdout.splitlines())
    assert (cat, dog) == (cli.json("search", "a cat"), cli.json("search", "a", "dog"))
    assert blank["hits"] == [] and "empty" in blank["error"]


@pytest.mark.parametrize("writable", [True, False])
def test_the_gallery_file_is_rebuilt_from_the_database(
    indexed, library, found, monkeypatch, writable
):
    def read_only(path):
        raise OSError(errno.EROFS, "Read-only file system")

    before = found()
    (library / "gallery.bin").write_bytes(b"cut short")
    if not writable:
        monkeypatch.setattr("cookbook.photos.library.galleries.atomic_file", read_only)
    assert found() == before
    assert ((library / "gallery.bin").read_bytes() != b"cut short") == writable


@pytest.mark.pretrained
def test_the_default_bundle_finds_the_right_photos(cli, default_bundle):
    assert cli.json("index", photo_folder("", demo_photos=12))["embedded"] == 12
    assert "Building" not in cli.err  # it is cached
    assert cli.json("status")["feature_version"] == default_bundle.snapshot.feature_version
    demo = demo_captions()
    child = run([*COOKBOOK, "search", "-", "-k", 1], input="\n".join(demo.captions[:12]))
    firsts = [json.loads(line)["hits"][0]["path"] for line in child.stdout.splitlines()]
    assert [path.rpartition("/")[2] for path in firsts] == [p.name for p in demo.photos[:12]]
