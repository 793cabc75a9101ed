"""Words, "not", filters, and the ways to list what matches."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cookbook
from cookbook.bundle.text_side import TextSide
from cookbook.toolchain.demo import demo_captions, photo_folder
from cookbook.vectors import Gallery, gallery

from helpers import COOKBOOK, flip_byte, run, write_photo, xmp_packet

ROME, MILAN, LONDON = (41.9, 12.49), (45.46, 9.19), (51.5, -0.12)


@pytest.fixture
def album(index, tmp_path):
    folder = tmp_path / "home" / "Pictures"
    write_photo(folder / "1.jpg", 1, "2025:10:14 09:00:00", ROME, ["Emma"], age_days=500)
    write_photo(folder / "2.jpg", 2, "2024:03:01 09:00:00", MILAN, ["Emma", "Tom"], age_days=0)
    write_photo(folder / "3.jpg", 3, "2025:10:14 18:00:00", LONDON, ["Tom"])
    write_photo(folder / "Rome scans" / "4.jpg", 4, "1990:01:01 09:00:00")
    write_photo(folder / "加尔达湖" / "boiler manual.jpg", 5, "2020:01:01 09:00:00")
    write_photo(folder / "Screenshot 2021-01-01.png", 6)
    (folder / "3.xmp").write_text(xmp_packet('xmp:Rating="5" photoshop:City="Little Snoring"'))
    (folder / "1.xmp").write_text(xmp_packet('xmp:Rating="3" dc:title="Emma in &quot;Paris&quot;"'))
    index(folder)
    return folder


def test_what_each_sentence_matches(album, search):
    for text, expected in {
        "Italy": "1 2",
        "Rome": "1 4",
        "outside the UK": "1 2",
        "Italy but not Rome": "2",
        "Emma without Tom": "1",
        "Emma or Tom": "3 1 2",
        "Emma and Tom": "2",
        "yesterday": "3 1",
        "Tom not in 2025": "2",
        "5 stars": "3",
        "3 stars or more": "3 1",
        "favourites": "3",
        "screenshots": "Screenshot 2021-01-01",
        "videos": "",
    }.items():
        answer = search(text, "--all")
        assert " ".join(hit["name"] for hit in answer["hits"]) == expected, text
        assert answer["total"] == len(answer["hits"]) == search(text, "-k", 1)["total"]
    assert {"1", "3"}.isdisjoint(hit["name"] for hit in search("cats not in 2025")["hits"])


def test_words_are_found_with_their_reason(album, search):
    for text, reason in {
        "boiler manuals": "the file is named boiler manual",
        "加尔达湖的日落": "in the folder 加尔达湖",
        "little snoring": "place written as Little Snoring",
        'Emma in "Paris"': 'titled "Emma in "Paris""',
        "Rome scans": "in the folder Rome scans",
    }.items():
        first = search(text)["hits"][0]
        assert reason in first["why"] and first["signals"]["words"] > 0.1, text
    for text in ("home", "boiler on a hill by a lake", 'NEAR( " * OR'):
        assert not any(hit["signals"]["words"] for hit in search(text)["hits"])


def test_matches_are_told_from_the_rest_and_can_be_piped(cli, album, search):
    lines = cli("search", "Italy", "-k", 3).splitlines()
    assert ["no match" in line for line in lines] == [False, False, True]
    cli("search", "Italy", "-k", 1)
    assert "2 photos match, and 1 of them are shown. --all" in cli.err
    hits = search("a cat", "--sort", "date")["hits"]
    assert [hit["taken_at"] for hit in hits] == sorted((h["taken_at"] for h in hits), reverse=True)
    assert (hits[0]["place"], hits[0]["people"]) == ("London, United Kingdom", ["Tom"])
    assert cli("search", "Italy", "--all", "--paths") == f"{album}/1.jpg\n{album}/2.jpg\n"
    assert cli("search", "Italy", "--all", "-0") == f"{album}/1.jpg\0{album}/2.jpg\0"
    assert "no JSON" in cli.refuses("search", "Italy", "--paths", "--json")


def test_an_example_goes_with_a_sentence(album, search):
    like = ("--like", album / "3.jpg")
    assert [hit["name"] for hit in search("in Italy", *like)["hits"][:2]] in (
        ["1", "2"],
        ["2", "1"],
    )
    first = search("a cat with Tom", *like)["hits"][0]
    assert (
        first["why"][0].startswith("looks alike") and first["content"] and "Tom" in first["people"]
    )


def test_a_search_reads_and_imports_no_more_than_it_needs(cli, album, library):
    script = "import sys; from cookbook.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    imported = run([COOKBOOK[0], "-c", script, "search", "a cat in Italy"]).stdout.split()
    assert {"pydantic", "PIL", "tqdm", "tzfpy", "cookbook.cli.applications"}.isdisjoint(imported)
    (copy,) = library.glob("bundles/*")
    flip_byte(copy / "image.onnx.data")
    assert cli.json("search", "a cat")["hits"]
    assert cli.json("search", "--like", album / "1.jpg")["hits"]  # its vector is stored
    outside = write_photo(album.parent / "outside.jpg", 77)
    assert "image.onnx.data does not match" in cli.refuses("search", "--like", outside)
    for name in ("text.onnx.data", "tokenizer.model", "snapshot.json"):
        flip_byte(copy / name)
        assert f"{name} does not match" in cli.refuses("search", "a cat")
        flip_byte(copy / name)


def test_a_probe_runs_once_for_a_bundle_a_runtime_and_a_cpu(album, library, monkeypatch):
    opened, real = [], TextSide.open
    monkeypatch.setattr(TextSide, "open", lambda *a: opened.append(1) or real(*a))
    monkeypatch.setenv("COOKBOOK_CACHE", str(library.with_name("cache")))
    for change, count in ((None, 1), (None, 1), ("_cpu", 2), (None, 2), ("_installed", 3)):
        if change:
            monkeypatch.setattr(f"cookbook.bundle.text_side.{change}", lambda *_: ["another"])
        cookbook.Library(library).search("a cat")
        assert len(opened) == count


@given(st.integers(0, 99), st.integers(1, 30), st.floats(-0.5, 0.5), st.sampled_from([0.6, 1]))
def test_a_scan_among_some_rows_is_exact(seed, k, least, share):
    random = np.random.default_rng(seed)
    vectors, query = random.normal(size=(3000, 24)) + 0.3, random.normal(size=24)
    rows, stored = np.flatnonzero(random.random(3000) < share), Gallery(vectors)
    scan, cosines = gallery.Scan(stored, query), stored._cosines(rows, query)
    assert list(scan.best(rows, k)) == list(rows[np.argsort(-cosines, kind="stable")[:k]])
    assert sorted(scan.at_least(rows, least)) == list(rows[cosines >= least])


@pytest.mark.pretrained
def test_the_real_model_with_folders_and_negation(cli, index, search, default_bundle, tmp_path):
    folder = shutil.copytree(photo_folder("", demo_photos=24), tmp_path / "demo")
    index(folder, bundle=default_bundle)
    fish = Path(search("goldfish")["hits"][0]["path"])
    others = [path for path in sorted(folder.glob("*.jpg")) if path != fish]
    for name, moved in {"Goldfish day": others[:6], "Lake Garda": others[6:9]}.items():
        (folder / name).mkdir()
        for path in moved:
            path.rename(folder / name / path.name)
    assert "embedded" not in index(folder, bundle=default_bundle)
    hits = search("goldfish")["hits"]
    assert hits[0]["path"] == str(fish) and "in the folder Goldfish day" in hits[1]["why"]
    assert {Path(h["path"]).parent.name for h in search("Lake Garda", "-k", 3)["hits"]} == {
        "Lake Garda"
    }

    def rank(text):
        return [hit["path"] for hit in search(text, "-k", 24)["hits"]].index(str(fish))

    assert rank("animals except goldfish") > 12 > rank("animals")
    assert "approximate" in cli("search", "animals except goldfish", "--json")
    lines = run([*COOKBOOK, "search", "-", "-k", 1], input=demo_captions().captions[0]).stdout
    assert json.loads(lines)["hits"][0]["path"].endswith(demo_captions().photos[0].name)
