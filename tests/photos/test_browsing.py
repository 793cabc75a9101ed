"""What a viewer asks of a library."""

import io
import shutil

import pytest
from PIL import Image

import cookbook
from cookbook.photos import thumbnails
from cookbook.photos.library.folder import writing_library

from helpers import flip_byte, write_photo, write_photos


@pytest.fixture
def opened(library):
    return cookbook.Library(library)


@pytest.mark.parametrize("count", [1, 2, 99])
def test_the_timeline_has_each_photo_once_the_newest_first(index, opened, tmp_path, count):
    for seed, day in enumerate((3, 1, 3, 9, 3)):
        write_photo(tmp_path / f"photos/{seed}.jpg", seed, f"2020:01:0{day} 12:00:00")
    shutil.copy(write_photo(tmp_path / "photos/saved.jpg", 5), tmp_path / "photos/copy.jpg")
    index(tmp_path / "photos")
    (tmp_path / "photos/4.jpg").unlink()
    found = (page := opened.timeline(count)).photos
    while page.next:
        found += (page := opened.timeline(count, after=page.next)).photos
    assert [photo.taken_at[:10] for photo in found[1:]] == [f"2020-01-0{d}" for d in (9, 3, 3, 1)]
    assert len({photo.id for photo in found}) == 5 and found[0] == opened.photo(found[0].id)


def test_a_part_of_the_sentence_can_be_left_out(index, opened, tmp_path):
    write_photo(tmp_path / "photos/a.jpg", 0, "2020:01:01 12:00:00", people=["Ada", "Bo"])
    write_photo(tmp_path / "photos/b.jpg", 1, "2021:01:01 12:00:00", people=["Ada"])
    index(tmp_path / "photos")

    def asked(*without):
        return opened.search("a cat with Ada and Bo in 2020", without=without)

    keys = [part.key for part in asked().parts]
    assert keys == ["content", "dates", "people:Ada", "people:Bo"]
    assert [asked("content", *keys[1:4:2][:n]).total for n in range(3)] == [1, 1, 2]
    assert asked(*keys[1:]).hits == opened.search("a cat").hits
    assert asked(*keys).hits == [] and asked(*keys).parts == asked().parts


def test_thumbnails_are_cached_within_a_bound_and_never_trusted(
    index, opened, library, tmp_path, monkeypatch
):
    write_photos(tmp_path / "photos", 60)
    index(tmp_path / "photos")
    ids, file = [photo.id for photo in opened.timeline().photos], library / "thumbnails.sqlite"
    monkeypatch.setattr(thumbnails, "LIMIT_MB", 0.06)
    made = [opened.thumbnail(each) for each in ids]
    assert file.stat().st_size <= 60_000 < sum(map(len, made))
    with monkeypatch.context() as patch:
        patch.setattr(thumbnails, "as_jpeg", None)
        assert opened.thumbnail(ids[-1]) == made[-1]
    flip_byte(file, file.read_bytes().index(made[-1][-200:-100]))
    assert opened.thumbnail(ids[-1]) == made[-1]
    file.write_bytes(b"rubbish" * 999)
    assert [opened.thumbnail(each) for each in ids[:2]] == made[:2]
    assert Image.open(io.BytesIO(opened.thumbnail(ids[0], 48))).size == (48, 32)
    opened.photo(ids[0]).path.unlink()
    opened.prune(missing=True)
    assert not file.exists()


def test_activity_tells_of_a_writer_and_of_a_change(index, opened, photos, library):
    index(photos)
    before = opened.activity()
    with writing_library(library):
        assert opened.activity().indexing and not before.indexing
    opened.thumbnail(opened.timeline().photos[0].id)
    assert opened.activity() == before
    write_photos(photos, 1, first=9)
    index(photos)
    assert opened.activity().revision != before.revision
