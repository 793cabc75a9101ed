"""A collection as its owner keeps it: sidecars, Takeout, RAW files, videos, bursts and copies."""

import csv
import io
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageEnhance, PngImagePlugin

import cookbook
from cookbook.bundle.encoders import ImageEncoder
from cookbook.inputs import media
from cookbook.inputs.capture import Capture, FoundFile, Stamp
from cookbook.inputs.metadata import completed, read_capture
from cookbook.inputs.photos import photo_pixels
from cookbook.inputs.sidecars import Sidecars
from cookbook.inputs.video import write_video
from cookbook.inputs.xmp import with_xmp
from cookbook.photos.library import reading, recording

from helpers import picture, write_photo, write_photos, xmp_packet

CASES = Path(__file__).parents[1] / "cases"
ROME = (41.9, 12.49)


@pytest.fixture
def listed(cli):
    return lambda: {Path(p["path"]).name: p for p in cli.json("status", "--files")["photos"]}


def names(answer):
    return [Path(hit["path"]).name for hit in answer["hits"]]


def test_each_case_has_its_date_country_person_and_words(index, listed, search):
    index(CASES / "photos")
    known, rows = listed(), list(csv.DictReader((CASES / "photos.csv").read_text().splitlines()))
    assert len(known) == len(rows) == 19
    for row in rows:
        photo = known[Path(row["file"]).name]
        assert photo["taken_at"].startswith(row["date"]), row
        assert photo["country"] == (row["country"] or None), row
        assert photo["people"] == [row["person"]] * bool(row["person"]), row
        if row["found_by"]:
            first = search(row["found_by"])["hits"][0]
            assert first["path"] == photo["path"] and first["signals"]["words"], row
    assert known["border-1.jpg"]["place"] in ("LaSalle, Canada", "Windsor, Canada")
    assert "in the folder 2023-07 Lake Garda" in search("Lake Garda")["hits"][0]["why"]

    def dated(text):
        return {h["name"]: h["signals"]["time"] for h in search(text, "--all")["hits"]}

    assert dated("1974") == {"year-only": 0.25, "month-only": 0.25}
    assert dated("August 1974") == {"year-only": 0.125, "month-only": 0.25}
    assert dated("1974-08-20") == {"year-only": 0.125, "month-only": 0.125}
    assert search("June 1974", "--all")["hits"][0]["why"] == ["taken in 1974"]


def test_iptc_and_a_gps_clock_date_a_photo(tmp_path):
    fields = {55: b"19660816", 60: b"143000+0100", 25: b"caf\xe9", 120: b"By the sea"}
    iim = b"".join(
        b"\x1c\2" + bytes([k]) + struct.pack(">H", len(v)) + v for k, v in fields.items()
    )
    block = b"Photoshop 3.0\08BIM\4\4\0\0" + struct.pack(">I", len(iim)) + iim + b"\0"
    picture(0).save(file := io.BytesIO(), "JPEG")
    jpeg = b"\xff\xd8\xff\xed" + struct.pack(">H", len(block) + 2) + block + file.getvalue()[2:]
    found = read_capture(Image.open(io.BytesIO(jpeg)))
    assert (found.taken_at, found.taken_at_source) == ("1966-08-16T14:30:00", "iptc")
    assert set(found.labels) == {("keyword", "café"), ("caption", "By the sea")}

    tags = Image.Exif()
    tokyo = {1: "N", 2: (35.7, 0, 0), 3: "E", 4: (139.7, 0, 0)}
    tags[ExifTags.IFD.GPSInfo] = tokyo | {7: (20, 0, 0), 29: "2020:12:31"}
    picture(0).save(tmp_path / "a.jpg", exif=tags.tobytes())
    assert read_capture(Image.open(tmp_path / "a.jpg")).taken_at == "2021-01-01T05:00:00"


def test_digikams_tags_name_people_but_not_their_groups():
    tags = "".join(f"<rdf:li>{t}</rdf:li>" for t in ("People/Kin", "People/Kin/Ann", "Pets/Rex"))
    packet = xmp_packet(elements=f"<digiKam:TagsList><rdf:Seq>{tags}</rdf:Seq></digiKam:TagsList>")
    found = with_xmp(Capture(), packet)
    assert found.people == ("Ann",) and ("keyword", "Rex") in found.labels


LONG = "Screenshot_20190704-120000_Some Very Long App Name"


@pytest.mark.parametrize(
    ("photo", "sidecar"),
    [
        ("a.jpg", "a.jpg.json"),
        ("a.jpg", "a.json"),
        ("a.jpg", "a.jpg.supplemental-metadata.json"),
        ("a.jpg", "a.jpg.suppl.json"),
        ("a.jpg", "a.jpg..json"),
        ("a(2).jpg", "a.jpg(2).json"),
        ("a(2).jpg", "a(2).jpg.json"),
        ("a(2).jpg", "a.jpg.supplemental-me(2).json"),
        ("a-edited.jpg", "a.jpg.json"),
        (f"{LONG}.jpg", f"{LONG[:46]}.json"),
        (f"{LONG[:44]}.jpg", f"{LONG[:44]}.j.json"),
    ],
)
def test_takeouts_file_is_found_in_each_spelling(tmp_path, photo, sidecar):
    fields = {"photoTakenTime": {"timestamp": "1471176000"}, "description": "Hi", "favorited": True}
    fields["geoData"] = {"latitude": 38.71, "longitude": -9.14}
    (tmp_path / sidecar).write_text(json.dumps(fields))
    beside = Sidecars.listed_in(str(tmp_path))
    assert not beside.stamp_for("a(7).jpg")
    file = FoundFile(str(tmp_path / photo), Stamp(1, 1, 1), beside.stamp_for(photo))
    found = completed(Capture(), file)
    assert (found.taken_at, found.favourite) == ("2016-08-14T13:00:00", True)
    assert ("caption", "Hi") in found.labels


@pytest.mark.parametrize(
    "text", ["{", '{"geoData": 3}', '{"geoData": {}, "people": [1]}', "海边".encode("gbk")]
)
def test_a_broken_sidecar_is_named_and_costs_no_photo(cli, index, photos, text):
    (photos / "0.jpg.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert index(photos) == {"embedded": 4}
    assert cli.err.count("Ignored the sidecar") == 1 and "0.jpg.json" in cli.err


def test_only_originals_are_indexed_and_the_rest_is_counted(cli, index, photos, monkeypatch):
    for seed, name in enumerate(["originals/0", "resources/derivatives/0", "private"], 4):
        write_photos(photos / "Photos Library.photoslibrary" / name, 1, first=seed)
    write_photos(photos / "@Recently-Snapshot" / "GMT+01", 1, first=9)
    for name in ("notes.txt", "album.json", "a.CR2", "b.mov"):
        (photos / name).write_text("{}")
    (photos / "0.xmp").write_text(xmp_packet())
    monkeypatch.setattr(media, "find_spec", lambda name: None)
    assert index(photos) == {"embedded": 5, "ignored": 4}
    assert "1 raw file" in cli.err and "'.[video]'" in cli.err


def test_a_wide_profile_that_calls_itself_srgb_is_converted(preprocessing, tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    wide = bytearray(srgb)
    display_p3 = {
        b"r": (0.515, 0.241, -0.001),
        b"g": (0.292, 0.692, 0.042),
        b"b": (0.157, 0.067, 0.784),
    }
    for name, xyz in display_p3.items():
        (at,) = struct.unpack_from(">I", srgb, srgb.index(name + b"XYZ") + 4)
        struct.pack_into(">3i", wide, at + 8, *(round(value * 65536) for value in xyz))
    reds = []
    for profile in (srgb, bytes(wide)):
        Image.new("RGB", (8, 8), (200, 60, 60)).save(tmp_path / "a.png", icc_profile=profile)
        reds.append(photo_pixels(tmp_path / "a.png", preprocessing)[0, 0, 0])
    assert reds[0] == 200 and reds[1] > 210


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
def test_a_change_of_tags_embeds_nothing(index, listed, tmp_path, monkeypatch, suffix):
    def save(stars, **more):
        packet, chunks = xmp_packet(f'xmp:Rating="{stars}"'), PngImagePlugin.PngInfo()
        chunks.add_itxt("XML:com.adobe.xmp", packet)
        picture(0).save(tmp_path / f"a.{suffix}", xmp=packet.encode(), pnginfo=chunks, **more)

    save(2)
    index(tmp_path, "--exclude", "library")
    save(5)
    with monkeypatch.context() as patch:
        patch.delattr(ImageEncoder, "embed_pixels")
        assert index(tmp_path) == {"unchanged": 1}
    assert listed()[f"a.{suffix}"]["rating"] == 5
    (turned := Image.Exif())[ExifTags.Base.Orientation] = 3
    save(5, exif=turned.tobytes())
    assert index(tmp_path) == {"embedded": 1}


def test_index_alone_scans_the_known_folders(cli, index, photos, tmp_path):
    assert "Name a folder" in cli.refuses("index")
    other = write_photos(tmp_path / "other", 1, first=4)[0]
    index(photos, other.parent)
    write_photos(photos / "new", 1, first=5)
    write_photos(tmp_path / "never named", 1, first=6)
    other.unlink()
    counts = cli.json("index")
    assert (counts["embedded"], counts["unchanged"], counts["missing"]) == (1, 4, 1)


def test_dates_are_found_at_once_and_the_newest_are_embedded_first(
    cli, index, search, tmp_path, monkeypatch
):
    for seed, year in enumerate([2001, 2024, 1999, 2020]):
        write_photo(tmp_path / "in" / f"{'abcd'[seed]}.jpg", seed, f"{year}:06:07 12:00:00", ROME)
    decode, calls = reading.decode_medium, iter(range(2))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(recording, "_COMMIT_SECONDS", 0)
        patch.setattr(
            reading, "decode_medium", lambda *a: decode(*a) if next(calls, 2) < 2 else 1 / 0
        )
        index(tmp_path / "in", "--threads", 1)
    assert names(search("Rome")) == ["b.jpg", "d.jpg", "a.jpg", "c.jpg"]
    by_content = search("a cat")
    assert (
        sorted(names(by_content)) == ["b.jpg", "d.jpg"]
        and "2 files still" in by_content["notes"][-1]
    )
    assert cli.json("status", "--verify")["waiting"] == 2
    assert index() == {"embedded": 2, "unchanged": 2}
    assert cli.json("status")["waiting"] == 0


def test_a_raw_file_is_read_by_its_preview_and_is_one_hit_with_its_jpeg(
    index, listed, search, test_data, tmp_path
):
    folder = shutil.copytree(
        test_data / "photos-raw", tmp_path / "in", copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    picture(0).save(folder / "a.JPG")
    (folder / "c.dng").write_text("not one")
    assert index(folder) == {"embedded": 3, "skipped": 1, "ignored": 1}
    assert (listed()["b.nef"]["taken_at"], listed()["b.nef"]["kind"]) == (
        "2010-03-01T21:50:40",
        "raw",
    )
    hits = {Path(hit["path"]).name: hit for hit in search("a cat")["hits"]}
    assert set(hits) == {"a.JPG", "b.nef"} and hits["a.JPG"]["others"] == [str(folder / "a.nef")]
    assert search("taken with my Nikon")["total"] == search("raw")["total"] == 2
    (folder / "a.JPG").unlink()
    index(folder)
    assert sorted(names(search("a cat"))) == ["a.nef", "b.nef"]


def test_a_video_is_one_hit_with_its_second_and_a_live_photo_is_no_video(
    cli, index, search, tmp_path, library
):
    folder = write_photos(tmp_path / "in", 1, first=7)[0].parent
    scenes = [np.asarray(picture(seed)) for seed in range(3)]
    write_video(folder / "film.mp4", (scene for scene in scenes for _ in range(30)), 10)
    write_video(folder / "7.mov", [np.asarray(picture(7))] * 20, 10)
    (folder / "broken.mp4").write_text("not one")
    assert index(folder) == {"embedded": 3, "skipped": 1}
    assert sorted(names(search("a cat"))) == ["7.jpg", "film.mp4"]
    assert names(search("videos")) == ["film.mp4"]
    for seed in range(3):
        picture(seed).save(tmp_path / "like.png")
        hit = cli.json("search", "--like", tmp_path / "like.png")["hits"][0]
        assert hit["path"].endswith("film.mp4") and hit["second"] // 3 == seed
    cli("search", "videos", "--html", tmp_path / "hits.html")
    assert "data:image/jpeg" in (tmp_path / "hits.html").read_text()
    (folder / "film.mp4").unlink()
    assert cli.json("prune", "--missing")["photos"] == 1
    assert cli.json("status", "--verify")["versions"][0]["vectors"] == 2


def test_a_burst_is_one_hit_with_a_count(index, search, tmp_path):
    shots = {"a": (0, 0), "b": (0, 1), "c": (0, 3), "other": (1, 4), "later": (0, 30)}
    for at, (name, (seed, second)) in enumerate(shots.items()):
        write_photo(
            tmp_path / "in" / f"{name}.jpg", seed, f"2024:06:07 12:00:{second:02}", exif={34855: at}
        )
    index(tmp_path / "in")
    answer = search("2024")
    assert [(hit["name"], hit["count"]) for hit in answer["hits"]] == [
        ("later", 1),
        ("other", 1),
        ("c", 3),
    ]
    assert answer["total"] == 3 and answer["hits"][2]["why"][-1] == "burst of 3"
    assert len(search("a cat")["hits"]) == 3


def test_duplicates_lists_copies_and_near_copies(cli, index, photos, library):
    shutil.copy(photos / "0.jpg", photos / "copy.jpg")
    (photos / "link.jpg").symlink_to(photos / "3.jpg")
    picture(1, (192, 128)).save(photos / "larger.png")
    ImageEnhance.Brightness(picture(1)).enhance(1.05).save(photos / "lighter.jpg", quality=40)
    for colour in ("gray", "silver"):
        Image.new("RGB", (9, 9), colour).save(photos / f"{colour}.png")
    index(photos)
    before = sorted(photos.iterdir())
    groups = cookbook.Library(library).duplicates().groups
    assert [([Path(p).name for p in g["paths"]], g["exact"]) for g in groups] == [
        (["0.jpg", "copy.jpg"], True),
        (["larger.png", "1.jpg", "lighter.jpg"], False),
    ]
    assert "Nothing was deleted" in cli("duplicates") and sorted(photos.iterdir()) == before


def test_half_a_position_in_takeouts_file_is_none(tmp_path):
    fields = {"geoData": {"latitude": None, "longitude": -9.14}, "people": [{"name": "Bo\0"}]}
    (tmp_path / "a.jpg.json").write_text(json.dumps(fields))
    stamp = Sidecars.listed_in(str(tmp_path)).stamp_for("a.jpg")
    found = completed(Capture(), FoundFile(str(tmp_path / "a.jpg"), Stamp(1, 1, 1), stamp))
    assert (found.lon, found.people) == (None, ("Bo",))
