"""The two graphs of a faces bundle at work: detection in tiles, alignment, and embedding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cookbook.backends.graph import Runner, run_single
from cookbook.bundle.snapshot import FaceSnapshot
from cookbook.core.errors import InputError
from cookbook.inputs.photos import Bounded, Decoded, to_tensor
from cookbook.vectors.embeddings import Floats

Box = tuple[float, float, float, float]  # left, top, right, bottom
# Positions are complex numbers, x + iy, so a similarity transform is `a * z + b`.
Points = NDArray[np.complex128]

MOST_FACES = 200  # in a photo
_ANCHOR_STRIDE = 4
_PYRAMID_STEP = 3.0
_LEAST_SHRINK = 2  # finer tiles would find only faces that are too small to recognise
_MOSTLY_INSIDE = 0.6


@dataclass(frozen=True)
class Face:
    """One face, in the pixels of its photo as displayed.

    Attributes:
        box: Its left, top, right and bottom.
        score: The detector's confidence, from 0 to 1.
        landmarks: The x and y of the eyes from left to right, the nose and the mouth.
        aligned: The picture that the embedder saw, as a uint8 RGB array.
        vector: Its embedding, which the snapshot may average with that of its mirror image.
    """

    box: Box
    score: float
    landmarks: NDArray[np.float64]
    aligned: NDArray[np.uint8]
    vector: Floats


class _Found(NamedTuple):
    score: float
    centre: complex
    width: float
    points: Points

    def moved(self, a: complex, b: complex) -> "_Found":
        return _Found(self.score, a * self.centre + b, abs(a) * self.width, a * self.points + b)


class FaceFinder:
    """Thread-safe."""

    def __init__(self, snapshot: FaceSnapshot, detector: Runner, embedder: Runner) -> None:
        self.snapshot, self._detector, self._embedder = snapshot, detector, embedder
        self.sizing = Bounded(snapshot.detection.decode_side, roughly=True)
        self._tile = snapshot.detector.preprocessing.width
        steps = np.arange(0.5, self._tile // _ANCHOR_STRIDE) * _ANCHOR_STRIDE
        self._anchors = (steps + 1j * steps[:, None]).ravel()

    def find(self, photo: Decoded) -> list[Face]:
        """Return the faces of a photo that was decoded with `sizing`, the widest first."""
        image, settings = Image.fromarray(photo.pixels), self.snapshot.detection
        candidates = _distinct(list(self._scan(image)), settings.nms_iou)[:MOST_FACES]
        closer = (self._look_closer(image, each) for each in candidates)
        least = settings.least_width * max(image.size) / max(photo.size)
        found = _distinct(
            [each for each in closer if each and each.width >= least], settings.nms_iou
        )
        found.sort(key=lambda each: -each.width)
        return [self._face(image, each, photo.size) for each in found]

    def _scan(self, image: Image.Image) -> Iterator[_Found]:
        """Look at tiles of ever smaller copies, down to one for a face that fills the photo."""
        settings, tile = self.snapshot.detection, self._tile
        shrink = max(math.sqrt(image.width * image.height) / settings.scan_side, _LEAST_SHRINK)
        whole, level = max(image.size) / tile, image
        for step in (*_geometric(shrink, whole / math.sqrt(2)), whole, 2 * whole):
            size = (max(round(image.width / step), 1), max(round(image.height / step), 1))
            level = level.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)
            for left, top in product(*(_starts(n, tile, settings.tile_overlap) for n in size)):
                cut = level.crop((left, top, left + tile, top + tile))
                for found in self._detect(cut, settings.candidate_score):
                    yield found.moved(step, step * complex(left, top))

    def _look_closer(self, image: Image.Image, rough: _Found) -> _Found | None:
        """Detect again with the face upright and large, for true landmarks and few false faces."""
        settings, eyes = self.snapshot.detection, rough.points[1] - rough.points[0]
        a = np.exp(1j * np.angle(eyes)) * settings.close_up * rough.width / self._tile
        b = rough.centre - a * complex(self._tile, self._tile) / 2
        close_up = warp(image, a, b, (self._tile, self._tile))
        seen = (f.moved(a, b) for f in self._detect(close_up, settings.least_score))
        again = (each for each in seen if _overlap(each, rough)[1] > _MOSTLY_INSIDE)
        return next(again, rough if rough.score >= settings.sure_score else None)

    def _detect(self, tile: Image.Image, least_score: float) -> list[_Found]:
        pixels = to_tensor(np.asarray(tile), self.snapshot.detector.preprocessing)
        outputs = self._detector.run({"pixels": pixels})
        logits = outputs["logits"].ravel().astype(float)
        (rows,) = np.nonzero(logits > math.log(least_score / (1 - least_score)))
        raw = outputs["boxes"][0, rows].astype(float)
        places = raw[:, 0::2] + 1j * raw[:, 1::2] + self._anchors[rows, None]
        scores = 1 / (1 + np.exp(-logits[rows]))
        found = map(_Found, scores, places[:, 0], raw[:, 2], places[:, 2:6])
        return _blended([f for f in found if f.width > 1], self.snapshot.detection.nms_iou)

    def _face(self, image: Image.Image, found: _Found, size: tuple[int, int]) -> Face:
        picture = self.snapshot.embedder.preprocessing
        wanted = np.array(self.snapshot.alignment.points) @ [picture.width, 1j * picture.height]
        transform = similarity(wanted, found.points)
        aligned = np.asarray(warp(image, *transform, (picture.width, picture.height)))
        views = (aligned, aligned[:, ::-1]) if self.snapshot.alignment.mirror else (aligned,)
        vectors = [run_single(self._embedder, to_tensor(view, picture)).ravel() for view in views]
        vector = np.mean(vectors, axis=0)
        if not (np.isfinite(vector).all() and vector.any()):
            raise InputError("The face embedder gives NaN or zeros.", "Build its bundle again.")
        score, centre, width, points = found.moved(max(size) / max(image.size), 0)
        corners = np.add.outer([-width / 2, width / 2], [centre.real, centre.imag])
        left, top, right, bottom = corners.clip(0, size).round(1).ravel().tolist()
        landmarks = np.stack([points.real, points.imag], axis=1)
        return Face((left, top, right, bottom), float(score), landmarks, aligned, vector)


def similarity(source: Points, target: Points) -> tuple[complex, complex]:
    """Return the `a` and `b` for which `a * source + b` is nearest to `target`."""
    centred = source - source.mean()
    a = np.vdot(centred, target) / np.vdot(centred, centred)
    return complex(a), complex(target.mean() - a * source.mean())


def warp(image: Image.Image, a: complex, b: complex, size: tuple[int, int]) -> Image.Image:
    """Return the picture whose pixel `z` is the image's `a * z + b`, and black outside it."""
    if (factor := int(abs(a))) > 1:  # an affine transform only samples, so it would alias
        corners = a * np.array([0, size[0], 1j * size[1], complex(*size)]) + b
        ends = np.array([corners.real, corners.imag])
        low = np.floor(ends.min(axis=1)).clip(0, np.subtract(image.size, 1)).astype(int)
        high = np.ceil(ends.max(axis=1)).clip(low + 1, image.size).astype(int)
        image = image.reduce(factor, (*low.tolist(), *high.tolist()))
        a, b = a / factor, (b - complex(*low)) / factor
    matrix = (a.real, -a.imag, b.real, a.imag, a.real, b.imag)
    return image.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


def _geometric(first: float, end: float) -> Iterator[float]:
    while first < end:
        yield first
        first *= _PYRAMID_STEP


def _starts(length: int, tile: int, overlap: int) -> list[int]:
    if length <= tile:
        return [(length - tile) // 2]
    count = math.ceil((length - overlap) / (tile - overlap))
    return [round(at * (length - tile) / (count - 1)) for at in range(count)]


def _overlap(a: _Found, b: _Found) -> tuple[float, float]:
    """Return the shared area as a share of the union, and of the smaller box."""
    apart, reach, least = a.centre - b.centre, (a.width + b.width) / 2, min(a.width, b.width)
    shared = math.prod(min(max(reach - abs(gap), 0), least) for gap in (apart.real, apart.imag))
    return shared / (a.width**2 + b.width**2 - shared), shared / least**2


def _blended(found: list[_Found], iou: float) -> list[_Found]:
    """Average the boxes of each face by their scores, which steadies the landmarks."""
    faces: list[list[_Found]] = []
    for each in sorted(found, key=lambda each: -each.score):
        same = next((face for face in faces if _overlap(face[0], each)[0] > iou), None)
        if same is None:
            faces.append(same := [])
        same.append(each)

    def mean(face: list[_Found]) -> _Found:
        scores, *fields = zip(*face, strict=True)
        means: list[Any] = [np.average(field, axis=0, weights=scores) for field in fields]
        return _Found(scores[0], *means)

    return [mean(face) for face in faces]


def _distinct(found: list[_Found], iou: float) -> list[_Found]:
    """Keep the surest box of each face. A tile may hold only a part of one."""
    kept: list[_Found] = []
    for each in sorted(found, key=lambda each: -each.score):
        overlaps = (_overlap(each, other) for other in kept)
        if not any(union > iou or inside > _MOSTLY_INSIDE for union, inside in overlaps):
            kept.append(each)
    return kept
