"""How `cookbook index` grows with the number of files, and a rescan beside a bare walk."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from cookbook.bench.rows import Row, compare
from cookbook.bench.stand_in import SIDE, stand_in_bundle
from cookbook.core.bundle import Bundle
from cookbook.core.errors import CheckError
from cookbook.core.progress import announce
from cookbook.measure.process import Watched, time_command, watch_command

_PER_FOLDER = 200
_BARE_WALK = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        os.stat(os.path.join(folder, name))
"""
_COUNTING_OPENS = """
import os, sys
from cookbook.cli import main
opened = []
sys.addaudithook(lambda event, what: event == "open" and opened.append(str(what[0])))
main(sys.argv[1:])
print(sum(sys.argv[2] in path for path in opened))
"""


def bench_library(like: Bundle, threads: int | None, *, small: bool) -> list[Row]:
    few, many, rounds = (12, 120, 1) if small else (12_000, 120_000, 5)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        bundle, photos = stand_in_bundle(like, scratch / "bundle"), scratch / "photos"

        python = [sys.executable, "-P"]

        def words(folder: Path, library: str) -> list[str]:
            options = ["--library", scratch / library, *["--threads", threads] * bool(threads)]
            return [str(word) for word in ("index", folder, "--json", *options)]

        def first_index(folder: Path, count: int, library: str) -> Watched:
            announce(f"Indexing {count:,} files")
            command = [*python, "-m", "cookbook", *words(folder, library)]
            run = watch_command([*command, "--bundle", bundle.folder])
            _expect(run.stdout, "embedded", count)
            return run

        _write_files(photos / "first", range(few))
        _write_files(photos / "later", range(few, many))
        # The short run comes on both sides of the long one, as the machine's speed wanders.
        before = first_index(photos / "first", few, "before")
        large = first_index(photos, many, "large")
        after = first_index(photos / "first", few, "after")

        announce("Scanning them again")
        rescans, walks = [], []
        for _ in range(rounds):
            rescans.append(time_command([*python, "-m", "cookbook", *words(photos, "large")]))
            _expect(rescans[-1].stdout, "unchanged", many)
            walks.append(time_command([*python, "-c", _BARE_WALK, str(photos)]))
        counting = watch_command([*python, "-c", _COUNTING_OPENS, *words(photos, "large")])

    growth = compare(
        f"library: first index of {many:,} tiny files with a stand-in tower, for each file",
        f"the same on {few:,} files",
        [large.seconds * 1e3 / many] * 2,
        [run.seconds * 1e3 / few for run in (before, after)],
    )
    rescan = compare(
        f"library: rescan of {many:,} unchanged files, the whole command",
        "os.walk and os.stat",
        *([run.seconds * 1e3 for run in side] for side in (rescans, walks)),
    )
    opened = int(counting.stdout.split()[-1])
    return [
        growth | {"ours_private_mb": large.private_mb, "peer_private_mb": before.private_mb},
        rescan | {"ours_files_opened": opened, "ours_private_mb": counting.private_mb},
    ]


def _write_files(photos: Path, numbers: range) -> None:
    random = np.random.default_rng(numbers.start)
    for number in numbers:
        album = number // _PER_FOLDER
        path = photos / str(2000 + album // 30) / f"album {album}" / f"IMG_{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (SIDE, SIDE, 3), np.uint8)).save(path)


def _expect(printed: str, key: str, count: int) -> None:
    if json.loads(printed)[key] != count:
        raise CheckError(f"{count:,} files were to be {key}, but indexing said {printed.strip()}.")
