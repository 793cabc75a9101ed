"""A snapshot's towers as ONNX graphs, each checked before it is cached."""

from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from cookbook.core.bundle import graph_files
from cookbook.core.digests import file_digest
from cookbook.core.errors import CheckError, InputError
from cookbook.core.progress import announce
from cookbook.core.snapshot import Side, Snapshot
from cookbook.export.graph_file import save_graph
from cookbook.inputs.photos import load_photo, to_tensor
from cookbook.inputs.tokens import Tokenizer
from cookbook.measure.parity import measure_parity
from cookbook.models.checkpoint import Checkpoint, fetch_checkpoint
from cookbook.quantize.int8 import apply_plan
from cookbook.recipes.cache import cached_folder
from cookbook.recipes.demo import Sample, check_sample
from cookbook.runtimes.onnx_runtime import OnnxRunner
from cookbook.runtimes.runner import Runner, TensorSpec, run_single
from cookbook.vectors.embeddings import Embeddings

# Raise this with any change to the export or the int8 rewrite, to retire cached graphs.
_GRAPH_REVISION = 1
_CHECK_SAMPLES = 4
_EXPORT_COSINE = 0.9999


def tower_inputs(snapshot: Snapshot, side: Side) -> dict[str, TensorSpec]:
    if side == "image":
        shape = (1, 3, snapshot.preprocessing.height, snapshot.preprocessing.width)
        return {"pixels": TensorSpec(shape, np.dtype(np.float32))}
    return {"tokens": TensorSpec((1, snapshot.tokenizer.length), np.dtype(np.int64))}


class Towers:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        _check_shapes(snapshot)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The checkpoint, once its files have proved to be the ones that the snapshot names."""
        model = self.snapshot.model
        checkpoint = fetch_checkpoint(model.source, model.revision)
        for file, key, recorded in (
            (checkpoint.weights_file, "model.weights_digest", model.weights_digest),
            (checkpoint.tokenizer_file, "tokenizer.digest", self.snapshot.tokenizer.digest),
        ):
            if (found := file_digest(file)) != recorded:
                raise InputError(
                    f"{file} is not the file that the snapshot records. Delete it to download "
                    f"it again or, if the change is meant, set {key} to {found}."
                )
        return checkpoint

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.checkpoint.tokenizer_file, self.snapshot.tokenizer)

    def tensors(self, side: Side, sample: Sample) -> list[NDArray[Any]]:
        """A sample as the tower's inputs."""
        if side == "image":
            recipe = self.snapshot.preprocessing
            return [to_tensor(load_photo(path, recipe).pixels, recipe) for path in sample.photos]
        return [self.tokenizer.encode(caption).ids for caption in sample.captions]

    def embed(self, runner: Runner, tensors: list[NDArray[Any]]) -> Embeddings:
        vectors = [run_single(runner, tensor)[0] for tensor in tensors]
        return Embeddings(vectors, self.snapshot.space_id)

    def float_graph(self, side: Side) -> Path:
        name = graph_files(side)[0]
        folder = cached_folder("graphs", self._key(side), lambda to: self._export(side, to / name))
        return folder / name

    def graph(self, side: Side) -> Path:
        """The tower at the snapshot's precision. An int8 plan is replayed, never searched for."""
        tower, name = self.snapshot.tower(side), graph_files(side)[0]
        if (plan := tower.quantization) is None:
            return self.float_graph(side)

        def quantize(folder: Path) -> None:
            graph = onnx.load(self.float_graph(side))
            announce(f"Quantizing the {side} tower")
            save_graph(apply_plan(graph, plan), folder / name)

        return cached_folder("graphs", [self._key(side), tower.identity()], quantize) / name

    def _key(self, side: Side) -> list[object]:
        snapshot = self.snapshot
        shapes = {name: spec.shape for name, spec in tower_inputs(snapshot, side).items()}
        tools = [metadata.version(name) for name in ("torch", "transformers", "onnxscript")]
        size = snapshot.model.dimension
        return [_GRAPH_REVISION, tools, snapshot.space_id, size, shapes, snapshot.tower(side).opset]

    def _export(self, side: Side, path: Path) -> None:
        checkpoint = self.checkpoint
        announce(f"Exporting the {side} tower")
        # torch takes seconds to import, and a cached graph needs none of it.
        from cookbook.export.to_onnx import export_onnx
        from cookbook.models.siglip import describe_model, load_tower
        from cookbook.models.torch_runner import TorchRunner

        found = describe_model(checkpoint)
        for key in ("architecture", "dimension"):
            if getattr(found, key) != getattr(self.snapshot.model, key):
                raise InputError(
                    f"The snapshot's model.{key} is not that of {checkpoint.source}. "
                    f"Set it to: {getattr(found, key)}"
                )
        module, inputs = load_tower(checkpoint, side), tower_inputs(self.snapshot, side)
        save_graph(export_onnx(module, inputs, "vector", self.snapshot.tower(side).opset), path)

        tensors = self.tensors(side, check_sample(_CHECK_SAMPLES, self.snapshot.preprocessing))
        parity = measure_parity(
            self.embed(TorchRunner(module, inputs), tensors),
            self.embed(OnnxRunner(path, threads=1), tensors),
        )
        if parity.cosine_min < _EXPORT_COSINE:
            raise CheckError(
                f"The exported {side} tower disagrees with torch: cosine {parity.cosine_min}, "
                f"needs {_EXPORT_COSINE}. Build with the versions that 'make env' installs."
            )


def _check_shapes(snapshot: Snapshot) -> None:
    architecture = snapshot.model.architecture
    picture, tokens = snapshot.preprocessing, snapshot.tokenizer
    size = architecture.get("image.image_size", picture.width)
    if (picture.width, picture.height) != (size, size):
        raise InputError(f"This model needs preprocessing.width and height of {size}. Set both.")
    positions = int(architecture.get("text.max_position_embeddings", tokens.length))
    if tokens.length > positions:
        raise InputError(f"This model reads {positions} tokens at most. Lower tokenizer.length.")
    vocabulary = architecture.get("text.vocab_size")
    if vocabulary and max(tokens.pad_id, tokens.end_id) >= int(vocabulary):
        raise InputError(f"Set tokenizer.pad_id and end_id below the model's {vocabulary} tokens.")
