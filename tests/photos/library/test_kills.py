"""A thousand kills, each at a random step of a command that writes."""

import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import cookbook
from cookbook.core.files import file_digest

from helpers import KILLED_AT_A_STEP, ROOT, write_photo

# For each line "STEP WORDS...", forks the command and kills it at that step: an SQL statement, or
# a file that it opens, renames or removes. It prints the exit status and the steps that were made.
FORKER = (
    KILLED_AT_A_STEP
    + """
import json, os, signal, sys
import filelock, onnxruntime, tqdm, tzfpy
import cookbook.library, cookbook.photos.library.indexing, cookbook.resolve
import cookbook.photos.library.reports
from cookbook.cli import main
from cookbook.photos.library import places

places.isolated = lambda function, *arguments: function(*arguments)
for line in sys.stdin:
    fatal, *words = line.split()
    steps, fatal, (told, tell) = 0, int(fatal), os.pipe()
    if not (child := os.fork()):
        os.dup2(2, 1)
        signal.alarm(120)
        sys.addaudithook(lambda event, details: sys.argv[1] in str(details[:1]) and step())
        status = main(words)
        os.write(tell, str(steps).encode())
        os._exit(status)
    os.close(tell)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(status, int(os.read(told, 20) or 0), flush=True)
    os.close(told)
"""
)


def stored(library):
    """Return each vector that a file on disk holds, and the saved days."""
    with closing(sqlite3.connect(library / "library.sqlite")) as db:
        query = "SELECT digest, feature_version, vector FROM photos JOIN vectors ON id = photo_id"
        return set(db.execute(query)) | set(db.execute("SELECT * FROM personal_days"))


@pytest.mark.parametrize("kills", [3, pytest.param(250, marks=pytest.mark.release)])
@pytest.mark.parametrize("command", ["index", "upgrade", "migration", "prune"])
def test_nothing_is_lost_and_the_command_finishes(
    command, kills, library, tmp_path, tiny_bundle, other_bundle
):
    # Without their gazetteers, which would be copied and checked each time.
    first, second = (_light(bundle, tmp_path / bundle.id) for bundle in (tiny_bundle, other_bundle))
    photos = [
        write_photo(tmp_path / "in" / f"{n}.jpg", n, f"201{n}:06:07 12:00:00") for n in range(6)
    ]
    opened, words = cookbook.Library(library), ["index", "--threads", 1]
    if command == "migration":
        _as_released(library, photos)
    else:
        opened.index(photos[0].parent, bundle=first)
        opened.remember("birthday", "06-07")
    if command == "index":
        write_photo(photos[0], 10)
        photos[1].rename(photos[1].with_name("moved.jpg"))
        for seed in (11, 12):
            write_photo(photos[0].with_name(f"{seed}.jpg"), seed, people=["Ann"])
    elif command == "upgrade":
        words += ["--bundle", second]
    elif command == "prune":
        opened.index(bundle=second)
        photos[0].unlink()
        words = ["prune", "--missing", "--old-versions"]

    def answers():
        fresh = cookbook.Library(library)
        return [fresh.search(text, today="2025-10-15").as_json() for text in ("a cat", "2013")]

    start, before, chance = (
        shutil.copytree(library, tmp_path / "start"),
        stored(library),
        random.Random(0),
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", FORKER, library], text=True, **pipes) as child:

        def run(fatal):
            print(fatal, *words, file=child.stdin, flush=True)
            return map(int, child.stdout.readline().split())

        status, steps = run(0)
        after, finished, killed = stored(library), answers(), 0
        assert status == 0
        while killed < kills:
            shutil.rmtree(library)
            shutil.copytree(start, library)
            status, _ = run(fatal := chance.randrange(1, steps))
            assert status in (0, -9)
            killed += status == -9
            assert answers()[0]["hits"], fatal
            assert before & after <= stored(library) <= before | after, fatal
            assert cookbook.Library(library).status(verify=True).damage == [], fatal
            assert next(run(0)) == 0 and stored(library) == after and answers() == finished, fatal


def _light(bundle, folder):
    from cookbook.bundle.writing import writing_bundle

    with writing_bundle(folder, bundle.snapshot) as draft:
        for name in set(bundle.digests) - {"snapshot.json", "places.sqlite"}:
            shutil.copy(bundle.folder / name, draft)
    return folder


def _as_released(library, photos):
    """Point the stored format 2 library at two of these photos."""
    shutil.copytree(ROOT / "tests" / "formats" / "2" / "library", library)
    with closing(sqlite3.connect(library / "library.sqlite")) as db, db:
        db.execute("DELETE FROM faces")
        for number, photo in enumerate(photos[:2], 1):
            status = photo.stat()
            db.execute("UPDATE photos SET digest = ? WHERE id = ?", (file_digest(photo), number))
            db.execute(
                "UPDATE files SET (path, size, mtime_ns, ctime_ns) = (?, ?, ?, ?) "
                "WHERE photo_id = ?",
                (bytes(photo), status.st_size, status.st_mtime_ns, status.st_ctime_ns, number),
            )
