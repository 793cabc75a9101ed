import os
import time
from types import SimpleNamespace

import pytest

from cookbook.core import noted_digests
from cookbook.core.cache import cached_folder
from cookbook.core.digests import file_digest
from cookbook.core.manifest import verify_manifest, write_manifest
from cookbook.core.noted_digests import noted_digest

from helpers import flip_byte

each_kind = pytest.mark.parametrize("shared", [False, True])


@pytest.fixture
def reads(tmp_path, monkeypatch):
    """The files that were read. Every file counts as large."""
    seen = []
    monkeypatch.setenv("COOKBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(noted_digests, "_LEAST_BYTES", 0)
    monkeypatch.setattr(noted_digests, "_NOTES", {})
    monkeypatch.setattr(noted_digests, "file_digest", lambda p: seen.append(p) or file_digest(p))
    return seen


def settled(file):
    while not noted_digests._has_settled(file.stat()):
        time.sleep(0.01)
    return file


@pytest.fixture
def file(tmp_path):
    (tmp_path / "bundle").mkdir()
    (path := tmp_path / "bundle" / "weights").write_bytes(b"weights")
    return settled(path)


def set_clock(monkeypatch, now):
    monkeypatch.setattr(noted_digests, "time", SimpleNamespace(time=lambda: now))


@each_kind
def test_an_unchanged_file_is_read_once_and_a_shared_note_outlasts_its_process(reads, file, shared):
    assert {noted_digest(file, shared=shared) for _ in range(2)} == {file_digest(file)}
    assert reads == [file]
    noted_digests._NOTES.clear()
    assert noted_digest(file, shared=shared) == file_digest(file)
    assert len(reads) == (1 if shared else 2)


@each_kind
def test_a_write_that_restores_the_date_is_seen(reads, file, shared):
    before, status = noted_digest(file, shared=shared), file.stat()
    flip_byte(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert noted_digest(file, shared=shared) == file_digest(file) != before


def test_a_file_that_was_just_written_gets_no_note(reads, file, monkeypatch):
    set_clock(monkeypatch, file.stat().st_ctime + 0.01)
    assert noted_digest(file) == noted_digest(file) and len(reads) == 2


def test_a_coarse_clock_settles_later(monkeypatch):
    on_fat = SimpleNamespace(st_ctime=100.0, st_ctime_ns=100 * 10**9)
    for now, expected in ((101.9, False), (102.1, True)):
        set_clock(monkeypatch, now)
        assert noted_digests._has_settled(on_fat) == expected


@each_kind
@pytest.mark.parametrize("later", [3700, -10])
def test_an_old_note_or_one_from_the_future_is_not_trusted(reads, file, monkeypatch, shared, later):
    noted_digest(file, shared=shared)
    set_clock(monkeypatch, time.time() + later)
    assert noted_digest(file, shared=shared) == file_digest(file) and len(reads) == 2


def test_a_damaged_note_is_not_trusted(reads, file, tmp_path):
    noted_digest(file, shared=True)
    (note,) = (tmp_path / "cache" / "digests").iterdir()
    note.write_bytes(b"\xff")
    assert noted_digest(file, shared=True) == file_digest(file)


def test_a_cache_that_cannot_be_written_does_no_harm(reads, file, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert noted_digest(file, shared=True) == file_digest(file)


def test_only_what_is_in_the_cache_gets_shared_notes(reads, file, tmp_path):
    write_manifest(file.parent)
    verify_manifest(file.parent)
    assert not (tmp_path / "cache").exists()

    def cached():
        return cached_folder("graphs", 1, lambda draft: (draft / "graph").write_text("whole"))

    graph = settled(cached() / "graph")
    assert cached() == graph.parent and list((tmp_path / "cache" / "digests").iterdir())
    flip_byte(graph)
    assert (cached() / "graph").read_text() == "whole"
