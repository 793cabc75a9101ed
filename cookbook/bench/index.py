"""`cookbook index` against transformers, on the same photos and cores."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np

from cookbook.bench.camera_photos import camera_photos
from cookbook.bench.rows import Row, compare
from cookbook.core.bundle import Bundle
from cookbook.core.errors import InputError
from cookbook.core.parallel import usable_cores
from cookbook.core.progress import announce
from cookbook.library.folder import reading_library
from cookbook.library.walk import walk_photos
from cookbook.measure.parity import Parity, measure_parity
from cookbook.measure.process import Measured, measure_command
from cookbook.runtimes.encoders import ImageEncoder
from cookbook.runtimes.onnx_runtime import OnnxRunner
from cookbook.vectors.embeddings import Embeddings

_PEERS = {"plain": "transformers, plain loop", "tuned": "transformers, tuned"}
_PYTHON = (sys.executable, "-P", "-m")


def bench_index(
    bundle: Bundle, photos: Path | None, threads: int | None, *, small: bool
) -> list[Row]:
    """Ours is timed as a whole command into a new library. A peer is timed for its loop alone."""
    folder = photos or camera_photos(2 if small else 120)
    sizes = [file.stamp.size for file in walk_photos([folder])]
    count, threads, rounds = len(sizes), threads or usable_cores(), 1 if small else 3
    ours: list[Measured] = []
    peers: dict[str, list[Measured]] = {kind: [] for kind in _PEERS}
    with tempfile.TemporaryDirectory() as scratch:
        for turn in range(rounds):
            announce(f"Indexing {count} photos, round {turn + 1} of {rounds}")
            library = Path(scratch, str(turn))
            ours.append(_index(bundle, folder, library, threads, count))
            for kind, runs in peers.items():
                peer = ["cookbook.bench.index_peers", kind, bundle.folder, folder, threads]
                runs.append(measure_command([*_PYTHON, *map(str, peer)]))
        parity = _against_full_decode(bundle, library)

    made_up = "" if photos else "made-up 12-megapixel "
    case = f"index: {count} {made_up}photos of {mean(sizes) / 1e6:.1f} MB, {threads} threads"
    ours_ms = [run.seconds * 1e3 / count for run in ours]
    return [
        compare(case, _PEERS[kind], ours_ms, [float(run.stdout) * 1e3 / count for run in runs])
        | {
            "ours_embedded": json.loads(ours[-1].stdout)["embedded"],
            "ours_peak_mb": max(run.peak_pss_mb for run in ours),
            "ours_peak_rss_mb": max(run.peak_rss_mb for run in ours),
            "ours_cosine_mean": parity.cosine_mean,
            "ours_cosine_min": parity.cosine_min,
            "peer_peak_mb": max(run.peak_pss_mb for run in runs),
        }
        for kind, runs in peers.items()
    ]


def _index(bundle: Bundle, folder: Path, library: Path, threads: int, count: int) -> Measured:
    options = ["--bundle", bundle.folder, "--library", library, "--threads", threads, "--json"]
    run = measure_command([*_PYTHON, "cookbook", "index", str(folder), *map(str, options)])
    if (embedded := json.loads(run.stdout)["embedded"]) != count:
        raise InputError(
            f"Only {embedded} of the {count} files in {folder} were embedded, so the peers would "
            "do more work. Use a folder without duplicates and damaged files."
        )
    return run


def _against_full_decode(bundle: Bundle, folder: Path) -> Parity:
    """The vectors that the command stored, beside the same graph's from every pixel."""
    snapshot = bundle.snapshot
    with reading_library(folder) as library:
        ids, vectors = zip(*library.store.searchable_vectors(snapshot.feature_version), strict=True)
        paths = [Path(library.store.photos(int(id_))[0].path) for id_ in np.concatenate(ids)]
    full = snapshot.changed(preprocessing=snapshot.preprocessing.changed(decode="full"))
    encoder = ImageEncoder(OnnxRunner(bundle.graph("image"), threads=1), full)
    stored = Embeddings(np.concatenate(vectors), snapshot.space_id)
    return measure_parity(encoder.embed_photos(paths, "Decoding in full"), stored)
