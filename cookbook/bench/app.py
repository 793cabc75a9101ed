"""The C++ example beside the Python commands, each as a whole process."""

import json
import tempfile
from pathlib import Path

from cookbook.bench.harness import Request, Row, compare, peak_memory, python, time_command
from cookbook.core.progress import announce
from cookbook.lab.app import build_app
from cookbook.lab.datasets import camera_photos
from cookbook.toolchain.demo import demo_captions


def run(request: Request) -> list[Row]:
    """Both use every core. The example's time to index also holds one query."""
    bundle, program, small = request.bundle, build_app() / "edge-search", request.small
    folder = request.photos or camera_photos(2 if small else 100)
    sentences = demo_captions().captions[: 1 if small else 15]
    with tempfile.TemporaryDirectory() as scratch:

        def ours(turn: object, sentence: str = sentences[0]) -> list[str]:
            cache = f"XDG_CACHE_HOME={scratch}/ours-{turn}"
            return ["env", cache, *map(str, (program, bundle.folder, folder)), sentence]

        def theirs(turn: object, *words: object) -> list[str]:
            words = words or ("index", folder, "--bundle", bundle.folder)
            return python("-m", "cookbook", *words, "--json", "--library", f"{scratch}/{turn}")

        announce("Indexing")
        indexed = [[time_command(w(n)) for w in (ours, theirs)] for n in range(1 if small else 3)]
        count = json.loads(indexed[0][1].stdout)["embedded"]
        announce("Searching")
        queries = [(ours(0, text), theirs(0, "search", text)) for text in sentences]
        asked = [[*map(time_command, pair)] for pair in queries]
        pairs = ((ours("memory"), theirs("memory")), queries[0])
        peaks = [[peak_memory(words, rough=small).pss for words in pair] for pair in pairs]

    shared = [
        {Path(line.partition("\t")[2]).name for line in own.stdout.splitlines()}
        & {Path(hit["path"]).name for hit in json.loads(other.stdout)["hits"]}
        for own, other in asked
    ]
    photos = f"{count} {'' if request.photos else 'made-up 12-megapixel '}photos"
    cases = (
        (f"app: indexing {photos}, a photo", "cookbook index", indexed, count),
        ("app: a first query over them", "cookbook search", asked, 1),
    )
    rows = [
        compare(case, peer, *([run[side].seconds * 1e3 / each for run in runs] for side in (0, 1)))
        | dict(zip(("ours_peak_mb", "peer_peak_mb"), peak, strict=True))
        for (case, peer, runs, each), peak in zip(cases, peaks, strict=True)
    ]
    return [rows[0], rows[1] | {"top_10_shared": round(sum(map(len, shared)) / len(shared), 1)}]
