"""The towers of photo search as graphs for any runtime, each checked before it is cached."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cookbook.backends.config import RuntimeConfig
from cookbook.backends.graph import Graph
from cookbook.backends.quantizer import quantizer_for
from cookbook.bundle.cache import exporter_key
from cookbook.bundle.snapshot import SIDES, SearchSnapshot
from cookbook.core.cache import cached_folder, fresh_log
from cookbook.core.errors import InputError
from cookbook.core.files import short_digest
from cookbook.core.progress import announce
from cookbook.inputs.photos import photo_tensor
from cookbook.inputs.tokens import Tokenizer
from cookbook.toolchain.convert import convert
from cookbook.toolchain.demo import Sample, check_sample
from cookbook.toolchain.models.checkpoint import (
    Checkpoint,
    describe_model,
    fetch_checkpoint,
    load_tower,
)
from cookbook.toolchain.models.correction import correction_file
from cookbook.toolchain.models.family import FAMILIES, family_named
from cookbook.toolchain.targets import first_that_works

_CHECK_SAMPLES = 4


class Towers:
    """Holds the checkpoint and the graphs that it has verified, so each is checksummed once."""

    def __init__(self, snapshot: SearchSnapshot) -> None:
        self.snapshot = snapshot
        self._checkpoints: dict[tuple[str, str | None], Checkpoint] = {}
        self._folders: dict[str, Path] = {}
        _check_shapes(snapshot)

    def of(self, snapshot: SearchSnapshot) -> "Towers":
        """Return another snapshot's towers, which share what these have opened."""
        other = Towers(snapshot)
        other._checkpoints, other._folders = self._checkpoints, self._folders
        return other

    @property
    def checkpoint(self) -> Checkpoint:
        """The checkpoint, once its files have proved to be the ones that the snapshot names."""
        if correction := self.snapshot.image_tower.correction:
            correction_file(correction)
        found, recorded = self._fetched(), self.snapshot.model.weights_digest
        _check_digest(found.weights_file, found.weights_digest, "model.weights_digest", recorded)
        return found

    @property
    def vocabulary(self) -> bytes:
        return self._fetched().vocabulary

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.vocabulary, self.snapshot.tokenizer)

    def tensors(self, side: str, sample: Sample) -> list[NDArray[Any]]:
        """Return a sample as the tower's inputs."""
        if side == "image":
            return [photo_tensor(path, self.snapshot.preprocessing) for path in sample.photos]
        return [self.tokenizer.encode(caption).ids for caption in sample.captions]

    def graph(self, side: str) -> Graph:
        """Return the tower at the snapshot's precision, on the CPU. A plan is only replayed."""
        snapshot, settings = self.snapshot, self.snapshot.settings(side)

        def make(folder: Path) -> None:
            graph = snapshot.graph_in(folder, side)
            if settings.quantization:
                source = self.float_graph(side)
                announce(f"Quantizing the {side} tower")
                quantizer_for(source).write(settings.quantization, graph.path)
            else:
                self._export(side, graph)

        spec = snapshot.graph_specs()[side]
        shapes = [tensor.shape for tensor in (*spec.inputs.values(), *spec.outputs.values())]
        identity = settings.changed(backend="cpu").identity()
        key = short_digest([exporter_key(settings), snapshot.space_id, shapes, identity])
        if key not in self._folders:
            self._folders[key] = cached_folder("graphs", key, make)
        return snapshot.graph_in(self._folders[key], side).on_cpu()

    def float_graph(self, side: str) -> Graph:
        """Return the graph from which an int8 one is made, or else the tower's own."""
        if not self.snapshot.settings(side).quantization:
            return self.graph(side)
        return self.of(self.snapshot.with_plan(side, None)).graph(side)

    def on_runtime(
        self, attempts: Sequence[RuntimeConfig], sides: Sequence[str] = SIDES
    ) -> "Towers":
        """Return the towers under the first of these settings that converts, for each side."""

        def attempt(towers: Towers, side: str, settings: RuntimeConfig) -> Towers:
            # A query is one short run, which would not repay loading a GPU.
            settings = settings if side == "image" else settings.changed(backend="cpu")
            snapshot = towers.snapshot
            if snapshot.settings(side).correction:  # which a smaller input needs
                snapshot = snapshot.changed(preprocessing=snapshot.in_float32().preprocessing)
            moved = towers.of(snapshot.with_settings(side, settings).changed(results={}))
            moved.graph(side)
            return moved

        towers = self
        for side in sides:
            towers = first_that_works(partial(attempt, towers, side), attempts)
        return towers

    def _fetched(self) -> Checkpoint:
        origin = (self.snapshot.model.source, self.snapshot.model.revision)
        if origin not in self._checkpoints:
            self._checkpoints[origin] = fetch_checkpoint(*origin)
        found, recorded = self._checkpoints[origin], self.snapshot.tokenizer.digest
        _check_digest(found.tokenizer_file, found.vocabulary_digest, "tokenizer.digest", recorded)
        return found

    def _export(self, side: str, graph: Graph) -> None:
        checkpoint = self.checkpoint
        announce(f"Exporting the {side} tower to {graph.label}")
        found = describe_model(checkpoint)
        for key in ("architecture", "dimension"):
            if getattr(found, key) != getattr(self.snapshot.model, key):
                raise InputError(
                    f"The snapshot's model.{key} is not that of {checkpoint.source}.",
                    f"Set it to: {getattr(found, key)}",
                )
        tensors = self.tensors(side, check_sample(_CHECK_SAMPLES, self.snapshot.preprocessing))
        samples = [dict.fromkeys(graph.inputs, tensor) for tensor in tensors]
        tower = load_tower(checkpoint, side, self.snapshot)
        convert(tower, samples, graph, fresh_log([self.snapshot.space_id, side, graph.label]))


def _check_digest(file: Path, found: str, key: str, recorded: str) -> None:
    if found != recorded:
        raise InputError(
            f"{file} is not the file that the snapshot records.",
            f"Delete it to download it again or, if the change is meant, set {key} to {found}.",
        )


def _check_shapes(snapshot: SearchSnapshot) -> None:
    architecture = snapshot.model.architecture
    picture, tokens = snapshot.preprocessing, snapshot.tokenizer
    size = architecture.get("image.image_size", picture.width)
    patch = int(architecture.get("image.patch_size", 1))
    is_resized = (picture.width, picture.height) != (size, size)
    family = str(architecture.get("family"))
    is_fixed = family in FAMILIES and not family_named(family).resizable
    if is_fixed and (is_resized or snapshot.image_tower.merges or snapshot.image_tower.correction):
        raise InputError(
            "Only SigLIP takes another input size or merges tokens.",
            f"Set preprocessing.width and height to {size}, and image_tower.merges and "
            "correction to null.",
        )
    if picture.width != picture.height or (picture.width != size and picture.width % patch):
        raise InputError(
            f"This model does not take {picture.width} x {picture.height} pixels.",
            f"Set preprocessing.width and height to {size}, or to another multiple of {patch}.",
        )
    if merges := snapshot.image_tower.merges:
        blocks, patches = architecture.get("image.num_hidden_layers"), (picture.width // patch) ** 2
        if len(merges) != blocks or sum(merges) >= patches:
            raise InputError(
                f"image_tower.merges needs a number for each of the {blocks} blocks, and together "
                f"they must leave some of the {patches} tokens.",
                "Correct it, or set it to null.",
            )
    positions = int(architecture.get("text.max_position_embeddings", tokens.length))
    if tokens.length > positions:
        raise InputError(f"This model reads {positions} tokens at most.", "Lower tokenizer.length.")
    vocabulary = architecture.get("text.vocab_size")
    if vocabulary and max(tokens.pad_id, tokens.start_id or 0, tokens.end_id) >= int(vocabulary):
        fix = "Set tokenizer.pad_id, start_id and end_id below that."
        raise InputError(f"This model has {vocabulary} tokens.", fix)
