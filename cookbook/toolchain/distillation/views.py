"""Training pictures made from photos: crops, mosaics, and copies as poor as a thumbnail."""

import io
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from cookbook.inputs.photos import Pixels, photo_pixels
from cookbook.inputs.preprocessing import make_preprocessing

_SIDE = 448
SOURCE = make_preprocessing(
    decode="smallest", width=640, height=640, filter="bicubic", mean=(0, 0, 0), std=(1, 1, 1)
)
_MOSAIC_SHARE = 0.3
_DEGRADED_SHARE = 0.3
_LEAST_AREA = 0.25
_PHOTOS_HELD = 400


class Views:
    """As many pictures as are asked for. Each follows from the seed and its number alone."""

    def __init__(self, photos: Sequence[Path], seed: int) -> None:
        self._photos, self._seed = photos, seed
        self._decoded = lru_cache(_PHOTOS_HELD)(partial(photo_pixels, preprocessing=SOURCE))

    def make(self, number: int) -> tuple[Image.Image, Image.Image]:
        """Return a picture for the teacher, and the student's copy of it, which may be worse."""
        photos, random = self._photos, np.random.default_rng([self._seed, number])
        view = _crop(self._decoded(photos[number % len(photos)]), (_SIDE, _SIDE), random)
        if random.random() < _MOSAIC_SHARE:
            # Small subjects beside each other are what fewer tokens lose first.
            for box in _panes(random):
                other = self._decoded(photos[int(random.integers(len(photos)))])
                view.paste(_crop(other, (box[2] - box[0], box[3] - box[1]), random), box)
        return view, _degraded(view, random) if random.random() < _DEGRADED_SHARE else view


def _crop(photo: Pixels, size: tuple[int, int], random: np.random.Generator) -> Image.Image:
    image = Image.fromarray(photo)
    area, ratio = random.uniform(_LEAST_AREA, 1.2), np.exp(random.uniform(-0.35, 0.35))
    shape = np.array([ratio * size[0] / size[1], 1]) ** 0.5
    extent = np.minimum(area**0.5 * shape / shape.prod() ** 0.5, 1) * image.width
    left, top = random.random(2) * (image.width - extent)
    box = (left, top, min(left + extent[0], image.width), min(top + extent[1], image.height))
    image = image.resize(size, Image.Resampling.BICUBIC, box)
    for enhance in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhance(image).enhance(random.uniform(0.8, 1.2))
    return ImageOps.mirror(image) if random.random() < 0.5 else image


def _panes(random: np.random.Generator) -> list[tuple[int, int, int, int]]:
    x, y = (int(at) for at in random.uniform(0.35, 0.65, 2) * _SIDE)
    layouts = (
        [(x, 0, _SIDE, _SIDE)],
        [(0, y, _SIDE, _SIDE)],
        [(x // 2, y // 2, x // 2 + y, y // 2 + y)],
        [(0, 0, x, y), (x, 0, _SIDE, y), (0, y, x, _SIDE), (x, y, _SIDE, _SIDE)],
    )
    return layouts[random.integers(len(layouts))]


def _degraded(view: Image.Image, random: np.random.Generator) -> Image.Image:
    width, height = (int(side) for side in random.integers(200, 400, 2))
    small, file = view.resize((width, height), Image.Resampling.BOX), io.BytesIO()
    small.save(file, "JPEG", quality=int(random.integers(55, 92)))
    return Image.open(file).convert("RGB")
