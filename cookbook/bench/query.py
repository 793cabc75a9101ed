"""A whole `cookbook search` beside a transformers script that answers the same sentence."""

import json
import tempfile
from pathlib import Path

import numpy as np

from cookbook.bench.harness import Request, Row, compare, peak_memory, python, time_command
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_image_encoder
from cookbook.core.progress import announce
from cookbook.inputs.folders import walk_photos
from cookbook.inputs.metadata import Capture
from cookbook.lab.datasets import mix_gallery
from cookbook.photos.library.folder import writing_library
from cookbook.photos.library.galleries import refresh_galleries
from cookbook.toolchain.demo import demo_captions
from cookbook.toolchain.towers import Towers
from cookbook.vectors.embeddings import Floats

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


def run(request: Request) -> list[Row]:
    """Time both from a new process, with their files in the page cache. The vectors are made up."""
    bundle, small = request.bundle, request.small
    demo, count, snapshot = demo_captions(), 120 if small else 12_000, bundle.search_snapshot
    length = snapshot.tokenizer.length
    real = load_image_encoder(bundle).embed_photos(demo.photos[: 4 if small else 32], "Photos")
    vectors, sentences = mix_gallery(real.vectors, count), demo.captions[: 1 if small else 5]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        _fill_library(scratch / "library", scratch / "photos", bundle, vectors)
        np.save(scratch / "vectors.npy", vectors)
        ours = python("-m", "cookbook", "search", "--json", "--library", scratch / "library")
        checkpoint = Towers(snapshot).checkpoint
        kind, output, options = checkpoint.family.text_model(vectors.shape[1])
        files = checkpoint.folder, scratch / "vectors.npy"
        peer = python("-c", _SCRIPT, kind, output, json.dumps(options), *files, length)
        announce(f"Searching {count:,} photos")
        memory, peer_memory = (peak_memory([*w, sentences[0]], rough=small) for w in (ours, peer))
        runs = [[time_command([*words, text]) for words in (ours, peer)] for text in sentences]

    shared = [
        {int(Path(hit["path"]).stem) for hit in json.loads(own.stdout)["hits"]}
        & set(json.loads(theirs.stdout))
        for own, theirs in runs
    ]
    times = ([timed.seconds * 1e3 for timed in side] for side in zip(*runs, strict=True))
    row = compare(f"query: a whole command over {count:,} photos", "transformers script", *times)
    peaks = {"ours_peak_mb": memory.pss, "ours_peak_rss_mb": memory.rss}
    agreement = {"top_10_shared": float(np.mean([len(hits) for hits in shared]))}
    return [row | peaks | {"peer_peak_mb": peer_memory.pss} | agreement]


def _fill_library(folder: Path, photos: Path, bundle: Bundle, vectors: Floats) -> None:
    """Store the vectors under empty files: a search only checks that a hit's file exists."""
    photos.mkdir()
    for number in range(len(vectors)):
        (photos / f"{number}.jpg").touch()
    version = bundle.snapshot.feature_version
    with writing_library(folder, create=True) as library:
        library.keep_copy(bundle)
        store = library.store
        store.activate(bundle.id, version)
        with store.transaction(write=True):
            for file in walk_photos([photos]):
                path = Path(file.path)
                store.add_vector(path.stem, (4000, 3000), version, vectors[int(path.stem)])
                capture = Capture().with_file(path.name, file.stamp.mtime_ns)
                store.put_photo_file(file, path.stem, capture)
        refresh_galleries(library, bundle.search_snapshot)
