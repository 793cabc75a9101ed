"""A bare `.onnx` or `.tflite` file as a bundle, so that every job takes it."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.backends import RUNTIMES
from cookbook.backends.config import Quantization, RuntimeConfig
from cookbook.backends.graph import Arrays, Graph, ImportedGraph, TensorSpec
from cookbook.backends.layers import run_graph
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.cache import BUNDLE_SOURCES
from cookbook.bundle.parts import write_network_probes
from cookbook.bundle.snapshot import DTYPES, FORMAT, Network, NetworkSnapshot, describe_tensors
from cookbook.bundle.writing import writing_bundle
from cookbook.core.cache import cache_path, cached, package_versions, source_digest
from cookbook.core.errors import InputError, not_found
from cookbook.core.files import file_digest
from cookbook.core.processes import CrashError, isolated
from cookbook.core.progress import warn

_PROBES = 4
_SIDE, _LENGTH = 224, 64  # for a free axis of a picture, and of anything else
# What is known of a file that someone else quantized.
_FOREIGN_PLAN = Quantization(
    weight_bits=8, activations="static", target_cosine=None, calibration_size=1, float_layers=()
)


def graph_runtime(name: object) -> str | None:
    """Return the runtime whose graph a file is, by its suffix."""
    suffix = Path(str(name)).suffix.lower()
    readers = (key for key, each in RUNTIMES.items() if each.imports and each.suffixes[0] == suffix)
    return None if Path(str(name)).is_dir() else next(readers, None)


def bundle_of_file(path: Path, size: int | None = None) -> Bundle:
    """Return the file's bundle, from the cache. Its probes are noise, with the file's own outputs.

    A free batch becomes 1, and any other free axis `size`, or else a usual size, with a warning.
    """
    if not path.is_file():
        raise not_found("model at", path)
    name = graph_runtime(path)
    assert name
    runtime = RUNTIMES[name]
    importer = runtime.module("importer", f"Reading {path.name}")
    digests = "".join(map(file_digest, importer.files_of(path)))
    digest = hashlib.sha256(digests.encode()).hexdigest()

    def make(folder: Path) -> None:
        found: ImportedGraph = importer.read(path)
        inputs = {key: _fixed(key, spec, size) for key, spec in found.inputs.items()}
        settings = RuntimeConfig(
            runtime=name,
            backend="cpu",
            opset=found.opset,
            precision="int8" if found.is_quantized else "float32",
            quantization=_FOREIGN_PLAN if found.is_quantized else None,
            dynamic=(runtime.runs_onnx and inputs != found.inputs) or None,
        )
        with tempfile.TemporaryDirectory() as scratch:
            graph = Graph(
                Path(scratch) / runtime.files("model")[0], settings, inputs, found.outputs
            )
            found.write(graph.path)
            probes = [_noise(inputs, seed) for seed in range(_PROBES)]
            expected = _run(path, graph, probes)
            snapshot = NetworkSnapshot(
                format=FORMAT,
                name=path.name,
                model=Network(source=str(path), weights_digest=digest, architecture={}),
                inputs=describe_tensors(probes[0]),
                outputs=describe_tensors(expected[0]),
                preprocessing=None,
                graph=settings,
            )
            with writing_bundle(folder, snapshot.with_versions()) as draft:
                for file in graph.files:
                    shutil.move(file, draft / file.name)
                write_network_probes(draft, probes, expected)

    code = source_digest("backends/**/*.py", "bundle/graph_files.py", *BUNDLE_SOURCES)
    versions = package_versions(["onnx", "onnxruntime", *runtime.distributions])
    return cached(cache_path("files", [code, versions, str(path), digest, size]), make, Bundle.open)


def _fixed(name: str, spec: TensorSpec, size: int | None) -> TensorSpec:
    if spec.dtype.name not in DTYPES:
        raise InputError(
            f"The input '{name}' is {spec.dtype}.", f"Use one of: {', '.join(DTYPES)}."
        )
    usual = size or (_SIDE if len(spec.shape) == 4 else _LENGTH)
    shape = tuple(given or (usual if axis else 1) for axis, given in enumerate(spec.shape))
    if not size and None in spec.shape[1:]:
        warn(f"'{name}' has free axes, and is taken as {shape}. To choose, export it with --size.")
    return TensorSpec(shape, spec.dtype)


def _noise(specs: dict[str, TensorSpec], seed: int) -> Arrays:
    """Integers that are no pixels may be indices or masks, so they are all 1."""
    random, arrays = np.random.default_rng(seed), {}
    for name, spec in specs.items():
        shape: Any = spec.shape
        if spec.dtype.kind == "f":
            arrays[name] = np.asarray(random.standard_normal(shape), spec.dtype)
        elif spec.dtype.name in ("uint8", "int8"):
            arrays[name] = np.asarray(random.integers(0, 256, shape)).astype(spec.dtype)
        else:
            arrays[name] = np.ones(shape, spec.dtype)
    return arrays


def _run(path: Path, graph: Graph, probes: list[Arrays]) -> list[Arrays]:
    try:
        found: list[Arrays] = isolated(run_graph, graph, probes)
    except (CrashError, InputError) as error:
        said = error.cause.replace(str(graph.path), path.name)
        raise InputError(
            f"{path} does not run: {said}", "Check it with its own runtime."
        ) from error
    for name, values in found[0].items():
        if values.dtype.name not in DTYPES or any(row[name].shape != values.shape for row in found):
            raise InputError(
                f"The output '{name}' of {path} is {values.dtype}, or changes its shape.",
                f"Cut the graph before that step. Outputs must be one of: {', '.join(DTYPES)}.",
            )
    return found
