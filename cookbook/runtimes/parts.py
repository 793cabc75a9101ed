"""The graphs in any bundle, each with inputs to try it on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cookbook.core.bundle import NETWORK, PROBES, AnyBundle, Bundle, NetworkBundle
from cookbook.core.snapshot import Preprocessing
from cookbook.inputs.photos import load_photo, to_tensor
from cookbook.inputs.tokens import Tokenizer
from cookbook.runtimes.graphs import Graph, network_graph, tower_graph
from cookbook.runtimes.runner import Arrays


@dataclass(frozen=True)
class Part:
    graph: Graph
    probes: list[Arrays]
    expected: list[Arrays]  # torch's outputs for an exported network, and else the graph's own
    preprocessing: Preprocessing | None  # of its first input

    def photo_inputs(self, photos: Sequence[Path]) -> list[Arrays]:
        """The first probe, with each photo in turn as its picture."""
        assert self.preprocessing
        name, recipe = next(iter(self.graph.inputs)), self.preprocessing
        tensors = (to_tensor(load_photo(photo, recipe).pixels, recipe) for photo in photos)
        return [{**self.probes[0], name: tensor} for tensor in tensors]


def parts_of(bundle: AnyBundle) -> dict[str, Part]:
    return _towers(bundle) if isinstance(bundle, Bundle) else {NETWORK: network_part(bundle)}


def network_part(bundle: NetworkBundle) -> Part:
    graph = network_graph(bundle.snapshot, bundle.folder)
    with np.load(bundle.folder / PROBES) as stored:
        count = len(stored["input_0"])
        probes, expected = (
            [
                {name: stored[f"{end}_{at}"][probe, ...] for at, name in enumerate(specs)}
                for probe in range(count)
            ]
            for end, specs in (("input", graph.inputs), ("output", graph.outputs))
        )
    return Part(graph, list(probes), list(expected), bundle.snapshot.preprocessing)


def write_network_probes(file: Path, probes: list[Arrays], expected: list[Arrays]) -> None:
    stacks = {
        f"{end}_{at}": np.stack([arrays[name] for arrays in rows])
        for end, rows in (("input", probes), ("output", expected))
        for at, name in enumerate(rows[0])
    }
    np.savez_compressed(file, **stacks)  # type: ignore[arg-type]


def _towers(bundle: Bundle) -> dict[str, Part]:
    snapshot, recipe = bundle.snapshot, bundle.snapshot.preprocessing
    tokenizer = Tokenizer(bundle.vocabulary, snapshot.tokenizer)
    with np.load(bundle.folder / PROBES) as stored:
        return {
            "image": Part(
                tower_graph(snapshot, "image", bundle.folder),
                [{"pixels": to_tensor(pixels, recipe)} for pixels in stored["pixels"]],
                [{"vector": vector[None]} for vector in stored["image_vectors"]],
                recipe,
            ),
            "text": Part(
                tower_graph(snapshot, "text", bundle.folder),
                [{"tokens": tokenizer.encode(str(text)).ids} for text in stored["sentences"]],
                [{"vector": vector[None]} for vector in stored["text_vectors"]],
                None,
            ),
        }
