"""A notebook's `model` as a torch module or a cached bundle, and what either gives for a sample."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cookbook.backends import usual_targets
from cookbook.backends.agreement import measure_agreement
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import run_graph
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_extractor, load_image_encoder, load_text_encoder
from cookbook.bundle.snapshot import SIDES, Side
from cookbook.bundle.snapshot_file import DEFAULT_SNAPSHOT, parse_snapshot
from cookbook.core.cache import cached_folder
from cookbook.core.errors import CheckError, InputError
from cookbook.core.files import PathLike, files_digest
from cookbook.core.processes import isolated, usable_cores
from cookbook.core.progress import announce
from cookbook.resolve import BundleRef, find_snapshot, load
from cookbook.toolchain import build
from cookbook.toolchain.checked import ExportError
from cookbook.toolchain.demo import check_sample
from cookbook.toolchain.models.checkpoint import load_tower
from cookbook.toolchain.models.modules import TorchRunner
from cookbook.toolchain.models.resolve import ModelRef, resolve_model
from cookbook.toolchain.networks import cached_export
from cookbook.toolchain.quantization import planning
from cookbook.toolchain.targets import Target
from cookbook.toolchain.towers import Towers
from cookbook.vectors.embeddings import Floats

Sample = tuple[NDArray[Any], ...]
Cells = dict[str, float | str]


class Model:
    """One network in torch, by any name that `cookbook.export` takes. Of two towers, the image's.

    `mean` and `std` are for a network that brings no preprocessing.

    Attributes:
        module: A `torch.nn.Module` that returns a tuple of tensors.
        example: A tuple of tensors that it takes.
        labels: A classifier's class names, or None.
        preprocessing: The keywords `mean`, `std`, `shorter_side` and `filter` of `cookbook.export`.
            Empty for a network that takes no photos.
    """

    def __init__(self, name: str, mean: Sequence[float] = (), std: Sequence[float] = ()) -> None:
        self._network = network = resolve_model(name).network(mean=mean, std=std)
        self.module, self.labels = network.module, list(network.labels) or None
        self.example = tuple(map(torch.tensor, network.probes[0].values()))
        keys = ("mean", "std", "shorter_side", "filter") if network.preprocessing else ()
        self.preprocessing = {key: getattr(network.preprocessing, key) for key in keys}

    def samples(self, photos: Sequence[Path]) -> list[Sample]:
        """Return a tuple of inputs for each photo. A network that takes none gets its examples."""
        network = self._network
        rows = network.photo_inputs(list(photos)) if network.preprocessing else network.probes
        return [tuple(row.values()) for row in rows]

    def run(self, *arrays: NDArray[Any]) -> Arrays:
        """Run it in torch, as `Bundle.run` runs an export."""
        return self._network.run([dict(zip(self._network.probes[0], arrays, strict=True))])[0]

    def export(self, to: str, precision: str = "float32") -> Bundle:
        """Return its export for a runtime, from the cache."""
        return cached_export(self._network, Target(to, precision))


def run(model: Model | Bundle, samples: Sequence[Sample]) -> NDArray[Any]:
    """Return the first output of a `Model` or a `Bundle`, flattened, with a row for each sample."""
    return np.stack([next(iter(model.run(*sample).values())).ravel() for sample in samples])


def cached_bundle(
    model: PathLike,
    to: str | None = None,
    *,
    changes: Mapping[str, object] | None = None,
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
) -> Bundle:
    """Return a model's bundle from the cache, so that chapters share their builds.

    With `to`, it is the float32 export for that runtime. Without, it is as the model's snapshot
    says, and a bare network goes to MNN. `changes` edits the snapshot of two towers first, as in
    `{"tokenizer.length": 16}`.
    """
    found = resolve_model(model)
    if to or not (found.is_for_search or (found.snapshot and found.source != model)):
        return exporter(found, mean=mean, std=std)(Target(to or "mnn"))
    if not found.is_for_search:
        return load(model)
    document = found.search_snapshot().model_dump(mode="json")
    for key, value in (changes or {}).items():
        *parents, last = key.split(".")
        section = document
        for name in parents:
            section = section.get(name) or {}
        if last not in section:
            raise InputError(f"The snapshot of {model} has no setting '{key}'.", "Check its name.")
        section[last] = value
    return build.cached_bundle(parse_snapshot(json.dumps(document), str(model)))


def planned_bundle(model: str, *, rescan: bool = False, calibration_size: int = 32) -> Bundle:
    """Return two towers in int8, under their snapshot's plan.

    If it has none, or with `rescan`, each layer is scanned on so many demo photos and captions.
    """
    snapshot = resolve_model(model).search_snapshot()
    if rescan or not planning.has_scanned_plans(snapshot):
        towers = Towers(planning.without_plans(snapshot, calibration_size))
        snapshot = planning.resolve_plans(towers)
    return build.cached_bundle(snapshot)


def two_towers(model: str) -> str:
    """Return `model` if it has an image tower and a text tower, and otherwise SigLIP's name."""
    if resolve_model(model).is_for_search:
        return model
    source = find_snapshot(DEFAULT_SNAPSHOT).model.source
    announce(f"This lesson needs two towers, so it runs on {source}. The one call takes {model}.")
    return source


def checkpoint_folder(model: str) -> Path:
    """Return the folder that transformers loads a model of two towers from, downloading it once."""
    return Towers(resolve_model(model).search_snapshot()).checkpoint.folder.absolute()


def snapshot_of(bundle: BundleRef) -> dict[str, Any]:
    """Return the snapshot of anything that `cookbook.load` takes, as its JSON has it."""
    snapshot = find_snapshot(bundle)
    return snapshot.model_dump(mode="json") | snapshot.identities()


def embed(bundle: Bundle, items: Sequence[Path] | Sequence[str]) -> Floats:
    """Return a vector for each photo, given as a `Path`, or each sentence. They are cached."""
    photos, texts = ([item for item in items if isinstance(item, kind)] for kind in (Path, str))
    if not items or len(items) not in (len(photos), len(texts)):
        raise InputError("Embedding takes a list of paths, or a list of sentences.")

    def write(folder: Path) -> None:
        paths, sentences = list(map(Path, photos)), list(map(str, texts))
        if sentences:
            vectors = load_text_encoder(bundle).embed_texts(sentences, "Sentences").vectors
        elif bundle.is_for_search:
            encoder = load_image_encoder(bundle, callers=usable_cores())
            vectors = encoder.embed_photos(paths, "Photos").vectors
        else:
            vectors = load_extractor(bundle).of_photos(paths, "Photos")
        np.save(folder / "vectors.npy", vectors)

    # By one tower's files, so that a change to the other costs nothing.
    snapshot = bundle.snapshot
    graph = snapshot.graph_in(bundle.folder, "text") if texts else bundle.part().graph
    version = snapshot.query_version if texts else snapshot.feature_version
    content = texts or files_digest(list(map(Path, photos)))
    key = [version, [bundle.digests[file.name] for file in graph.files], content]
    vectors: Floats = np.load(cached_folder("vectors", key, write) / "vectors.npy")
    return vectors


def parity(model: str, size: int, photos: str = "") -> dict[str, Cells]:
    """Export a model for ONNX Runtime, ncnn, MNN and TFLite, and tabulate each of its graphs.

    A cell is the worst cosine to torch on so many photos, or else what prevents the export.
    """
    if (found := resolve_model(model)).is_for_search:
        towers = Towers(found.search_snapshot())
        return {f"{model}, {side}": _tower_row(towers, side, size, photos) for side in SIDES}
    network = found.network()
    samples = network.sample(size, photos)

    def graph_for(target: Target) -> Graph:
        return cached_export(network, target).part().graph

    return {model: _row(graph_for, samples, network.run(samples))}


def exporter(model: ModelRef, **picture: Any) -> Callable[[Target], Bundle]:
    """Return a function that exports the model through the cache. The model is loaded once."""
    if not model.is_for_search:
        return partial(cached_export, model.network(**picture))
    towers = Towers(model.search_snapshot())
    return lambda target: build.cached_bundle(towers.on_runtime(target.attempts()).snapshot)


def _tower_row(towers: Towers, side: Side, size: int, photos: str) -> Cells:
    snapshot = towers.snapshot
    specs = snapshot.graph_specs()[side].inputs
    tensors = towers.tensors(side, check_sample(size, snapshot.preprocessing, photos))
    samples = [dict.fromkeys(specs, tensor) for tensor in tensors]
    in_torch = TorchRunner(load_tower(towers.checkpoint, side, snapshot), specs)

    def graph_for(target: Target) -> Graph:
        return towers.on_runtime(target.attempts(), [side]).graph(side)

    return _row(graph_for, samples, list(map(in_torch.run, samples)))


def _row(
    graph_for: Callable[[Target], Graph], samples: Sequence[Arrays], expected: Sequence[Arrays]
) -> Cells:
    cells: Cells = {}
    for name, runtime in usual_targets().items():
        try:
            found = isolated(run_graph, graph_for(Target(name)), list(samples))
            cells[runtime] = round(measure_agreement(expected, found).cosine_min, 6)
        except CheckError as error:
            cells[runtime] = error.reason if isinstance(error, ExportError) else error.cause
    return cells
