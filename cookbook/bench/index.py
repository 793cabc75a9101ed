"""`cookbook index` against transformers, on the same photos and cores."""

import json
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np

from cookbook.backends.agreement import Parity, measure_parity
from cookbook.bench.harness import Request, Row, compare, peak_memory, python, time_command
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import ImageEncoder
from cookbook.core.errors import InputError
from cookbook.core.progress import announce
from cookbook.inputs.folders import walk_photos
from cookbook.lab.datasets import camera_photos
from cookbook.photos.library.folder import reading_library
from cookbook.vectors.embeddings import Embeddings

_PEERS = {"plain": "transformers, plain loop", "tuned": "transformers, tuned"}
_PEER_MEMORY_PHOTOS = 8
_PEER_MADE_UP_PHOTOS = 24  # those are all alike, and a peer is timed without its start


def run(request: Request) -> list[Row]:
    """Time ours as a whole command into a new library, and each peer for its loop alone."""
    bundle, photos, threads, small = request.bundle, request.photos, request.threads, request.small
    folder = photos or camera_photos(2 if small else 100)
    sizes = [file.stamp.size for file in walk_photos([folder])]
    count, rounds = len(sizes), 1 if small else 3
    peer_count = count if photos else min(count, _PEER_MADE_UP_PHOTOS)

    def ours(library: Path) -> list[str]:
        options = ["--bundle", bundle.folder, "--library", library, "--threads", threads, "--json"]
        return python("-m", "cookbook", "index", folder, *options)

    def peer(kind: str, limit: int = peer_count) -> list[str]:
        return python("-m", f"{__name__}_peers", kind, bundle.folder, folder, threads, limit)

    ours_ms: list[float] = []
    peer_ms: dict[str, list[float]] = {kind: [] for kind in _PEERS}
    with tempfile.TemporaryDirectory() as scratch:
        for turn in range(rounds):
            announce(f"Indexing {count} photos, round {turn + 1} of {rounds}")
            timed = time_command(ours(Path(scratch, str(turn))))
            if (embedded := json.loads(timed.stdout)["embedded"]) != count:
                raise InputError(
                    f"Only {embedded} of {count} files were embedded, so the peers would do more.",
                    "Use a folder without duplicates and damaged files.",
                )
            ours_ms.append(timed.seconds * 1e3 / count)
            for kind, times in peer_ms.items():
                times.append(float(time_command(peer(kind)).stdout) * 1e3 / peer_count)
        announce("Measuring memory")
        memory = peak_memory(ours(Path(scratch, "memory")), rough=small)
        peer_mb = {k: peak_memory(peer(k, _PEER_MEMORY_PHOTOS), rough=small).pss for k in _PEERS}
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
            "peer_peak_mb": peer_mb[kind],
        }
        for kind, name in _PEERS.items()
    ]


def _against_full_decode(bundle: Bundle, folder: Path) -> Parity:
    """Compare the vectors that the command stored with the same graph's from a full decode."""
    snapshot = bundle.search_snapshot
    with reading_library(folder) as library:
        ids, vectors = zip(*library.store.searchable_vectors(snapshot.feature_version), strict=True)
        paths = [Path(library.store.photos(int(id_))[0].path) for id_ in np.concatenate(ids)]
    full = snapshot.changed(preprocessing=snapshot.preprocessing.changed(decode="full"))
    encoder = ImageEncoder(full.graph_in(bundle.folder, "image").open(1), full)
    stored = Embeddings(np.concatenate(vectors), snapshot.space_id)
    return measure_parity(encoder.embed_photos(paths, "Decoding in full"), stored)
