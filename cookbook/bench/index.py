"""`cookbook index` against transformers, on the same photos and cores."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np

from cookbook.backends.agreement import Parity, measure_parity
from cookbook.bench.harness import Row, Timed, compare, peak_memory, time_command
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import ImageEncoder
from cookbook.core.errors import InputError
from cookbook.core.processes import usable_cores
from cookbook.core.progress import announce
from cookbook.inputs.folders import walk_photos
from cookbook.lab.datasets import camera_photos
from cookbook.photos.library.folder import reading_library
from cookbook.vectors.embeddings import Embeddings

_PEERS = {"plain": "transformers, plain loop", "tuned": "transformers, tuned"}
_PEER_MEMORY_PHOTOS = 8


def bench_index(
    bundle: Bundle, photos: Path | None, threads: int | None, *, small: bool
) -> list[Row]:
    """Ours is timed as a whole command into a new library. A peer is timed for its loop alone."""
    folder = photos or camera_photos(2 if small else 100)
    sizes = [file.stamp.size for file in walk_photos([folder])]
    count, threads, rounds = len(sizes), threads or usable_cores(), 1 if small else 3

    def ours(library: Path) -> list[str]:
        options = ["--bundle", bundle.folder, "--library", library, "--threads", threads, "--json"]
        return _python("cookbook", "index", folder, *options)

    def peer(kind: str, limit: int = count) -> list[str]:
        return _python("cookbook.bench.index_peers", kind, bundle.folder, folder, threads, limit)

    ours_ms: list[float] = []
    peer_ms: dict[str, list[float]] = {kind: [] for kind in _PEERS}
    with tempfile.TemporaryDirectory() as scratch:
        for turn in range(rounds):
            announce(f"Indexing {count} photos, round {turn + 1} of {rounds}")
            run = time_command(ours(Path(scratch, str(turn))))
            embedded = _all_embedded(run, count)
            ours_ms.append(run.seconds * 1e3 / count)
            for kind, times in peer_ms.items():
                times.append(float(time_command(peer(kind)).stdout) * 1e3 / count)
        announce("Measuring memory")
        memory = peak_memory(ours(Path(scratch, "memory")), rough=small)
        peer_memory = {
            kind: peak_memory(peer(kind, _PEER_MEMORY_PHOTOS), rough=small) for kind in _PEERS
        }
        parity = _against_full_decode(bundle, Path(scratch, "0"))

    made_up = "" if photos else "made-up 12-megapixel "
    case = f"index: {count} {made_up}photos of {mean(sizes) / 1e6:.1f} MB, {threads} threads"
    return [
        compare(case, name, ours_ms, peer_ms[kind])
        | {
            "ours_embedded": embedded,
            "ours_peak_mb": memory.pss,
            "ours_peak_rss_mb": memory.rss,
            "ours_cosine_mean": parity.cosine_mean,
            "ours_cosine_min": parity.cosine_min,
            "peer_peak_mb": peer_memory[kind].pss,
        }
        for kind, name in _PEERS.items()
    ]


def _python(*words: object) -> list[str]:
    return [sys.executable, "-P", "-m", *map(str, words)]


def _all_embedded(run: Timed, count: int) -> int:
    embedded: int = json.loads(run.stdout)["embedded"]
    if embedded != count:
        raise InputError(
            f"Only {embedded} of the {count} files were embedded, so the peers would do more work.",
            "Use a folder without duplicates and damaged files.",
        )
    return embedded


def _against_full_decode(bundle: Bundle, folder: Path) -> Parity:
    """The vectors that the command stored, beside the same graph's from every pixel."""
    snapshot = bundle.search_snapshot
    with reading_library(folder) as library:
        ids, vectors = zip(*library.store.searchable_vectors(snapshot.feature_version), strict=True)
        paths = [Path(library.store.photos(int(id_))[0].path) for id_ in np.concatenate(ids)]
    full = snapshot.changed(preprocessing=snapshot.preprocessing.changed(decode="full"))
    encoder = ImageEncoder(full.graph_in(bundle.folder, "image").open(1), full)
    stored = Embeddings(np.concatenate(vectors), snapshot.space_id)
    return measure_parity(encoder.embed_photos(paths, "Decoding in full"), stored)
