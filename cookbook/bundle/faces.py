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
_LEAST_CONTRAST = 16  # levels of green, in a tile that may hold a face
_SMALL = 0.06  # of a photo's longer side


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


class Spot(NamedTuple):
    """A face that is detected, and not yet embedded."""

    score: float
    centre: complex
    width: float
    points: Points

    def moved(self, a: complex, b: complex) -> "Spot":
        return Spot(self.score, a * self.centre + b, abs(a) * self.width, a * self.points + b)


class FaceDetector:
    """Thread-safe. It needs only the detector, and few pixels."""

    def __init__(self, snapshot: FaceSnapshot, detector: Runner) -> None:
        self.snapshot, self._detector = snapshot, detector
        self._tile = snapshot.detector.preprocessing.width
        steps = np.arange(0.5, self._tile // _ANCHOR_STRIDE) * _ANCHOR_STRIDE
        self._anchors = (steps + 1j * steps[:, None]).ravel()

    def finest_step(self, photo: Decoded) -> float:
        """Return how many of its decoded pixels make one of the finest tiles'."""
        step = math.sqrt(math.prod(photo.size)) / self.snapshot.detection.scan_side
        return max(step, _LEAST_SHRINK) / _reduction(photo)

    def locate(self, photo: Decoded) -> list[Spot]:
        """Return where the faces are, in the photo's own pixels."""
        settings, found = self.snapshot.detection, list[Spot]()
        for rough in _distinct(list(self._scan(photo)), settings.nms_iou)[:MOST_FACES]:
            # Most weak boxes are nothing, and each costs a run. But a group's faces are of a size.
            has_company = any(0.5 < rough.width / other.width < 2 for other in found)
            if rough.score >= settings.candidate_score or has_company:
                found += filter(None, [self._look_closer(photo.image, rough)])
        spots = (each.moved(_reduction(photo), 0) for each in _distinct(found, settings.nms_iou))
        return [each for each in spots if each.width >= settings.least_width]

    def _scan(self, photo: Decoded) -> Iterator[Spot]:
        """Look at tiles of ever smaller copies, down to one for a face that fills the photo."""
        settings, tile, image = self.snapshot.detection, self._tile, photo.image
        whole, level = max(image.size) / tile, image
        for step in (*_geometric(self.finest_step(photo), whole / math.sqrt(2)), whole, 2 * whole):
            size = (max(round(image.width / step), 1), max(round(image.height / step), 1))
            if (factor := int(level.width / size[0] + 0.1)) > 1:  # several times quicker
                level = level.reduce(factor)
            level = level.resize(size, Image.Resampling.BILINEAR)
            for left, top in product(*(_starts(n, tile, settings.tile_overlap) for n in size)):
                cut = level.crop((left, top, left + tile, top + tile))
                if np.ptp(np.asarray(cut)[::2, ::2, 1]) < _LEAST_CONTRAST:  # sky, or a wall
                    continue
                for found in self._detect(cut, settings.company_score):
                    yield found.moved(step, step * complex(left, top))

    def _look_closer(self, image: Image.Image, rough: Spot) -> Spot | None:
        """Detect again with the face upright and large, for true landmarks and few false faces."""
        settings, eyes = self.snapshot.detection, rough.points[1] - rough.points[0]
        a = np.exp(1j * np.angle(eyes)) * settings.close_up * rough.width / self._tile
        b = rough.centre - a * complex(self._tile, self._tile) / 2
        close_up = warp(image, a, b, (self._tile, self._tile))
        seen = (f.moved(a, b) for f in self._detect(close_up, settings.least_score))
        again = (each for each in seen if _overlap(each, rough)[1] > _MOSTLY_INSIDE)
        return next(again, rough if rough.score >= settings.sure_score else None)

    def _detect(self, tile: Image.Image, least_score: float) -> list[Spot]:
        pixels = to_tensor(np.asarray(tile), self.snapshot.detector.preprocessing)
        outputs = self._detector.run({"pixels": pixels})
        logits = outputs["logits"].ravel().astype(float)
        (rows,) = np.nonzero(logits > math.log(least_score / (1 - least_score)))
        raw = outputs["boxes"][0, rows].astype(float)
        places = raw[:, 0::2] + 1j * raw[:, 1::2] + self._anchors[rows, None]
        scores = 1 / (1 + np.exp(-logits[rows]))
        found = map(Spot, scores, places[:, 0], raw[:, 2], places[:, 2:6])
        return _blended([f for f in found if f.width > 1], self.snapshot.detection.nms_iou)


class FaceFinder(FaceDetector):
    def __init__(self, snapshot: FaceSnapshot, detector: Runner, embedder: Runner) -> None:
        super().__init__(snapshot, detector)
        self._embedder = embedder
        self.sizing = Bounded(snapshot.detection.decode_side, roughly=True)

    def find(self, photo: Decoded, known: list[Spot] | None = None) -> list[Face]:
        """Return the faces of a photo that was decoded with `sizing`, the widest first.

        `known` is what `locate` gave for a smaller decode of it.
        """
        spots = self.locate(photo) if known is None else known
        found = [spot.moved(1 / _reduction(photo), 0) for spot in spots]
        if known and _reduction(photo) > 1:
            found = [self._sharpened(photo, each) for each in found]
        found.sort(key=lambda each: -each.width)
        return [self._face(photo.image, each, photo.size) for each in found]

    def _sharpened(self, photo: Decoded, spot: Spot) -> Spot:
        """Look again at a face that is so small that its first close-up had too few pixels."""
        is_small = spot.width < _SMALL * max(photo.image.size)
        return (is_small and self._look_closer(photo.image, spot)) or spot

    def _face(self, image: Image.Image, found: Spot, size: tuple[int, int]) -> Face:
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


def _reduction(photo: Decoded) -> float:
    return max(photo.size) / max(photo.image.size)


def _geometric(first: float, end: float) -> Iterator[float]:
    while first < end:
        yield first
        first *= _PYRAMID_STEP


def _starts(length: int, tile: int, overlap: int) -> list[int]:
    if length <= tile:
        return [(length - tile) // 2]
    count = math.ceil((length - overlap) / (tile - overlap))
    return [round(at * (length - tile) / (count - 1)) for at in range(count)]


def _overlap(a: Spot, b: Spot) -> tuple[float, float]:
    """Return the shared area as a share of the union, and of the smaller box."""
    apart, reach, least = a.centre - b.centre, (a.width + b.width) / 2, min(a.width, b.width)
    shared = math.prod(min(max(reach - abs(gap), 0), least) for gap in (apart.real, apart.imag))
    return shared / (a.width**2 + b.width**2 - shared), shared / least**2


def _blended(found: list[Spot], iou: float) -> list[Spot]:
    """Average the boxes of each face by their scores, which steadies the landmarks."""
    faces: list[list[Spot]] = []
    for each in sorted(found, key=lambda each: -each.score):
        same = next((face for face in faces if _overlap(face[0], each)[0] > iou), None)
        if same is None:
            faces.append(same := [])
        same.append(each)

    def mean(face: list[Spot]) -> Spot:
        scores, *fields = zip(*face, strict=True)
        means: list[Any] = [np.average(field, axis=0, weights=scores) for field in fields]
        return Spot(scores[0], *means)

    return [mean(face) for face in faces]


def _distinct(found: list[Spot], iou: float) -> list[Spot]:
    """Keep the surest box of each face. A tile may hold only a part of one."""
    kept: list[Spot] = []
    for each in sorted(found, key=lambda each: -each.score):
        overlaps = (_overlap(each, other) for other in kept)
        if not any(union > iou or inside > _MOSTLY_INSIDE for union, inside in overlaps):
            kept.append(each)
    return kept
