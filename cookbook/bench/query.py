"""A whole `cookbook search` beside a transformers script, and beside the least that it must do."""

import json
import tempfile
from pathlib import Path

import numpy as np

from cookbook.bench.collection import made_up_library
from cookbook.bench.harness import Request, Row, compare, peak_memory, python, time_command
from cookbook.bundle.encoders import load_image_encoder
from cookbook.bundle.text_side import THREADS
from cookbook.core.progress import announce
from cookbook.lab.datasets import mix_gallery
from cookbook.photos.library.folder import reading_library
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.towers import Towers

# Only the text tower is loaded, from a local folder, and the vectors are ready in one file.
_SCRIPT = """
import json, sys, numpy, torch, transformers
kind, output, options, checkpoint, vectors, length, sentence = sys.argv[1:]
tokenizer, tower = transformers.AutoTokenizer.from_pretrained(checkpoint), getattr(transformers, kind).from_pretrained(checkpoint, **json.loads(options))
ids = tokenizer(sentence, padding="max_length", max_length=int(length), truncation=True, return_tensors="pt").input_ids
with torch.inference_mode():
    query = tower(ids)[output][0].numpy()
print(numpy.argsort(numpy.load(vectors) @ -query)[:10].tolist())
"""  # noqa: E501
# With the settings that load soonest. It has no tokenizer, no library and no ranking.
_BARE = """
import sys, zlib, numpy, onnxruntime
length, threads, graph, weights = sys.argv[1:]
checksum = 0
with open(weights, "rb") as stream:
    while block := stream.read(2**18):
        checksum = zlib.crc32(block, checksum)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(threads)
options.add_session_config_entry("session.disable_prepacking", "1")
session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
session.run(None, {"tokens": numpy.ones((1, int(length)), numpy.int64)})
"""


def run(request: Request) -> list[Row]:
    """Time both from a new process, with their files in the page cache. The vectors are made up."""
    bundle, small = request.bundle, request.small
    demo, count, snapshot = demo_captions(), 120 if small else 12_000, bundle.search_snapshot
    length = snapshot.tokenizer.length
    real = load_image_encoder(bundle).embed_photos(demo.photos[: 4 if small else 32], "Photos")
    vectors, sentences = mix_gallery(real.vectors, count), demo.captions[: 1 if small else 5]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        with reading_library(made_up_library(scratch, bundle, vectors).folder) as library:
            chunks = library.store.searchable_vectors(snapshot.feature_version)
            np.save(scratch / "vectors.npy", np.concatenate([rows for _, rows in chunks]))
        ours = python("-m", "cookbook", "search", "--json", "--library", scratch / "library")
        checkpoint = Towers(snapshot).checkpoint
        kind, output, options = checkpoint.family.text_model(vectors.shape[1])
        files = checkpoint.folder, scratch / "vectors.npy"
        peer = python("-c", _SCRIPT, kind, output, json.dumps(options), *files, length)
        announce(f"Searching {count:,} photos")
        memory, peer_memory = (peak_memory([*w, sentences[0]], rough=small) for w in (ours, peer))
        runs = [[time_command([*words, text]) for words in (ours, peer)] for text in sentences]
        beside_bare = []
        if (graph := snapshot.graph_in(bundle.folder, "text")).runtime.runs_onnx:
            bare = python("-c", _BARE, length, THREADS, *graph.files)
            beside_bare = [
                [time_command(words).seconds * 1e3 for words in ([*ours, text], bare)]
                for text in sentences * (1 if small else 3)
            ]
            bare_mb = peak_memory(bare, rough=small).pss

    shared = [
        {int(Path(hit["path"]).stem) for hit in json.loads(own.stdout)["hits"]}
        & set(json.loads(theirs.stdout))
        for own, theirs in runs
    ]
    times = ([timed.seconds * 1e3 for timed in side] for side in zip(*runs, strict=True))
    row = compare(f"query: a whole command over {count:,} photos", "transformers script", *times)
    peaks = {"ours_peak_mb": memory.pss, "ours_peak_rss_mb": memory.rss}
    agreement = {"top_10_shared": float(np.mean([len(hits) for hits in shared]))}
    rows = [row | peaks | {"peer_peak_mb": peer_memory.pss} | agreement]
    if beside_bare:
        peer_name = "a bare script: CRC-32, load, one run"
        floor = compare(row["case"], peer_name, *map(list, zip(*beside_bare, strict=True)))
        rows.append(floor | peaks | {"peer_peak_mb": bare_mb, "top_10_shared": None})
    return rows
