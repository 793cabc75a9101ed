"""What faces add to indexing, and how grouping them grows."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from cookbook.bench.harness import Request, Row, compare, peak_memory, python, time_command
from cookbook.core.progress import announce
from cookbook.core.timing import own_peak_mb
from cookbook.photos.faces.regrouping import regroup
from cookbook.photos.faces.store import FOLDER, FaceStore, opened_faces
from cookbook.photos.faces.upkeep import matching_of
from cookbook.resolve import load

_FACES_IN_A_PHOTO = (0, 1, 0, 2, 0, 0, 1, 4)
_FACE_WIDTHS = (150, 300, 500)


def run(request: Request) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        return [_indexing(request, Path(scratch)), _grouping(request, Path(scratch))]


def _indexing(request: Request, scratch: Path) -> Row:
    photos = request.photos or _with_faces(scratch / "photos", 2 if request.small else 100)
    flags = {"with": ["--faces-bundle", request.faces_bundle.folder], "without": []}

    def command(kind: str, turn: object) -> list[str]:
        options = ["--bundle", request.bundle.folder, "--threads", request.threads, "--json"]
        library = ["--library", scratch / f"{kind}-{turn}"]
        return python("-m", "cookbook", "index", photos, *options, *library, *flags[kind])

    times: dict[str, list[float]] = {kind: [] for kind in flags}
    for turn in range(1 if request.small else 3):
        announce(f"Indexing without and with faces, round {turn + 1}")
        for kind in reversed(flags):
            counts = json.loads((timed := time_command(command(kind, turn))).stdout)
            times[kind].append(timed.seconds * 1e3 / counts["embedded"])
    peaks = [peak_memory(command(kind, "memory"), rough=request.small).pss for kind in flags]
    made_up = "" if request.photos else "made-up 12-megapixel "
    case = "people: a photo, among {embedded} {}photos with {faces} faces".format(made_up, **counts)
    row = compare(case, "the same without --faces", *times.values())
    return row | dict(zip(("ours_peak_mb", "peer_peak_mb"), peaks, strict=True))


def _with_faces(folder: Path, count: int) -> Path:
    from cookbook.lab.datasets import camera_photos, orl_photos

    folder.mkdir()
    random, portraits = np.random.default_rng(0), list(orl_photos())
    for at, path in enumerate(sorted(camera_photos(count).glob("*.jpg"))):
        with Image.open(path) as photo:
            for place in range(_FACES_IN_A_PHOTO[at % len(_FACES_IN_A_PHOTO)]):
                width = int(random.choice(_FACE_WIDTHS))
                with Image.open(portraits[random.integers(len(portraits))]) as face:
                    pasted = face.resize((width, width * face.height // face.width))
                photo.paste(pasted, (200 + 900 * place, int(random.integers(2000))))
            photo.save(folder / path.name, quality=92)
    return folder


def _grouping(request: Request, scratch: Path) -> Row:
    """Time `regroup` from the stored rows to the stored people, each in a process of its own."""
    from cookbook.lab.face_trials import made_up_faces, pair_scores

    sizes, bundle = (2500, 250) if request.small else (100_000, 10_000), request.faces_bundle
    times, peaks, scores = [], [], []
    for count in sizes:
        announce(f"Grouping {count:,} made-up faces")
        vectors, people = made_up_faces(count)
        runs = []
        for turn in range(1 if request.small else 3):
            _store(library := scratch / f"{count}-{turn}", vectors)
            runs.append(
                json.loads(time_command(python("-m", __name__, library, bundle.folder)).stdout)
            )
        times.append([seconds * 1e3 for seconds, _ in runs])
        peaks.append(round(max(peak for _, peak in runs), 1))
        with opened_faces(library) as store:
            found = [person for (person,) in store.rows("SELECT person FROM faces ORDER BY id")]
        scores.append(pair_scores(found[:3000], people[:3000]))
    row = compare(f"people: grouping {sizes[0]:,} made-up faces", f"{sizes[1]:,} of them", *times)
    quality = {f"ours_pair_{name}": score.value for name, score in scores[0].items()}
    return row | dict(zip(("ours_peak_mb", "peer_peak_mb"), peaks, strict=True)) | quality


def _store(library: Path, vectors: np.ndarray) -> None:
    (library / FOLDER).mkdir(parents=True)
    FaceStore.create(library, {"version": "made-up"})
    face = "INSERT INTO faces VALUES (?1, ?1, 'made-up', 0, 0, 200, 200, 1, NULL, 0, NULL, NULL)"
    with opened_faces(library, write=True) as store, store.transaction(write=True) as db:
        db.executemany(face, ([number] for number in range(1, len(vectors) + 1)))
        db.executemany("INSERT INTO vectors VALUES (?, ?)", enumerate(map(bytes, vectors), 1))


def _time_grouping(library: str, bundle: str) -> None:
    matching, start = matching_of(load(bundle)), time.perf_counter()
    with opened_faces(Path(library), write=True) as store:
        regroup(store, matching)
    print(json.dumps([time.perf_counter() - start, own_peak_mb()]))


if __name__ == "__main__":
    _time_grouping(*sys.argv[1:])
