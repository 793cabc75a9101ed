"""Whatever a notebook's `model` names: the two towers of photo search, or one network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch

from cookbook.core.bundle import NETWORK, NetworkBundle
from cookbook.core.errors import CheckError, InputError
from cookbook.core.network_snapshot import AnySnapshot
from cookbook.core.progress import warn
from cookbook.core.snapshot import SIDES, Snapshot
from cookbook.core.tower import PLAIN_ONNX
from cookbook.models.reference import Reference
from cookbook.models.torch_runner import TorchRunner
from cookbook.models.two_towers import load_tower
from cookbook.recipes.cached_exports import cached_export, has_two_towers, named_network
from cookbook.recipes.exporting import network_snapshot
from cookbook.recipes.networks import Prepared
from cookbook.recipes.snapshots import snapshot_for
from cookbook.recipes.targets import Target
from cookbook.recipes.towers import Towers
from cookbook.runtimes.graphs import Graph, tower_inputs
from cookbook.runtimes.parts import network_part
from cookbook.runtimes.runner import Arrays
from cookbook.samples.demo import Sample, check_sample, photo_folder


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
    snapshot: AnySnapshot
    pieces: dict[str, Piece]  # the one that takes a picture comes first
    sample: Sample | None  # None for a network that takes no photos
    digests: dict[str, str]
    reference: Reference | None = None  # of two towers


def load_subject(
    model: str, size: int, photos: str, mean: Sequence[float], std: Sequence[float]
) -> Subject:
    """In float32, and decoding every pixel."""
    if has_two_towers(model):
        photo_folder(photos)  # a mistyped folder should fail before the download
        return _of_towers(snapshot_for(model).in_float32(), size, photos)
    network = named_network(model, mean, std)
    inputs, recipe = network.sample(size, photos), network.preprocessing
    piece = Piece(
        network.module,
        lambda arrays: network.run([arrays])[0],
        inputs,
        network.run(inputs),
        lambda: network_part(cached_export(network, Target("onnx"))).graph,
    )
    sample = check_sample(size, recipe, photos) if recipe else None
    snapshot = network_snapshot(network, PLAIN_ONNX)
    return Subject(snapshot, {NETWORK: piece}, sample, network.digests(size, photos))


def exports(network: Prepared, targets: Mapping[str, Target]) -> dict[str, NetworkBundle]:
    """Those that work. Why another does not is said, and is an error only if none does."""
    bundles = {}
    for name, target in targets.items():
        try:
            bundles[name] = cached_export(network, target)
        except CheckError as error:
            warn(f"Leaving out '{name}'. {error}")
    if not bundles:
        raise InputError("No export of this model works. Mend what is named above.")
    return bundles


def _of_towers(snapshot: Snapshot, size: int, photos: str) -> Subject:
    recipe = snapshot.preprocessing.changed(decode="full")
    snapshot = snapshot.changed(name=f"{snapshot.name}-export", preprocessing=recipe)
    towers, sample = Towers(snapshot), check_sample(size, recipe, photos)
    reference, pieces = Reference(towers.checkpoint, snapshot.space_id), {}
    answers = reference.embed_photos(sample.photos), reference.embed_texts(sample.captions)
    for side, expected in zip(SIDES, answers, strict=True):
        module, specs = load_tower(towers.checkpoint, side), tower_inputs(snapshot, side)
        pieces[str(side)] = Piece(
            module,
            TorchRunner(module, specs).run,
            [dict.fromkeys(specs, tensor) for tensor in towers.tensors(side, sample)],
            [{"vector": vector[None]} for vector in expected.vectors],
            partial(towers.runnable, side),
        )
    return Subject(snapshot, pieces, sample, sample.digests(), reference)
