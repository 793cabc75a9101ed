"""How `cookbook index` grows with the number of files, and a rescan beside a bare walk."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from cookbook.backends.config import PLAIN_ONNX
from cookbook.bench.harness import Request, Row, Timed, compare, python, time_command, watch_command
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.parts import write_search_probes
from cookbook.bundle.snapshot import SIDES, SearchSnapshot, Side
from cookbook.bundle.writing import writing_bundle
from cookbook.core.errors import CheckError
from cookbook.core.files import short_digest
from cookbook.core.progress import announce
from cookbook.inputs.tokens import TOKENIZER

_PER_FOLDER = 200
_BARE_WALK = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        os.stat(os.path.join(folder, name))
"""
_COUNTING_OPENS = """
import os, sys
from cookbook.cli import main
opened = []
sys.addaudithook(lambda event, what: event == "open" and opened.append(str(what[0])))
main(sys.argv[1:])
print(sum(sys.argv[2] in path for path in opened))
"""
SIDE = 8  # pixels


def run(request: Request) -> list[Row]:
    few, many, rounds = (12, 120, 1) if request.small else (12_000, 120_000, 5)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        bundle, photos = stand_in_bundle(request.bundle, scratch / "bundle"), scratch / "photos"

        def words(folder: Path, library: str) -> list[object]:
            options = ["--library", scratch / library, "--threads", request.threads, "--json"]
            return ["index", folder, *options]

        def first_index(folder: Path, count: int, library: str) -> Timed:
            announce(f"Indexing {count:,} files")
            command = python("-m", "cookbook", *words(folder, library), "--bundle", bundle.folder)
            _expect((timed := watch_command(command)).stdout, "embedded", count)
            return timed

        _write_files(photos / "first", range(few))
        _write_files(photos / "later", range(few, many))
        # The short run comes on both sides of the long one, as the machine's speed wanders.
        before = first_index(photos / "first", few, "before")
        large = first_index(photos, many, "large")
        after = first_index(photos / "first", few, "after")

        announce("Scanning them again")
        rescans, walks = [], []
        for _ in range(rounds):
            rescans.append(time_command(python("-m", "cookbook", *words(photos, "large"))))
            _expect(rescans[-1].stdout, "unchanged", many)
            walks.append(time_command(python("-c", _BARE_WALK, photos)))
        counting = watch_command(python("-c", _COUNTING_OPENS, *words(photos, "large")))

    growth = compare(
        f"library: first index of {many:,} tiny files with a stand-in tower, for each file",
        f"the same on {few:,} files",
        [large.seconds * 1e3 / many] * 2,
        [timed.seconds * 1e3 / few for timed in (before, after)],
    )
    rescan = compare(
        f"library: rescan of {many:,} unchanged files, the whole command",
        "os.walk and os.stat",
        *([timed.seconds * 1e3 for timed in side] for side in (rescans, walks)),
    )
    opened = int(counting.stdout.split()[-1])
    return [
        growth | {"ours_private_mb": large.private_mb, "peer_private_mb": before.private_mb},
        rescan | {"ours_files_opened": opened, "ours_private_mb": counting.private_mb},
    ]


def _write_files(photos: Path, numbers: range) -> None:
    random = np.random.default_rng(numbers.start)
    for number in numbers:
        album = number // _PER_FOLDER
        path = photos / str(2000 + album // 30) / f"album {album}" / f"IMG_{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (SIDE, SIDE, 3), np.uint8)).save(path)


def _expect(printed: str, key: str, count: int) -> None:
    if json.loads(printed)[key] != count:
        raise CheckError(f"Expected {count:,} files {key}, but indexing said {printed.strip()}.")


def stand_in_bundle(like: Bundle, folder: Path) -> Bundle:
    """Return a bundle whose towers are one random matrix each, so only the library is timed."""
    real = like.search_snapshot
    weights = short_digest("stand-in").ljust(len(real.model.weights_digest), "0")
    snapshot = real.changed(
        name="stand-in",
        model=real.model.changed(source="random matrices", weights_digest=weights),
        preprocessing=real.preprocessing.changed(width=SIDE, height=SIDE),
        image_tower=PLAIN_ONNX,
        text_tower=PLAIN_ONNX,
    )
    with writing_bundle(folder, snapshot) as draft:
        shutil.copyfile(like.folder / TOKENIZER, draft / TOKENIZER)
        for side in SIDES:
            _write_tower(snapshot, side, draft)
        write_search_probes(draft, snapshot)
    return Bundle.open(folder)


def _write_tower(snapshot: SearchSnapshot, side: Side, folder: Path) -> None:
    ((name, spec),) = snapshot.graph_specs()[side].inputs.items()
    shape, dimension = [size or 1 for size in spec.shape], snapshot.model.dimension
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 20]>
        tower ({"float" if side == "image" else "int64"}{shape} {name})
            => (float[1, {dimension}] vector) {{
            flat = Flatten({name})
            real = Cast<to = 1>(flat)
            mixed = MatMul(real, matrix)
            vector = LpNormalization(mixed)
        }}""")
    matrix = np.random.default_rng(0).standard_normal((np.prod(shape), dimension), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "matrix"))
    graph, data = snapshot.graph_in(folder, side).files
    onnx.save(model, graph, save_as_external_data=True, location=data.name, size_threshold=0)
