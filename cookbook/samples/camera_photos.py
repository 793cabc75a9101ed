"""Made-up 12-megapixel JPEGs, which cost what a camera's do to decode."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cookbook.core.cache import cached_folder
from cookbook.core.parallel import parallel_map
from cookbook.core.progress import track
from cookbook.samples.demo import demo_captions

_SIZE = (4000, 3000)
_QUALITY = 92
# An enlarged photo is smooth, and would decode too quickly. Grain brings it to a phone's 3-4 MB.
_GRAIN = 5


def camera_photos(count: int) -> Path:
    sources = demo_captions().photos[:count]

    def make(folder: Path) -> None:
        def enlarge(number: int) -> None:
            with Image.open(sources[number]) as source:
                large = ImageOps.fit(source.convert("RGB"), _SIZE, Image.Resampling.BICUBIC)
            grain = np.random.default_rng(number).standard_normal((*_SIZE[::-1], 1), np.float32)
            pixels = (np.asarray(large) + _GRAIN * grain).round().clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / sources[number].name, quality=_QUALITY)

        list(track(parallel_map(enlarge, range(count)), "Making 12-megapixel photos", count))

    recipe = [_SIZE, _QUALITY, _GRAIN, [source.name for source in sources]]
    return cached_folder("camera-photos", recipe, make)
