"""A search with words and conditions beside a plain one, and how `duplicates` grows."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cookbook.bench.harness import Request, Row, compare, python, time_command
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_image_encoder
from cookbook.core.errors import CheckError
from cookbook.core.progress import announce, track
from cookbook.core.timing import time_in_turns
from cookbook.inputs.capture import Capture, FoundFile, Label, Stamp
from cookbook.lab.datasets import mix_gallery
from cookbook.lab.stamping import CITIES, EVENTS, NAMES
from cookbook.library import Library
from cookbook.photos.library.folder import keep_copy, writing_library
from cookbook.photos.library.galleries import refresh_galleries
from cookbook.photos.library.likeness import SIDE
from cookbook.photos.library.places import group_places
from cookbook.photos.library.stacks import refresh_stacks
from cookbook.photos.library.store import Looks
from cookbook.toolchain.demo import demo_captions
from cookbook.vectors.embeddings import Floats

_PLAIN = ("a dog on a sofa", "a red bicycle", "a bowl of soup")
_WITH_ALL = (
    "a dog at the birthday party with Alice in Italy in 2020",
    "beach holiday in Europe since 2019 without Bruno",
    "wedding cake with Alice or Bruno last summer, 4 stars or more",
)
_PER_FOLDER, _COPIES_EVERY = 200, 50


def run(request: Request) -> list[Row]:
    few, many, rounds = (200, 2000, 1) if request.small else (12_000, 120_000, 5)
    bundle, photos = request.bundle, demo_captions().photos[: 4 if request.small else 32]
    vectors = mix_gallery(load_image_encoder(bundle).embed_photos(photos).vectors, many)
    with tempfile.TemporaryDirectory() as name:
        small, large = (
            made_up_library(Path(name, str(n)), bundle, vectors[:n]) for n in (few, many)
        )

        def each_of(search: Callable[[str], object], sentences: tuple[str, ...], _: None) -> None:
            for sentence in sentences:
                search(sentence)

        def command(sentence: str) -> None:
            time_command(python("-m", "cookbook", "search", sentence, "--library", large.folder))

        announce("Searching")
        rows = []
        ways: dict[str, Callable[[str], object]] = {
            "with the model loaded": large.search,
            "as a whole command": command,
        }
        for way, search in ways.items():
            turns = {s[0]: partial(each_of, search, s) for s in (_WITH_ALL, _PLAIN)}
            times = time_in_turns(turns, [None], rounds).values()
            case = f"collection: words and conditions among {many:,} made-up photos, {way}"
            rows.append(
                compare(case, "a plain query", *([t / len(_PLAIN) for t in ms] for ms in times))
            )

        def find_duplicates(library: Library, count: int, _: None) -> None:
            if (found := len(library.duplicates().groups)) < 0.98 * count // _COPIES_EVERY:
                raise CheckError(
                    f"Only {found} of {count // _COPIES_EVERY} near copies were found."
                )

        sizes = {many: large, few: small}
        turns = {str(n): partial(find_duplicates, library, n) for n, library in sizes.items()}
        timings = time_in_turns(turns, [None], min(rounds, 3))
    case = f"collection: duplicates among {many:,}, for each 1,000 photos"
    each = ([ms * 1000 / n for ms in timings[str(n)]] for n in sizes)
    return [*rows, compare(case, f"the same among {few:,}", *each)]


def made_up_library(
    folder: Path, bundle: Bundle, vectors: Floats, pictures: Sequence[Path] = ()
) -> Library:
    """Store the vectors with random facts and near copies. Past `pictures`, files are empty."""
    random, version = np.random.default_rng(0), bundle.snapshot.feature_version
    positions = list(CITIES.values())
    with writing_library(folder / "library", create=True) as library:
        keep_copy(bundle, library.bundle_folder(bundle.id))
        store = library.store
        with store.transaction(write=True):
            store.activate(bundle.id, version)
            store.add_roots([root := folder.resolve() / "photos"])
            for row in track(range(len(vectors)), "Making a library", len(vectors)):
                if row % _PER_FOLDER == 0:
                    day = datetime(2015, 1, 1) + timedelta(int(random.integers(3650)))
                    album = root / str(day.year) / f"{day:%m-%d} {random.choice(EVENTS)}"
                    album.mkdir(parents=True, exist_ok=True)
                    position = positions[random.integers(len(positions))]
                if row % _COPIES_EVERY != 1:
                    blobs = Image.fromarray(random.integers(9, 247, (6, 6), np.uint8))
                    looks, vector = np.asarray(blobs.resize((SIDE, SIDE))), vectors[row]
                noisy = (looks + random.normal(0, 2, looks.shape)).clip(0, 255).astype(np.uint8)
                (path := album / f"{row}.jpg").write_bytes(
                    pictures[row].read_bytes() if row < len(pictures) else b""
                )
                digest = hashlib.sha256(bytes(path.relative_to(root))).hexdigest()
                capture = Capture(
                    (day + timedelta(minutes=row % _PER_FOLDER)).isoformat(),
                    "exif",
                    *position,
                    people=tuple(name for name in NAMES if random.random() < 0.08),
                    rating=int(random.integers(1, 6)) if random.random() < 0.2 else None,
                    labels=(Label("name", path.stem),),
                )
                store.add_vector(digest, Looks(4000, 3000, None, noisy.tobytes()), version, vector)
                store.put_photo_file(FoundFile(str(path), Stamp.of(path.stat())), digest, capture)
        group_places(store, bundle)
        refresh_stacks(store)
        refresh_galleries(library, bundle.search_snapshot)
    return Library(folder / "library")
