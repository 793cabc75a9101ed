import os
import time

import pytest

from cookbook.core import noted_digests
from cookbook.core.cache import cached_folder
from cookbook.core.digests import file_digest
from cookbook.core.manifest import verify_manifest, write_manifest
from cookbook.core.noted_digests import noted_digest

from helpers import flip_byte


@pytest.fixture
def reads(tmp_path, monkeypatch):
    """The files that were read. Every file counts as large, and as written a while ago."""
    seen = []
    monkeypatch.setenv("COOKBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(noted_digests, "_LEAST_BYTES", 0)
    monkeypatch.setattr(noted_digests, "_SETTLED_SECONDS", -1)
    monkeypatch.setattr(noted_digests, "file_digest", lambda p: seen.append(p) or file_digest(p))
    return seen


@pytest.fixture
def file(tmp_path):
    (tmp_path / "bundle").mkdir()
    (path := tmp_path / "bundle" / "weights").write_bytes(b"weights")
    return path


def let_the_clock_tick(file):
    """As the real settling time would."""
    other = file.parents[1] / "tick"
    other.touch()
    while other.stat().st_ctime_ns <= file.stat().st_ctime_ns:
        other.touch()


def test_an_unchanged_file_is_read_once(reads, file):
    assert noted_digest(file) == noted_digest(file) == file_digest(file)
    assert reads == [file]


def test_a_write_that_restores_the_date_is_seen(reads, file):
    before, status = noted_digest(file), file.stat()
    let_the_clock_tick(file)
    flip_byte(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert noted_digest(file) == file_digest(file) != before


def test_a_file_that_was_just_written_gets_no_note(reads, file, monkeypatch):
    monkeypatch.setattr(noted_digests, "_SETTLED_SECONDS", 3600)
    assert noted_digest(file) == noted_digest(file) and len(reads) == 2


@pytest.mark.parametrize(
    "spoil",
    [
        lambda note: os.utime(note, (0, time.time() - 3700)),
        lambda note: os.utime(note, (0, time.time() + 3700)),
        lambda note: note.write_bytes(b"\xff"),
    ],
    ids=["old", "from the future", "damaged"],
)
def test_such_a_note_is_not_trusted(reads, file, tmp_path, spoil):
    noted_digest(file)
    (note,) = (tmp_path / "cache" / "digests").iterdir()
    spoil(note)
    assert noted_digest(file) == file_digest(file) and len(reads) == 2


def test_a_cache_that_cannot_be_written_does_no_harm(reads, file, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert noted_digest(file) == file_digest(file)


def test_only_the_cache_is_checked_by_notes(reads, file, tmp_path):
    write_manifest(file.parent)
    verify_manifest(file.parent)
    assert not (tmp_path / "cache").exists()

    def cached():
        return cached_folder("graphs", 1, lambda draft: (draft / "graph").write_text("whole"))

    graph = cached() / "graph"
    assert cached() == graph.parent and len(reads) == 1
    let_the_clock_tick(graph)
    flip_byte(graph)
    assert (cached() / "graph").read_text() == "whole"
