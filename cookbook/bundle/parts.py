"""A bundle's graphs with their probes: inputs, and the outputs that they gave at build time.

No checksum can see a runtime upgrade or another CPU's kernels. Running the probes again does.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cookbook.backends.agreement import measure_agreement, replay_tolerance, tolerance_for
from cookbook.backends.graph import Arrays, Graph, Runner, unit_vector
from cookbook.bundle.snapshot import SIDES, FaceSnapshot, NetworkSnapshot, SearchSnapshot, Snapshot
from cookbook.core.errors import InputError
from cookbook.core.processes import parallel_map
from cookbook.inputs.photos import Pixels, photo_pixels, to_tensor
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.inputs.tokens import TOKENIZER, Tokenizer

PROBES = "probes.npz"
_SENTENCE = "A red house, with two windows, under the evening sun."
# What a port of the tokenizer tends to get wrong: case, accents, punctuation, spaces and length.
_TOKENIZER_PROBES = (
    _SENTENCE,
    "CRÈME BRÛLÉE at Zoë's café, İstanbul, STRAẞE",
    "ΟΔΟΣ ΣΟΦΙΑΣ и Москва",
    "  a T-shirt\t(size #2)\u00a0for $5.99... </s>\n",
    "海边的狗，在跑步。\U0001f415",
    "a long, long way " * 40,
)


@dataclass(frozen=True)
class Part:
    graph: Graph
    probes: list[Arrays]
    expected: list[Arrays]
    preprocessing: Preprocessing | None  # of its first input
    from_torch: bool  # whether `expected` is the source model's, or the graph's own

    def pixel_inputs(self, pixels: Pixels) -> Arrays:
        """Return the first probe, with these pixels as its picture."""
        assert self.preprocessing
        name = next(iter(self.graph.inputs))
        return {**self.probes[0], name: to_tensor(pixels, self.preprocessing)}

    def photo_inputs(self, photos: Sequence[Path]) -> list[Arrays]:
        assert self.preprocessing
        return [self.pixel_inputs(photo_pixels(photo, self.preprocessing)) for photo in photos]

    def open(
        self,
        threads: int = 1,
        callers: int = 1,
        *,
        prepack_weights: bool = True,
        mark: Path | None = None,
    ) -> Runner:
        """Load the graph, and refuse it unless it reproduces its probes on this machine.

        Once it has, the file `mark` is made, and spares later calls the probes.
        """
        runner = self.graph.open(threads, callers, prepack_weights=prepack_weights)
        if self.graph.runtime.microcontroller:  # its probes do not hold what int8 costs
            return runner
        if mark and mark.exists():
            return runner
        found = list(parallel_map(runner.run, self.probes, callers))
        agreement, settings = measure_agreement(self.expected, found), self.graph.settings
        tolerance = tolerance_for(settings) if self.from_torch else replay_tolerance(settings)
        if settings.precision != "float32":  # another CPU's half kernels move single values far
            tolerance = tolerance._replace(error=math.inf)
        if not agreement.within(tolerance):
            what = "vectors" if "vector" in self.graph.outputs else "outputs"
            raise InputError(
                f"{self.graph.path} no longer gives the {what} in {PROBES} ({agreement}; needs "
                f"cosine {tolerance.cosine}).",
                "Install the runtime version that its snapshot.json records, or build it again.",
            )
        with suppress(OSError):  # without a cache, they run each time
            if mark:
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        return runner


def read_part(folder: Path, snapshot: Snapshot, name: str, tokenizer: Tokenizer | None) -> Part:
    """Read one graph's probes, from any layout of the file."""
    graph = snapshot.graph_in(folder, name)
    with np.load(folder / PROBES) as stored:
        if isinstance(snapshot, NetworkSnapshot):
            inputs = [stored[f"input_{at}"] for at in range(len(graph.inputs))]
            outputs = [stored[f"output_{at}"] for at in range(len(graph.outputs))]
        elif isinstance(snapshot, FaceSnapshot):
            picture = snapshot.network(name).preprocessing
            inputs = [np.stack(_tower_inputs(stored[f"{name}_pixels"], picture))]
            outputs = [stored[f"{name}_output_{at}"] for at in range(len(graph.outputs))]
        else:
            if tokenizer and "token_ids" in stored:
                _check_tokenizer(tokenizer, stored["token_sentences"], stored["token_ids"])
            raw = stored["pixels" if name == "image" else "sentences"]
            inputs = [np.stack(_tower_inputs(raw, tokenizer or snapshot.preprocessing))]
            outputs = [stored[f"{name}_vectors"][:, None]]

    def rows(names: Iterable[str], stacks: list[NDArray[Any]]) -> list[Arrays]:
        pairs = list(zip(names, stacks, strict=True))
        return [{key: stack[at, ...] for key, stack in pairs} for at in range(len(inputs[0]))]

    from_torch = isinstance(snapshot, NetworkSnapshot) and not snapshot.graph.quantization
    preprocessing = snapshot.graph_specs()[name].preprocessing
    probes, expected = rows(graph.inputs, inputs), rows(graph.outputs, outputs)
    return Part(graph, probes, expected, preprocessing, from_torch)


def write_network_probes(folder: Path, probes: list[Arrays], expected: list[Arrays]) -> None:
    stacks = {
        f"{end}_{at}": np.stack([arrays[name] for arrays in rows])
        for end, rows in (("input", probes), ("output", expected))
        for at, name in enumerate(rows[0])
    }
    np.savez_compressed(folder / PROBES, **stacks)  # type: ignore[arg-type]


def write_search_probes(folder: Path, snapshot: SearchSnapshot) -> None:
    """Run the towers that are in the folder on two drawn pictures and a sentence."""
    stored = {"pixels": probe_pictures(snapshot.preprocessing), "sentences": np.array([_SENTENCE])}
    tokenizer = Tokenizer((folder / TOKENIZER).read_bytes(), snapshot.tokenizer)
    for side, raw in zip(SIDES, list(stored.values()), strict=True):
        runner = snapshot.graph_in(folder, side).on_cpu().open(1)
        tensors = _tower_inputs(raw, tokenizer if side == "text" else snapshot.preprocessing)
        stored[f"{side}_vectors"] = np.stack([unit_vector(runner, tensor) for tensor in tensors])
    # The order shapes the file's digest, and so the name under which a library keeps the bundle.
    stored = {key: stored[key] for key in ("pixels", "image_vectors", "sentences", "text_vectors")}
    stored["token_sentences"] = np.array(_TOKENIZER_PROBES)
    stored["token_ids"] = np.concatenate(_tower_inputs(stored["token_sentences"], tokenizer))
    np.savez_compressed(folder / PROBES, **stored)  # type: ignore[arg-type]


def write_face_probes(folder: Path, snapshot: FaceSnapshot) -> None:
    stored: dict[str, Any] = {}
    for name in snapshot.graph_specs():
        graph, picture = snapshot.graph_in(folder, name), snapshot.network(name).preprocessing
        runner, stored[f"{name}_pixels"] = graph.on_cpu().open(1), probe_pictures(picture)
        tensors = _tower_inputs(stored[f"{name}_pixels"], picture)
        found = [runner.run(dict.fromkeys(graph.inputs, tensor)) for tensor in tensors]
        for at, output in enumerate(graph.outputs):
            stored[f"{name}_output_{at}"] = np.stack([arrays[output] for arrays in found])
    np.savez_compressed(folder / PROBES, **stored)


def _check_tokenizer(tokenizer: Tokenizer, sentences: NDArray[Any], ids: NDArray[Any]) -> None:
    if not np.array_equal(np.concatenate(_tower_inputs(sentences, tokenizer)), ids):
        raise InputError(
            f"The tokenizer no longer gives the token ids in {PROBES}.",
            "Install the sentencepiece that its snapshot.json records, or build it again.",
        )


def probe_pictures(preprocessing: Preprocessing) -> Pixels:
    return np.stack([_draw_house(preprocessing, sky) for sky in ("skyblue", "darkorange")])


def _tower_inputs(raw: NDArray[Any], encoding: Preprocessing | Tokenizer) -> list[NDArray[Any]]:
    if isinstance(encoding, Tokenizer):
        return [encoding.encode(str(sentence)).ids for sentence in raw]
    return [to_tensor(pixels, encoding) for pixels in raw]


def _draw_house(preprocessing: Preprocessing, sky: str) -> Pixels:
    """Draw a probe, so that a bundle holds nobody's photo. Noise would be a less steady input."""
    from PIL import ImageDraw  # it loads FreeType, and only a build draws

    picture = Image.new("RGB", (400, 400), sky)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 290, 400, 400), "forestgreen")
    draw.ellipse((300, 30, 370, 100), "gold")
    draw.rectangle((80, 190, 280, 330), "firebrick")
    draw.polygon([(60, 190), (180, 90), (300, 190)], "dimgray")
    draw.rectangle((160, 250, 200, 330), "saddlebrown")
    for left in (100, 225):
        draw.rectangle((left, 215, left + 35, 250), "white")
    size = (preprocessing.width, preprocessing.height)
    return np.asarray(picture.resize(size, Image.Resampling.BICUBIC))
