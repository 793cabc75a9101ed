"""Building a faces bundle: the makers' two networks, or their detector with another embedder."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cookbook.backends.config import RuntimeConfig
from cookbook.backends.graph import Arrays
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.parts import probe_pictures, write_face_probes
from cookbook.bundle.snapshot import FACE_GRAPHS, FaceNetwork, FaceSnapshot, NetworkSnapshot
from cookbook.bundle.writing import writing_bundle
from cookbook.core.cache import fresh_log
from cookbook.core.errors import InputError, check_choice, needs_extra
from cookbook.core.files import to_path
from cookbook.core.progress import announce
from cookbook.inputs.photos import photo_tensor, to_tensor
from cookbook.resolve import BundleRef, load
from cookbook.toolchain.demo import check_sample
from cookbook.toolchain.models.published import Published, published_files
from cookbook.toolchain.targets import first_that_works

_CHECK_PHOTOS = 4
_FAMILIES = {"detector": "blazeface-full-range", "embedder": "dlib-resnet-29"}
# InsightFace's template for 112 x 112, with the corners of the mouth averaged.
_ARCFACE_POINTS = ((38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (56.14, 92.28))


def build_faces(
    snapshot: FaceSnapshot, out: Path, attempts: Sequence[RuntimeConfig] = ()
) -> Bundle:
    """Write the bundle. With `attempts`, the makers' networks go to the first that converts."""
    names = [name for name in FACE_GRAPHS if name == "detector" or not snapshot.embedder.is_bundle]
    for name in names:
        family = snapshot.network(name).architecture.get("family")
        check_choice(f"{name} of the family", family, [_FAMILIES[name]])
        if snapshot.settings(name).quantization:
            fix = "Quantize an embedder alone, and name its bundle with --embedder."
            raise InputError(f"The makers' {name} is built in float only.", fix)
    networks = map(snapshot.network, names)
    files = published_files([Published(each.source, each.weights_digest) for each in networks])

    def attempt(settings: RuntimeConfig | None) -> Bundle:
        moved = snapshot.changed(**{f"{name}_graph": settings for name in names if settings})
        with writing_bundle(out, moved.with_versions()) as draft:
            if moved.embedder.is_bundle:
                _copy_embedder(moved, draft)
            for name, file in zip(names, files, strict=True):
                _export(moved, name, file, draft)
            write_face_probes(draft, moved)
        return Bundle.open(out)

    return first_that_works(attempt, attempts) if attempts else attempt(None)


def with_embedder(snapshot: FaceSnapshot, embedder: BundleRef) -> FaceSnapshot:
    """Return the snapshot with another embedder, which has no thresholds until it is calibrated."""
    bundle = load(embedder)
    own = bundle.snapshot
    if not (isinstance(own, NetworkSnapshot) and own.preprocessing and _is_one_vector(own)):
        raise InputError(
            f"{bundle.folder} does not take one picture and give one vector.",
            "Export the embedder with --mean and --std, and name that bundle.",
        )
    network = FaceNetwork(
        source=str(bundle.folder),
        weights_digest=own.model.weights_digest,
        architecture=own.model.architecture,
        preprocessing=own.preprocessing,
        inputs=own.inputs,
        outputs=own.outputs,
    )
    usual = tuple((round(x / 112, 4), round(y / 112, 4)) for x, y in _ARCFACE_POINTS)
    points = snapshot.alignment.points if snapshot.embedder.is_bundle else usual
    return snapshot.changed(
        name=f"faces with {own.name}",
        embedder=network,
        embedder_graph=own.graph,
        alignment=snapshot.alignment.changed(points=points),
        matching=None,
        results={},
    )


def _is_one_vector(own: NetworkSnapshot) -> bool:
    is_vector = sum(size != 1 for size in own.outputs[0].shape) == 1
    return is_vector and len(own.inputs) == len(own.outputs) == 1


def _copy_embedder(snapshot: FaceSnapshot, draft: Path) -> None:
    source = load(to_path(snapshot.embedder.source))
    if with_embedder(snapshot, source).feature_version != snapshot.feature_version:
        raise InputError(
            f"{source.folder} is no longer the embedder that the snapshot records.",
            "If the change is meant, name it again with --embedder.",
        )
    for file in source.part().graph.files:
        shutil.copyfile(file, draft / file.name)


def _export(snapshot: FaceSnapshot, name: str, file: Path, draft: Path) -> None:
    with needs_extra("faces", "Building the faces bundle"):
        from cookbook.toolchain.convert import convert
        from cookbook.toolchain.models.blazeface import BlazeFace
        from cookbook.toolchain.models.dlib_resnet import DlibResNet

    graph, picture = snapshot.graph_in(draft, name), snapshot.network(name).preprocessing
    announce(f"Exporting the face {name} to {graph.label}")
    tensors = [*map(partial(to_tensor, preprocessing=picture), probe_pictures(picture))]
    tensors += [photo_tensor(path, picture) for path in check_sample(_CHECK_PHOTOS, picture).photos]
    samples: list[Arrays] = [dict.fromkeys(graph.inputs, tensor) for tensor in tensors]
    module = (BlazeFace if name == "detector" else DlibResNet)(file).eval()
    convert(module, samples, graph, fresh_log([snapshot.space_id, name, graph.label]))
