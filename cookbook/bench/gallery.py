"""The approximate index against our exact scan, from the files that a library would map."""

import os
import tempfile
from pathlib import Path

import numpy as np

from cookbook.bench import gallery_steps
from cookbook.bench.gallery_steps import GALLERY, INDEX, QUERIES, open_in
from cookbook.bench.harness import Request, Row, Timed, compare, python, watch_command
from cookbook.core.progress import announce
from cookbook.core.statistics import share_found
from cookbook.core.timing import time_in_turns
from cookbook.lab.datasets import mix_gallery, real_vectors
from cookbook.toolchain.demo import demo_captions
from cookbook.vectors.codes import CHUNK_ROWS
from cookbook.vectors.embeddings import Floats
from cookbook.vectors.gallery_file import write_gallery

_STRUCTURES = ("approximate", "exact")
_TOP = 10
_TIMED_QUERIES = 40


def run(request: Request) -> list[Row]:
    bundle, captioned, small = request.bundle, request.captioned or demo_captions(), request.small
    sizes = (6_000,) if small else (10_000, 30_000, 100_000, 500_000, 1_000_000)
    photos, queries = real_vectors(bundle, captioned, *((8, 4) if small else (1_000, 200)))
    announce(f"Mixing {sizes[-1]:,} vectors from {len(photos):,} real ones")
    vectors = mix_gallery(photos.vectors, sizes[-1], correlated=True)
    rows = []
    for size in sizes:
        announce(f"Searching {size:,} vectors")
        with tempfile.TemporaryDirectory() as folder:
            _write(Path(folder), vectors[:size], queries.vectors)
            case = f"gallery: {size:,} x {vectors.shape[1]}"
            rows += _bench_folder(Path(folder), case, queries.vectors, rounds=1 if small else 3)
    return rows


def _write(folder: Path, vectors: Floats, queries: Floats) -> None:
    np.save(folder / QUERIES, queries)
    chunks = np.array_split(vectors, -(-len(vectors) // CHUNK_ROWS))
    labelled = list(zip(np.array_split(np.arange(len(vectors)), len(chunks)), chunks, strict=True))
    with (folder / GALLERY).open("w+b") as stream:
        write_gallery(stream, "", len(vectors), vectors.shape[1], lambda: labelled)
        os.fsync(stream.fileno())


def _bench_folder(folder: Path, case: str, queries: Floats, rounds: int) -> list[Row]:
    def step(*words: object) -> Timed:
        return watch_command(python("-m", gallery_steps.__name__, folder, *words))

    def first_search(structure: str, *, cold: bool) -> float:
        for name in (GALLERY, INDEX) if cold else ():
            with (folder / name).open("rb") as stream:
                os.fsync(stream.fileno())
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return float(step(structure, 1).stdout)

    build = step("build")
    costs = {
        "ours_private_mb": step("approximate", len(queries)).private_mb,
        "ours_file_mb": round((folder / INDEX).stat().st_size / 1e6, 1),
        "ours_build_s": round(build.seconds, 1),
        "ours_build_private_mb": build.private_mb,
    }
    rows = [_steady(folder, case, queries, rounds) | costs]
    for cold in (False, True) if hasattr(os, "posix_fadvise") else (False,):
        turns = [[first_search(name, cold=cold) for name in _STRUCTURES] for _ in range(rounds)]
        said = f"{case}, opening and one search, from {'disk' if cold else 'the page cache'}"
        rows.append(compare(said, "our exact scan", *map(list, zip(*turns, strict=True))))
    return rows


def _steady(folder: Path, case: str, queries: Floats, rounds: int) -> Row:
    """Time warm searches. The scan may use all cores, and the index uses one."""
    ours, exact = (open_in(folder, structure) for structure in _STRUCTURES)
    found = share_found(*([each.search(q, _TOP)[0] for q in queries] for each in (ours, exact)))
    searches = {"ours": lambda q: ours.search(q, _TOP), "exact": lambda q: exact.search(q, _TOP)}
    times = time_in_turns(searches, list(queries[:_TIMED_QUERIES]), rounds)
    said = f"{case}, top {_TOP} of {len(queries)} queries"
    return compare(said, "our exact scan", times["ours"], times["exact"]) | {
        "ours_recall": round(found.value / 100, 4),
        "ours_recall_range": [round(end / 100, 4) for end in (found.low, found.high)],
    }
