"""kill -9, Ctrl-C and a full disk, each in a real process."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from cookbook.bundle.encoders import load_image_encoder
from cookbook.core.files import file_digest
from cookbook.inputs.capture import Stamp
from cookbook.photos.library import recording
from cookbook.photos.library.store import Store

from helpers import write_photo

# For each line "SIGNAL SECONDS BYTES", forks an `index` and signals it after so long. It prints
# the exit status and the time taken. The child notes each path once its commit has returned.
FORKER = """
import os, resource, select, signal, sys, time
import filelock, onnxruntime, tqdm
import cookbook.library, cookbook.photos.library.indexing, cookbook.resolve
from cookbook.cli import main
from cookbook.photos.library import recording

def noted(self, batch, commit=recording.Recorder._commit):
    commit(self, batch)
    os.write(log, "".join(f"{reading.file.path}\\n" for reading, _ in batch).encode())

recording.Recorder._commit, recording._COMMIT_FILES = noted, 2
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
for line in sys.stdin:
    sign, seconds, most = map(float, line.split())
    log = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    (ended, alive), start = os.pipe(), time.monotonic()
    if not (child := os.fork()):
        os.dup2(2, 1)
        signal.alarm(120)  # a hang fails the test
        if most:
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(most), int(most)))
        try:
            os._exit(main(sys.argv[2:]))
        except KeyboardInterrupt:  # just before or after the command
            os._exit(130)
    os.close(alive)
    if not select.select([ended], [], [], seconds)[0]:
        os.kill(child, int(sign))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(status, time.monotonic() - start, flush=True)
    os.close(ended), os.close(log)
"""


class Album:
    """A folder that keeps changing, and all that its files ever were."""

    def __init__(self, folder, library, bundle, child):
        self.folder, self.library, self.child = folder, library, child
        self.encoder, self.chance = load_image_encoder(bundle), random.Random(0)
        self.vectors, self.history, self.stored = {}, {}, set()

    def change(self, new=8):
        files = self.chance.sample(old := sorted(self.folder.iterdir()), min(len(old), 4))
        fresh = [self.folder / f"{len(self.vectors) + n}.jpg" for n in range(new)]
        for path in (*fresh, *files[:1]):
            year = 1990 + len(self.vectors) % 30
            write_photo(path, len(self.vectors), f"{year}:06:07 12:00:00")
            self.vectors[file_digest(path)] = (self.encoder.embed_photo(path), year)
        if files:
            files[1].rename(fresh[0].with_suffix(".jpeg"))
            shutil.copy(files[2], fresh[1].with_suffix(".jpeg"))
            files[3].unlink()
        for path in self.folder.iterdir():
            if (key := (bytes(path), *Stamp.of(path.stat()))) not in self.history:
                self.history[key] = file_digest(path)

    def index(self, sign=signal.SIGKILL, after=120, most_bytes=0):
        print(int(sign), after, most_bytes, file=self.child.stdin, flush=True)
        status, seconds = self.child.stdout.readline().split()
        return int(status), float(seconds)

    def check(self):
        """Returns how many files the last run committed."""
        with closing(sqlite3.connect(self.library / "library.sqlite")) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            vectors = dict(
                db.execute(
                    "SELECT digest, vector FROM photos LEFT JOIN vectors ON id = photo_id "
                    "WHERE width"
                )
            )
            rows = db.execute(
                """SELECT path, size, mtime_ns, ctime_ns, digest, taken_at, missing
                FROM files LEFT JOIN photos ON id = photo_id WHERE NOT waiting"""
            ).fetchall()
        assert self.stored <= set(vectors)
        self.stored = set(vectors)
        for digest, blob in vectors.items():
            assert blob == self.vectors[digest][0].astype(np.float32).tobytes()
        for *file, digest, taken_at, missing in rows:
            assert self.history[tuple(file)] == digest
            assert int(taken_at[:4]) == self.vectors[digest][1]
            assert not (missing and os.path.exists(file[0]))  # noqa: PTH110
        committed = self.folder.with_name("log").read_text().splitlines()
        now = {(os.fsencode(path), *Stamp.of(os.stat(path))) for path in committed}  # noqa: PTH116
        assert now <= {row[:4] for row in rows}
        return len(committed)

    def assert_it_resumes(self, cli):
        assert self.index()[0] == 0
        self.check()
        contents = {file_digest(path) for path in self.folder.iterdir()}
        hits = cli.json("search", "a cat", "-k", 10_000)["hits"]
        assert sorted(
            file_digest(Path(p)) for h in hits for p in (h["path"], *h["others"])
        ) == sorted(contents)
        assert not list(self.library.glob(".*"))


@pytest.fixture
def album(tmp_path, library, tiny_bundle):
    (folder := tmp_path / "album").mkdir()
    words = [tmp_path / "log", "index", folder, "--bundle", tiny_bundle.folder, "--threads", "2"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", FORKER, *words], text=True, **pipes) as child:
        album = Album(folder, library, tiny_bundle, child)
        album.change()
        assert album.index()[0] == 0
        yield album


@pytest.mark.parametrize(
    ("sign", "status", "times"), [(signal.SIGKILL, -9, 50), (signal.SIGINT, 130, 5)]
)
def test_signals_at_random_moments(album, cli, found, sign, status, times):
    album.change()
    seconds, stopped, midway = album.index()[1], 0, 0
    for _ in range(10 * times):
        album.change()
        ended, took = album.index(sign, album.chance.uniform(0.1, 1) * seconds)
        assert ended in (0, status)
        assert found()  # first, so that it is the search which meets a half-written journal
        committed = album.check()
        stopped, midway = stopped + bool(ended), midway + bool(ended and committed)
        seconds = seconds * 1.05 if ended else took  # follows the machine's pace
        if stopped >= times and midway >= times / 5:
            break
    assert stopped >= times and midway >= times / 5
    album.assert_it_resumes(cli)


def test_ctrl_c_in_a_commit_lets_it_finish(cli, photos, tiny_bundle, monkeypatch, found):
    put = Store.put_photo_file
    monkeypatch.setattr(recording, "_COMMIT_FILES", 1)
    monkeypatch.setattr(
        Store, "put_photo_file", lambda *a: signal.raise_signal(signal.SIGINT) or put(*a)
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        cli("index", photos, "--bundle", tiny_bundle.folder, expect=130)
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert len(found()) == 1


def test_a_full_disk(album, cli, found, library):
    """A limit on each file's size stands in for it."""
    album.change(new=60)
    for _ in range(3):
        size = (library / "library.sqlite").stat().st_size
        assert album.index(most_bytes=size + 4096)[0] == 2
        assert found()
        album.check()
    album.assert_it_resumes(cli)
