"""From any pixel format to the 8-bit sRGB that a viewer shows."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_SAME_COLOUR = 8  # levels. Variants of sRGB differ by less, and Display P3 by more


def flatten(image: Image.Image, background: tuple[int, int, int]) -> Image.Image:
    """Return an opaque 8-bit image in mode L, RGB or CMYK, which can all be resampled."""
    if image.mode.startswith("I") or image.mode == "F":
        return _to_eight_bits(image)
    if image.has_transparency_data:
        layered = image if image.mode == "RGBA" else image.convert("RGBA")
        canvas = Image.new("RGB", image.size, background)
        canvas.paste(layered, mask=layered)
        return canvas
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    values = np.nan_to_num(np.asarray(image, np.float32))
    peak = values.max()
    if image.mode.startswith("I;16") or peak > 255:
        values *= 255 / max(peak, 65535)
    elif image.mode == "F" and peak <= 1:
        values *= 255
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB. None if the profile is sRGB, broken or of another mode."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
        is_called_srgb = ImageCms.getProfileDescription(source).lower().startswith("srgb")
        return None if is_called_srgb and _changes_nothing(transform, mode) else transform
    except (OSError, ImageCms.PyCMSError):
        return None


def _changes_nothing(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    """A name proves nothing: some phones call Display P3 "sRGB EOTF with DCI-P3 Color Gamut"."""
    levels = np.array(list(product((64, 128, 192), repeat=3)), np.uint8)
    colours = Image.fromarray(levels[None]).convert(mode)
    before, after = (
        np.asarray(each, int) for each in (colours.convert("RGB"), transform.apply(colours))
    )
    return bool(np.abs(before - after).max() <= _SAME_COLOUR)
