"""Inputs with the outputs that they gave at build time.

No checksum can see a runtime upgrade or another CPU's kernels. Running the probes again does.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cookbook.core.bundle import PROBES, Bundle
from cookbook.core.errors import InputError
from cookbook.core.parallel import parallel_map
from cookbook.core.snapshot import Preprocessing, Side
from cookbook.inputs.photos import Pixels
from cookbook.runtimes.encoders import ImageEncoder, TextEncoder
from cookbook.vectors.embeddings import Floats

_SENTENCE = "A red house, with two windows, under the evening sun."
# In int8, one last bit that differs flips a rounding, and that grows to the size of the
# quantization noise. So another CPU moves int8 vectors far more than float32 ones.
_LEAST_COSINE = {"float32": 0.9999, "float16": 0.999, "bfloat16": 0.99, "int8": 0.99, "int4": 0.999}
# It can also change which tokens merge.
_LEAST_WITH_MERGES = 0.98


def probe_pictures(recipe: Preprocessing) -> Pixels:
    return np.stack([_draw_house(recipe, sky) for sky in ("skyblue", "darkorange")])


def write_probes(file: Path, recipe: Preprocessing, image: ImageEncoder, text: TextEncoder) -> None:
    pixels = probe_pictures(recipe)
    np.savez_compressed(
        file,
        pixels=pixels,
        image_vectors=np.stack([image.embed_pixels(picture) for picture in pixels]),
        sentences=np.array([_SENTENCE]),
        text_vectors=text.embed_text(_SENTENCE)[None],
    )


def check_image_probes(bundle: Bundle, encoder: ImageEncoder, threads: int | None) -> None:
    with np.load(bundle.folder / PROBES) as probes:
        found = list(parallel_map(encoder.embed_pixels, probes["pixels"], threads))
        _compare(bundle, "image", found, probes["image_vectors"])


def check_text_probes(bundle: Bundle, encoder: TextEncoder) -> None:
    with np.load(bundle.folder / PROBES) as probes:
        found = [encoder.embed_text(str(sentence)) for sentence in probes["sentences"]]
        _compare(bundle, "text", found, probes["text_vectors"])


def _compare(bundle: Bundle, side: Side, found: list[Floats], recorded: Floats) -> None:
    cosine = float((np.stack(found) * recorded).sum(axis=1).min())
    tower = bundle.snapshot.tower(side)
    least = _LEAST_WITH_MERGES if tower.merges else _LEAST_COSINE[tower.precision]
    if not cosine >= least:
        raise InputError(
            f"{bundle.graph(side)} no longer gives the vectors in {PROBES} (cosine {cosine:.4f}, "
            f"needs {least}). Install the runtime's version that its snapshot.json records, "
            "or build the bundle again."
        )


def _draw_house(recipe: Preprocessing, sky: str) -> Pixels:
    """Drawn, so that a bundle holds nobody's photo. Noise would be a less steady input."""
    picture = Image.new("RGB", (400, 400), sky)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 290, 400, 400), "forestgreen")
    draw.ellipse((300, 30, 370, 100), "gold")
    draw.rectangle((80, 190, 280, 330), "firebrick")
    draw.polygon([(60, 190), (180, 90), (300, 190)], "dimgray")
    draw.rectangle((160, 250, 200, 330), "saddlebrown")
    for left in (100, 225):
        draw.rectangle((left, 215, left + 35, 250), "white")
    return np.asarray(picture.resize((recipe.width, recipe.height), Image.Resampling.BICUBIC))
