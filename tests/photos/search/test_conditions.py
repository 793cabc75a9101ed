"""Dates, places and people, from the files through to the command's answer."""

import json
import os
import shutil
from pathlib import Path

import pytest

import cookbook
from cookbook.bundle.bundle import GAZETTEER
from cookbook.toolchain.demo import photo_folder

from helpers import COOKBOOK, run, write_photo, write_photos

AREZZO, LISBON = (43.467, 11.885), (38.72, -9.14)


@pytest.fixture
def album(index, tmp_path):
    folder = tmp_path / "album"
    write_photo(folder / "birthday.jpg", 0, "2024:06:07 23:59:59", AREZZO, ["Ann Lee", "Bo"])
    write_photo(folder / "day after.jpg", 1, "2024:06:08 00:00:00", LISBON, ["Ann Lee"])
    write_photo(folder / "year before.jpg", 2, "2023:06:07 12:00:00", AREZZO)
    write_photo(folder / "new.jpg", 3, age_days=0)
    index(folder)
    return folder


def matching(answer):
    return sorted(hit["name"] for hit in answer["hits"] if hit["matches"])


def test_a_whole_sentence(cli, album, search):
    answer = search("a cat with Ann in Tuscany on my birthday last year", "--birthday", "06-07")
    assert answer["query"] == {
        "text": "a cat",
        "dates": [["2024-06-07", "2024-06-07"]],
        "places": ["Tuscany"],
        "people": ["Ann Lee"],
    }
    hits = {hit["name"]: hit for hit in answer["hits"]}
    assert answer["hits"][0]["name"] == "birthday"
    assert hits["birthday"]["why"][1:] == ["taken 7 June 2024", "in Tuscany", "with Ann Lee"]
    assert hits["birthday"]["signals"] == pytest.approx(
        {
            "semantic": 0.55,
            "time": 0.25,
            "location": 0.15,
            "people": 0.25,
            "freshness": 0,
            "words": 0,
        }
    )
    assert hits["new"]["why"][1:] == [
        "another date",
        "position unknown",
        "1 name not tagged",
        "new file",
    ]
    assert hits["birthday"]["cosine"] == next(
        hit["cosine"] for hit in search("a cat")["hits"] if hit["name"] == "birthday"
    )
    assert "(taken June 2024, near Arezzo)" in cli("search", "Arezzo June 2024").splitlines()[0]
    assert "Read as dates: 2024-06-01 to 2024-06-30; places: Arezzo" in cli.err


def test_without_content_no_model_runs(album, search, monkeypatch):
    monkeypatch.delattr("cookbook.bundle.text_side.TextSide.embed")
    assert matching(search("2024")) == ["birthday", "day after"]
    assert matching(search("意大利")) == ["birthday", "year before"]
    assert matching(search("Ann and Bo")) == ["birthday"]
    assert [hit["name"] for hit in search("Italy", "-k", 2)["hits"]] == ["birthday", "year before"]
    assert search("today")["hits"][0]["why"][0] == "file saved 15 October 2025"


def test_nothing_of_that_date_is_said(cli, album, search):
    answer = search("a cat in 2011")
    assert not matching(answer) and "No photo matches these dates" in answer["notes"][0]
    assert answer["notes"][0] in cli.err


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Pacific/Kiritimati"])
def test_a_date_is_the_one_on_the_cameras_clock(tiny_bundle, tmp_path, zone):
    offset_time_original = {0x9011: "+09:00"}
    write_photo(tmp_path / "in" / "a.jpg", 0, "2025:01:01 00:30:00", exif=offset_time_original)
    run([*COOKBOOK, "index", tmp_path / "in", "--bundle", tiny_bundle.folder], env={"TZ": zone})
    lines = run([*COOKBOOK, "search", "-"], env={"TZ": zone}, input="2024\n2025").stdout
    times = [json.loads(line)["hits"][0]["signals"]["time"] for line in lines.splitlines()]
    assert times == [0, 0.25]


def test_the_worst_photo_by_content_is_found_by_its_date_or_place(index, search, tmp_path):
    write_photos(tmp_path / "many", 150)
    index(tmp_path / "many")
    worst = Path(search("a cat", "-k", 150)["hits"][-1]["path"])
    write_photo(worst, int(worst.stem), "2001:02:03 04:05:06", LISBON, ["Bo"])
    index(tmp_path / "many")
    assert worst.stem not in [hit["name"] for hit in search("a cat", "-k", 120)["hits"]]
    for sentence in ("a cat in 2001", "a cat in Portugal", "Bo with a cat"):
        assert search(sentence, "-k", 1)["hits"][0]["name"] == worst.stem


def test_freshness_halves_in_two_weeks_and_breaks_a_tie(index, search, tmp_path):
    for age in (0, 14, 365):  # one picture, in files that differ
        write_photo(tmp_path / "in" / f"{age}.jpg", 0, people=[f"p{age}"], age_days=age)
    index(tmp_path / "in")
    hits = search("a cat")["hits"]
    assert [(hit["name"], round(hit["signals"]["freshness"], 4)) for hit in hits] == [
        ("0", 0.05),
        ("14", 0.025),
        ("365", 0),
    ]


def test_the_snapshots_weights_are_used(album, index, search, tiny_snapshot, tmp_path):
    ranking = tiny_snapshot.ranking.changed(weights={"semantic": 2, "time": 0, "location": 9})
    bundle = cookbook.build(tiny_snapshot.changed(ranking=ranking), out=tmp_path / "bundle")
    assert index(album, bundle=bundle) == {"unchanged": 4}
    first = search("a cat in Lisbon in 2023")["hits"][0]
    assert (first["name"], round(first["score"], 3)) == ("day after", 11)


def test_a_search_opens_no_gazetteer(album, search, library):
    (gazetteer,) = library.glob(f"bundles/*/{GAZETTEER}")
    gazetteer.unlink()
    assert matching(search("Lisbon")) == ["day after"]


def test_days_are_remembered(cli, album, search):
    assert "cookbook remember birthday" in search("cake on my birthday")["notes"][0]
    assert cli.json("remember", "My Birthday", "1990-06-07") == {"days": {"birthday": "06-07"}}
    cli("remember", "Ann's birthday", "6-8")
    assert matching(search("my birthday")) == ["birthday", "year before"]
    assert matching(search("去年生日那天")) == ["birthday"]
    assert matching(search("my birthday", "--birthday", "06-08")) == ["day after"]
    assert matching(search("ann\u2019s birthday")) == ["day after"]
    assert "Did you mean 'birthday'" in cli.refuses("remember", "birthdy", "--forget")
    assert "with its day" in cli.refuses("remember", "birthday")
    cli("remember", "birthday", "--forget")
    assert cli.json("remember") == {"days": {"ann's birthday": "06-08"}}


@pytest.mark.parametrize("flag", [("--birthday", "25-12"), ("--today", "yesterday")])
def test_a_bad_date_flag_is_refused(flag):
    assert f"'{flag[1]}' is not a" in run([*COOKBOOK, "search", "a cat", *flag], expect=2).stderr


def test_a_walk_through_arezzo(index, search, test_data):
    index(test_data / "photos-exif")
    walk = sorted(path.stem for path in (test_data / "photos-exif" / "gps").iterdir())
    for sentence in ("Arezzo October 2008", "2008年10月在阿雷佐"):
        answer = search(sentence, "-k", 12)
        assert sorted(hit["name"] for hit in answer["hits"][:9]) == walk == matching(answer)
        assert answer["hits"][0]["why"][:2] == ["taken October 2008", "near Arezzo"]


@pytest.mark.pretrained
def test_the_real_model_knows_a_weak_match_and_its_language(
    cli, index, search, default_bundle, tmp_path
):
    folder = shutil.copytree(photo_folder("", demo_photos=12), tmp_path / "demo")
    index(folder, bundle=default_bundle)
    absent = search("submarine")
    assert {hit["why"][0] for hit in absent["hits"]} == {"weak content match"}
    assert "Nothing really matches" in absent["notes"][0]
    present = search("a goldfish")
    assert present["hits"][0]["content"] != "weak" and not present["notes"]
    assert search("A GoldFISH")["hits"] == present["hits"]

    search("海边的日落")
    assert "photo-search-multilingual" in cli.err
    search("a café 去年")
    assert "multilingual" not in cli.err

    for hit in present["hits"]:  # all but the goldfish are new
        os.utime(hit["path"], (10**9, 10**9) if hit is present["hits"][0] else None)
    index(folder, bundle=default_bundle)
    assert search("a goldfish")["hits"][0]["name"] == present["hits"][0]["name"]
