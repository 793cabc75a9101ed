"""Boxes and the frames that they lie in: their embeddings, and tracks drawn on them."""

import colorsys
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageDraw

from cookbook.bundle.encoders import FeatureExtractor
from cookbook.core.errors import InputError
from cookbook.core.progress import track
from cookbook.inputs.photos import Pixels
from cookbook.tracking.mot import Boxes
from cookbook.vectors.distances import Doubles
from cookbook.vectors.embeddings import unit_rows

_GOLDEN = 0.618  # steps of hue that keep neighbouring ids apart


def first_frame(detections: Boxes) -> int:
    """MOTChallenge counts from 1. A file that has a frame 0 counts from there."""
    return int(detections.frames.min(initial=1))


def embed_crops(
    detections: Boxes, frames: Iterable[Pixels], extractor: FeatureExtractor, progress: str | None
) -> Doubles:
    """Embed each detection's crop as a unit vector."""
    crops = track(_crops(detections, frames), progress, len(detections))
    vectors = np.stack([extractor.of_image(crop) for crop in crops])
    return unit_rows(vectors, "boxes' features").astype(np.float64)


def drawn(tracks: Boxes, frames: Iterable[Pixels], first: int = 1) -> Iterator[Pixels]:
    for frame, pixels in enumerate(frames, first):
        image, rows = Image.fromarray(pixels), tracks.in_frame(frame)
        pen, size = ImageDraw.Draw(image), max(12, image.height // 28)
        for identity, box in zip(tracks.ids[rows], tracks.boxes[rows], strict=True):
            (left, top, width, height), hue = box, identity * _GOLDEN % 1
            colour = tuple(int(255 * c) for c in colorsys.hsv_to_rgb(hue, 0.8, 1))
            pen.rectangle((left, top, left + width, top + height), outline=colour, width=size // 6)
            corner, name = (max(left, 0) + size // 3, max(top, 0) + size // 6), str(identity)
            pen.text(corner, name, colour, font_size=size, stroke_width=2, stroke_fill="black")
        yield np.asarray(image)


def _crops(detections: Boxes, frames: Iterable[Pixels]) -> Iterator[Image.Image]:
    if detections.boxes[:, 2:].max() <= 1:
        raise InputError("No box is over one pixel in size.", "Multiply them by the frame's size.")
    first, last, count, outside = first_frame(detections), detections.frames[-1], 0, 0
    for count, pixels in enumerate(frames, 1):
        size = np.array(pixels.shape[1::-1])
        for box in detections.boxes[detections.in_frame(first + count - 1)]:
            outside += bool((box[:2] >= size).any())
            if outside > len(detections) / 10:
                raise InputError(
                    f"Many boxes lie outside the video's {size[0]} x {size[1]} pixels.",
                    "Name the video that the detector saw, at that size.",
                )
            left, top = start = np.clip(box[:2].round(), 0, size - 1).astype(int)
            right, bottom = np.clip((box[:2] + box[2:]).round(), start + 1, size).astype(int)
            yield Image.fromarray(pixels[top:bottom, left:right])
        if first + count > last:
            return
    raise InputError(
        f"The detections reach frame {last}, and the video ends after {count}.",
        "Name the video that the detector saw, whole.",
    )
