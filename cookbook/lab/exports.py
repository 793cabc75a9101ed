"""A notebook's `model`, whether two towers or one network, exported to each runtime."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from cookbook.backends import export_targets
from cookbook.backends.agreement import measure_agreement
from cookbook.backends.config import PLAIN_ONNX
from cookbook.backends.graph import Arrays, Graph
from cookbook.backends.layers import run_graph
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.snapshot import NETWORK, SIDES, SearchSnapshot, Side, Snapshot, Tensor
from cookbook.core.errors import CheckError, InputError, first_sentence
from cookbook.core.processes import isolated
from cookbook.core.progress import warn
from cookbook.resolve import load
from cookbook.toolchain.build import cached_bundle
from cookbook.toolchain.convert import ExportError
from cookbook.toolchain.demo import Sample, check_sample, photo_folder
from cookbook.toolchain.models.checkpoint import load_tower
from cookbook.toolchain.models.exportable import ExportableModel
from cookbook.toolchain.models.modules import Flattened, TorchRunner, describe_network
from cookbook.toolchain.models.reference import Reference
from cookbook.toolchain.models.resolve import ModelRef, resolve_model
from cookbook.toolchain.networks import cached_export, network_snapshot
from cookbook.toolchain.targets import Target
from cookbook.toolchain.towers import Towers

Cells = dict[str, float | str]
WORKS = "works"


@dataclass(frozen=True)
class Piece:
    """What becomes one graph."""

    module: torch.nn.Module
    in_torch: Callable[[Arrays], Arrays]
    inputs: list[Arrays]
    expected: list[Arrays]  # by the model's own library, where that also reads photos and text
    export: Callable[[], Graph]  # to ONNX, checked and cached


@dataclass(frozen=True)
class Subject:
    snapshot: Snapshot
    pieces: dict[str, Piece]  # the one that takes a picture comes first
    sample: Sample | None  # None for a network that takes no photos
    digests: dict[str, str]
    reference: Reference | None = None  # of two towers


def load_subject(
    model: str, size: int, photos: str, mean: Sequence[float], std: Sequence[float]
) -> Subject:
    """Load a model in float32, decoding every pixel, with a sample and its expected outputs."""
    if (found := resolve_model(model)).is_for_search:
        photo_folder(photos)  # a mistyped folder should fail before the download
        return _of_towers(found.search_snapshot().in_float32(), size, photos)
    network = found.network(mean=mean, std=std)
    inputs, preprocessing = network.sample(size, photos), network.preprocessing
    piece = Piece(
        network.module,
        lambda arrays: network.run([arrays])[0],
        inputs,
        network.run(inputs),
        lambda: cached_export(network, Target("onnx")).part().graph,
    )
    sample = check_sample(size, preprocessing, photos) if preprocessing else None
    snapshot = network_snapshot(network, PLAIN_ONNX)
    return Subject(snapshot, {NETWORK: piece}, sample, network.digests(size, photos))


def exports(network: ExportableModel, targets: Mapping[str, Target]) -> dict[str, Bundle]:
    """Return the exports that work. A failure is a warning, and an error only if all fail."""
    bundles = {}
    for name, target in targets.items():
        try:
            bundles[name] = cached_export(network, target)
        except CheckError as error:
            warn(f"Leaving out '{name}'. {error}")
    if not bundles:
        raise InputError("No export of this model works.", "Fix what is named above.")
    return bundles


def _of_towers(snapshot: SearchSnapshot, size: int, photos: str) -> Subject:
    preprocessing = snapshot.preprocessing.changed(decode="full")
    snapshot = snapshot.changed(name=f"{snapshot.name}-export", preprocessing=preprocessing)
    towers, sample = Towers(snapshot), check_sample(size, preprocessing, photos)
    reference, pieces = Reference(towers.checkpoint, snapshot.space_id), {}
    answers = reference.embed_photos(sample.photos), reference.embed_texts(sample.captions)
    for side, expected in zip(SIDES, answers, strict=True):
        module, specs = load_tower(towers.checkpoint, side), snapshot.graph_specs()[side].inputs
        pieces[str(side)] = Piece(
            module,
            TorchRunner(module, specs).run,
            [dict.fromkeys(specs, tensor) for tensor in towers.tensors(side, sample)],
            [{"vector": vector[None]} for vector in expected.vectors],
            partial(towers.graph, side),
        )
    return Subject(snapshot, pieces, sample, sample.digests(), reference)


def bundle_for(model: str) -> Bundle:
    """Return the bundle of a snapshot. A model that has none goes to MNN."""
    found = resolve_model(model)
    names_a_snapshot = found.snapshot and found.source != model
    return load(model) if names_a_snapshot else exporter(found)(Target("mnn"))


def exporter(model: ModelRef) -> Callable[[Target], Bundle]:
    """Return a function that exports the model through the cache. The model is loaded once."""
    if not model.is_for_search:
        return partial(cached_export, model.network())
    towers = Towers(model.search_snapshot())
    return lambda target: cached_bundle(towers.on_runtime(target.attempts()).snapshot)


def parity_rows(model: str, size: int, photos: str = "", **picture: Any) -> dict[str, Cells]:
    """Return a row for each graph, with the sample's worst cosine on each runtime."""
    if resolve_model(model).is_for_search:
        towers = Towers(resolve_model(model).search_snapshot())
        return {f"{model}, {side}": _tower_row(towers, side, size, photos) for side in SIDES}
    network = resolve_model(model).network(**picture)
    samples = network.sample(size, photos)

    def graph_for(target: Target) -> Graph:
        return cached_export(network, target).part().graph

    return {model: _row(graph_for, samples, network.run(samples))}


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
    for name, runtime in export_targets().items():
        try:
            found = isolated(run_graph, graph_for(Target(name)), list(samples))
            cells[runtime] = round(measure_agreement(expected, found).cosine_min, 6)
        except CheckError as error:
            cells[runtime] = error.reason if isinstance(error, ExportError) else error.cause
    return cells


def try_on(target: Target, make: Callable[[], torch.nn.Module], shape: tuple[int, ...]) -> str:
    """Return `WORKS` if the model converts, runs and agrees with torch, or else the failure."""
    torch.manual_seed(0)
    module = Flattened(make()).eval()
    inputs = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    result = module(torch.from_numpy(inputs[0]))[0]
    network = ExportableModel(
        module,
        describe_network("probe", module, None),
        (Tensor(name="x", shape=shape, dtype="float32"),),
        (Tensor(name="y", shape=tuple(result.shape), dtype="float32"),),
        None,
        (),
        [{"x": values} for values in inputs],
    )
    try:
        cached_export(network, target)
    except (CheckError, InputError) as error:
        return first_sentence(error.reason if isinstance(error, ExportError) else error.cause)
    return WORKS
