"""A query to `cookbook serve` beside the text tower alone, and the server's memory over many."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil

from cookbook.bench.collection import made_up_library
from cookbook.bench.harness import Request, Row, compare, python
from cookbook.bundle.encoders import load_image_encoder
from cookbook.bundle.text_side import TextSide
from cookbook.core.errors import CheckError
from cookbook.core.progress import announce, track
from cookbook.core.timing import time_in_turns
from cookbook.lab.datasets import mix_gallery
from cookbook.toolchain.demo import demo_captions

Get = Callable[[str], bytes]


def run(request: Request) -> list[Row]:
    size, asked, timed, rounds = (300, 20, 3, 1) if request.small else (120_000, 1000, 20, 5)
    bundle, demo = request.bundle, demo_captions()
    real = load_image_encoder(bundle).embed_photos(demo.photos[: 4 if request.small else 100])
    with tempfile.TemporaryDirectory() as scratch:
        pictures = list(islice(cycle(demo.photos), asked))
        library = made_up_library(Path(scratch), bundle, mix_gallery(real.vectors, size), pictures)
        everything = library.timeline(size).photos
        ids = [photo.id for photo in everything if int(photo.path.stem) < asked]
        del everything
        with _serving(library.folder) as (get, memory):

            def search(sentence: str) -> None:
                if not json.loads(get(f"/api/search?q={quote(sentence)}"))["hits"]:
                    raise CheckError(f"'{sentence}' found nothing.")

            announce("Timing queries")
            peers = {
                "the text tower alone, as a search loads it": False,
                "the text tower alone, with prepacked weights": True,
            }
            towers = {n: TextSide(bundle.folder, prepack_weights=p).embed for n, p in peers.items()}
            times = time_in_turns({"ours": search, **towers}, demo.captions[:timed], rounds)
            del towers
            seen = []
            turns = zip(cycle(demo.captions), ids)
            for sentence, photo in track(turns, "Queries and thumbnails", asked):
                search(sentence)
                get(f"/photos/{photo}/small")
                seen.append(memory())
    tenth = asked // 10
    flat = {"ours_first_tenth_mb": max(seen[:tenth]), "ours_last_tenth_mb": max(seen[-tenth:])}
    case = f"serve: a query for 30 hits among {size:,} made-up photos, over HTTP"
    extra = flat | {"ours_requests": 2 * len(seen)}
    return [compare(case, peer, times["ours"], times[peer]) | extra for peer in peers]


@contextmanager
def _serving(library: Path) -> Iterator[tuple[Get, Callable[[], float]]]:
    """Yield a way to ask, and a way to read the server's memory apart from mapped files."""
    command = python("-m", "cookbook", "serve", "--library", library)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout
            if not (address := urlsplit(child.stdout.readline().strip())).port:
                raise CheckError("The server did not start.")
            cookie = {"Cookie": address.query.replace("token", f"cookbook-{address.port}", 1)}
            with closing(HTTPConnection(address.netloc)) as connection:

                def get(path: str) -> bytes:
                    connection.request("GET", path, headers=cookie)
                    if (response := connection.getresponse()).status != 200:
                        raise CheckError(f"{path} failed: {response.read().decode()}")
                    return response.read()

                def memory() -> float:
                    used = psutil.Process(child.pid).memory_info()
                    return float(round((used.rss - getattr(used, "shared", 0)) / 1e6, 1))

                yield get, memory
        finally:
            child.terminate()
