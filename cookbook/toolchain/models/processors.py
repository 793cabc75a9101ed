"""Holding our preprocessing against the checkpoint's own processor, pixel for pixel."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL import Image
from pydantic import ValidationError

from cookbook.core.errors import InputError
from cookbook.inputs.photos import photo_tensor
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.toolchain.models.modules import LoadedModel

# Pillow and torchvision round a little differently. A shift by one pixel gives ten times this.
_MOST_LEVELS = 1.0
_SIZES = ((500, 331), (347, 480))
# Processors keep in their code the share that the crop takes, and not in their settings.
_CROP_SHARES = (0.875, 0.9)


def held_to_processor(source: LoadedModel, name: str) -> LoadedModel:
    """Return the model with preprocessing that gives its processor's pixels, or refuse it."""
    if not (source.processor and source.preprocessing):
        return source
    random = np.random.default_rng(0)
    blots = Image.fromarray(random.integers(0, 256, (48, 64, 3), np.uint8))
    pictures = [blots.resize(size, Image.Resampling.BICUBIC) for size in _SIZES]
    theirs = [np.asarray(source.processor(picture)).squeeze() for picture in pictures]

    def levels_apart(candidate: Preprocessing) -> float:
        ours = [photo_tensor(picture, candidate).squeeze() for picture in pictures]
        if any(a.shape != b.shape for a, b in zip(ours, theirs, strict=True)):
            return np.inf
        gap = float(np.abs(np.subtract(ours, theirs)).mean())
        return gap * min(candidate.std) / candidate.rescale

    best = min(
        _readings(source.preprocessing), key=lambda each: max(levels_apart(each), _MOST_LEVELS)
    )
    if (gap := levels_apart(best)) > _MOST_LEVELS:
        how = "another size" if np.isinf(gap) else f"pixels that are {gap:.0f} levels apart"
        raise InputError(
            f"The processor of {name} does something that a bundle cannot: it gives {how}.",
            "Give --mean and --std to use plain RGB preprocessing anyway. Or export a "
            "file.py:function, and pass Bundle.run the processor's own arrays.",
        )
    return replace(source, preprocessing=best)


def _readings(stated: Preprocessing) -> Iterator[Preprocessing]:
    """Yield what the settings say, and then what else processors mean by the same settings."""
    yield stated
    yield stated.squashed(stated.width, stated.height)
    side = max(stated.width, stated.height)
    for share in _CROP_SHARES:
        for base in dict.fromkeys((side, stated.shorter_side or side)):
            with suppress(ValidationError):
                yield stated.changed(resize="crop-floor", shorter_side=int(base / share))
