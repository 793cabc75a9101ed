"""A snapshot's towers as ONNX graphs, each checked before it is cached."""

from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cookbook.core.bundle import tower_files
from cookbook.core.cache import cached_folder
from cookbook.core.errors import InputError, needs_extra
from cookbook.core.noted_digests import noted_digest
from cookbook.core.progress import announce
from cookbook.core.snapshot import Side, Snapshot
from cookbook.core.tower import Tower
from cookbook.inputs.photos import load_photo, to_tensor
from cookbook.inputs.tokens import Tokenizer
from cookbook.models.checkpoint import Checkpoint, fetch_checkpoint
from cookbook.quantize.quantizer import quantizer_for
from cookbook.recipes.targets import fresh_log
from cookbook.runtimes.graphs import Graph, tower_graph, tower_inputs
from cookbook.runtimes.runner import Runner, run_single
from cookbook.samples.demo import Sample, check_sample
from cookbook.vectors.embeddings import Embeddings

# Raise this with any change to the export or the int8 rewrite, to retire cached graphs.
_GRAPH_REVISION = 6
_CHECK_SAMPLES = 4


def converter_versions(settings: Tower) -> list[object]:
    """What a cached graph depends on besides its recipe."""
    extra = {"ncnn": ["pnnx"], "mnn": ["mnn"], "tflite": ["litert-torch"]}.get(settings.runtime, [])
    with needs_extra("convert" if extra else "host", f"Exporting to {settings.runtime}"):
        tools = [metadata.version(name) for name in ("torch", "transformers", "onnxscript", *extra)]
    return [_GRAPH_REVISION, tools]


class Towers:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        _check_shapes(snapshot)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The checkpoint, once its files have proved to be the ones that the snapshot names."""
        model = self.snapshot.model
        checkpoint = fetch_checkpoint(model.source, model.revision)
        weights, words = checkpoint.weights_file, checkpoint.tokenizer_file
        for file, found, key, recorded in (
            (
                weights,
                noted_digest(weights, shared=True),
                "model.weights_digest",
                model.weights_digest,
            ),
            (
                words,
                checkpoint.vocabulary_digest,
                "tokenizer.digest",
                self.snapshot.tokenizer.digest,
            ),
        ):
            if found != recorded:
                raise InputError(
                    f"{file} is not the file that the snapshot records. Delete it to download "
                    f"it again or, if the change is meant, set {key} to {found}."
                )
        return checkpoint

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.checkpoint.vocabulary, self.snapshot.tokenizer)

    def tensors(self, side: Side, sample: Sample) -> list[NDArray[Any]]:
        """A sample as the tower's inputs."""
        if side == "image":
            recipe = self.snapshot.preprocessing
            return [to_tensor(load_photo(path, recipe).pixels, recipe) for path in sample.photos]
        return [self.tokenizer.encode(caption).ids for caption in sample.captions]

    def embed(self, runner: Runner, tensors: list[NDArray[Any]]) -> Embeddings:
        vectors = [run_single(runner, tensor)[0] for tensor in tensors]
        return Embeddings(vectors, self.snapshot.space_id)

    def runner(self, side: Side, threads: int = 1) -> Runner:
        return self.runnable(side).open(threads)

    def runnable(self, side: Side) -> Graph:
        """On the CPU, whatever the backend: a host need not have the device's GPU."""
        return tower_graph(self.snapshot, side, self.graph(side).parent).on_cpu()

    def float_graph(self, side: Side) -> Path:
        """The graph from which an int8 one is made, or else the tower's own."""
        snapshot = self.snapshot
        if snapshot.tower(side).quantization:
            snapshot = snapshot.with_plan(side, None)

        def export(folder: Path) -> None:
            self._export(side, tower_graph(snapshot, side, folder))

        folder = cached_folder("graphs", _key(snapshot, side), export)
        return tower_graph(snapshot, side, folder).path

    def graph(self, side: Side) -> Path:
        """The tower at the snapshot's precision. An int8 plan is replayed, never searched for."""
        name = tower_files(self.snapshot, side)[0]
        if (plan := self.snapshot.tower(side).quantization) is None:
            return self.float_graph(side)

        def quantize(folder: Path) -> None:
            source = tower_graph(
                self.snapshot.with_plan(side, None), side, self.float_graph(side).parent
            )
            announce(f"Quantizing the {side} tower")
            quantizer_for(source).write(plan, folder / name)

        return cached_folder("graphs", _key(self.snapshot, side), quantize) / name

    def _export(self, side: Side, graph: Graph) -> None:
        checkpoint = self.checkpoint
        announce(f"Exporting the {side} tower to {graph.label}")
        # torch takes seconds to import, and a cached graph needs none of it.
        from cookbook.export.converting import convert
        from cookbook.models.describing import describe_model
        from cookbook.models.two_towers import load_tower

        found = describe_model(checkpoint)
        for key in ("architecture", "dimension"):
            if getattr(found, key) != getattr(self.snapshot.model, key):
                raise InputError(
                    f"The snapshot's model.{key} is not that of {checkpoint.source}. "
                    f"Set it to: {getattr(found, key)}"
                )
        tensors = self.tensors(side, check_sample(_CHECK_SAMPLES, self.snapshot.preprocessing))
        samples = [dict.fromkeys(graph.inputs, tensor) for tensor in tensors]
        tower = load_tower(checkpoint, side, self.snapshot)
        convert(tower, samples, graph, fresh_log(_key(self.snapshot, side)))


def _key(snapshot: Snapshot, side: Side) -> list[object]:
    shapes = {name: spec.shape for name, spec in tower_inputs(snapshot, side).items()}
    tower = snapshot.tower(side).changed(backend="cpu")
    size = snapshot.model.dimension
    return [converter_versions(tower), snapshot.space_id, size, shapes, tower.identity()]


def _check_shapes(snapshot: Snapshot) -> None:
    architecture = snapshot.model.architecture
    picture, tokens = snapshot.preprocessing, snapshot.tokenizer
    size = architecture.get("image.image_size", picture.width)
    patch = int(architecture.get("image.patch_size", 1))
    is_resized = (picture.width, picture.height) != (size, size)
    if architecture.get("family") == "clip" and (is_resized or snapshot.image_tower.merges):
        raise InputError(
            f"Only SigLIP takes another input size or merges tokens. Set preprocessing.width and "
            f"height to {size}, and image_tower.merges to null."
        )
    if picture.width != picture.height or (picture.width != size and picture.width % patch):
        raise InputError(
            f"This model needs preprocessing.width and height of {size}, or both of another "
            f"multiple of {patch}. Set both."
        )
    if merges := snapshot.image_tower.merges:
        blocks, patches = architecture.get("image.num_hidden_layers"), (picture.width // patch) ** 2
        if len(merges) != blocks or sum(merges) >= patches:
            raise InputError(
                f"image_tower.merges needs a number for each of the {blocks} blocks, and together "
                f"they must leave some of the {patches} tokens. Correct it, or set it to null."
            )
    positions = int(architecture.get("text.max_position_embeddings", tokens.length))
    if tokens.length > positions:
        raise InputError(f"This model reads {positions} tokens at most. Lower tokenizer.length.")
    vocabulary = architecture.get("text.vocab_size")
    if vocabulary and max(tokens.pad_id, tokens.start_id or 0, tokens.end_id) >= int(vocabulary):
        raise InputError(
            f"Set tokenizer.pad_id, start_id and end_id below the model's {vocabulary} tokens."
        )
