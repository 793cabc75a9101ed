"""What indexing learns of each photo's date, place and people."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from cookbook.photos.places.gazetteer import Gazetteer
from cookbook.photos.places.locating import places_at
from cookbook.toolchain.build import gazetteer_file

from helpers import people_packet, write_photo, xmp_packet


@pytest.fixture
def known(cli):
    def run(*keys):
        photos = cli.json("status", "--files")["photos"]
        return {Path(photo["path"]).name: tuple(photo[key] for key in keys) for photo in photos}

    return run


def test_each_date_comes_from_the_best_usable_source(index, known, tmp_path):
    folder, unset = tmp_path / "photos", "0000:00:00 00:00:00"
    dated = xmp_packet('xmp:CreateDate="2021-02-03T04:05:06+09:00"')
    write_photo(folder / "IMG_20240607_181500.jpg", 0, "2019:01:02 03:04:05")
    (folder / "IMG_20240607_181500.xmp").write_text(dated)
    write_photo(folder / "IMG_20240607_181501.jpg", 1, unset)
    (folder / "IMG_20240607_181501.jpg.xmp").write_text(dated)
    write_photo(folder / "IMG_20240607_181502.jpg", 2, unset, at=(0, 0))
    write_photo(folder / "plain.jpg", 3, " ", age_days=1)
    assert index(folder) == {"embedded": 4}
    assert known("taken_at", "taken_at_source", "lat") == {
        "IMG_20240607_181500.jpg": ("2019-01-02T03:04:05", "exif", None),
        "IMG_20240607_181501.jpg": ("2021-02-03T04:05:06", "xmp-sidecar", None),
        "IMG_20240607_181502.jpg": ("2024-06-07T18:15:02", "filename", None),
        "plain.jpg": ("2025-10-14T12:00:00", "mtime", None),
    }


def test_a_sidecar_is_followed_without_embedding(cli, index, known, tmp_path):
    photo = write_photo(tmp_path / "photos" / "a.jpg", 0, people=["Ann"])
    index(photo.parent)
    sidecar = photo.with_suffix(".XMP")
    for encoding, name in (("utf-8-sig", "Zoë"), ("utf-16", "小明")):
        packet = people_packet(name).replace("\ufeff", "")
        sidecar.write_text(f'\r\n<?xml version="1.0" encoding="UTF-8"?>{packet}', encoding)
        assert index(photo.parent) == {"unchanged": 1}
        assert known("people") == {"a.jpg": (["Ann", name],)}
    for broken in ("<x:xmpmeta", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', ""):
        sidecar.write_text(broken)
        assert index(photo.parent) == {"unchanged": 1}
        assert "Ignored the sidecar" in cli.err
    sidecar.write_text(people_packet("Bo"))
    index(photo.parent)
    sidecar.unlink()
    index(photo.parent)
    assert known("people") == {"a.jpg": (["Ann"],)}


def test_a_copy_or_a_move_keeps_what_the_file_says(index, known, search, tmp_path):
    photo = write_photo(tmp_path / "photos" / "a.jpg", 0, "2019:01:02 03:04:05", (43.46, 11.88))
    named = write_photo(photo.with_name("IMG_20200304.jpg"), 1)
    index(photo.parent)
    photo.rename(photo.with_name("b.jpg"))
    shutil.copy2(named, named.with_name("A copy.jpg"))
    assert index(photo.parent) == {"unchanged": 2, "duplicates": 1}
    assert known("taken_at", "place")["b.jpg"] == ("2019-01-02T03:04:05", "Arezzo, Italy")
    assert search("2020")["hits"][0]["name"] == "IMG_20200304"
    year_of_the_copy = known("taken_at")["A copy.jpg"][0][:4]
    assert not any(hit["signals"]["time"] for hit in search(year_of_the_copy)["hits"])


@pytest.mark.parametrize(
    ("position", "label", "inside", "outside"),
    [
        ((48.858, 2.294), "Paris, France", {"Paris", "Île-de-France", "Europe"}, "Versailles"),
        ((35.012, 135.768), "Kyoto, Japan", {"Kyoto", "Japan"}, "Osaka"),
        ((-0.371, 36.056), "Nakuru, Kenya", {"Nakuru", "Africa"}, "Nairobi"),
        ((-16.8, -179.99), "Fiji", {"Fiji"}, "Suva"),
        ((0.0, -30.0), None, set(), "Brazil"),
        ((90.0, 0.0), None, set(), "Norway"),
    ],
)
def test_positions_become_places(position, label, inside, outside):
    with closing(Gazetteer(gazetteer_file())) as gazetteer:
        found_label, places = places_at(gazetteer, *position)
    names = {place.name for place, closeness in places.items() if closeness == 1}
    assert found_label == label and inside <= names and outside not in names
