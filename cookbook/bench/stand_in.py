"""A bundle whose towers cost nothing, so that only the library's own work is timed."""

import shutil
from pathlib import Path

import numpy as np
import onnx

from cookbook.core.bundle import PROBES, TOKENIZER, Bundle, tower_files, writing_bundle
from cookbook.core.digests import short_digest
from cookbook.core.snapshot import SIDES, Side, Snapshot
from cookbook.core.tower import PLAIN_ONNX
from cookbook.runtimes.encoders import ImageEncoder, TextEncoder
from cookbook.runtimes.graphs import tower_graph, tower_inputs
from cookbook.runtimes.probes import write_probes

SIDE = 8  # pixels


def stand_in_bundle(like: Bundle, folder: Path) -> Bundle:
    """Each tower is one random matrix. The vectors have the real ones' size, and no meaning."""
    real = like.snapshot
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
        image, text = (tower_graph(snapshot, side, draft).open(1) for side in SIDES)
        encoders = ImageEncoder(image, snapshot), TextEncoder(text, snapshot, like.vocabulary)
        write_probes(draft / PROBES, snapshot.preprocessing, *encoders)
    return Bundle.open(folder)


def _write_tower(snapshot: Snapshot, side: Side, folder: Path) -> None:
    ((name, spec),) = tower_inputs(snapshot, side).items()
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
    graph, data = tower_files(snapshot, side)
    onnx.save(model, folder / graph, save_as_external_data=True, location=data, size_threshold=0)
