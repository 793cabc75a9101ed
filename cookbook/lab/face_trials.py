"""Made-up group photos and face vectors, and the measure of a grouping."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from cookbook.bundle.faces import Box
from cookbook.core.statistics import Estimate, proportion
from cookbook.vectors.embeddings import Floats

_COLUMNS, _ROWS = 4, 3
# As dlib's vectors lie: their dimensions, and the usual distance within and between people.
_DIMENSION, _INTRINSIC, _WITHIN, _BETWEEN = 128, 48, 0.42, 0.85


def pair_scores(groups: ArrayLike, truth: ArrayLike) -> dict[str, Estimate]:
    """Return a grouping's `precision` and `recall` over pairs of faces, in percent.

    Precision is the share of the pairs within a group that show one person, and recall the share
    of one person's pairs that are within a group. The intervals count people, and not pairs.
    """
    found, people = (np.unique(each, return_inverse=True)[1] for each in (groups, truth))
    a, b = np.triu_indices(len(found), 1)
    joined, same = found[a] == found[b], people[a] == people[b]
    return {
        name: proportion(other[among], people[a][among].tolist())
        if among.any()
        else Estimate(0, 0, 100)
        for name, among, other in (("precision", joined, same), ("recall", same, joined))
    }


def group_photo(
    background: Path, faces: Sequence[tuple[Path, Box]], width: int, seed: int = 0
) -> tuple[Image.Image, list[tuple[float, float]]]:
    """Paste up to 12 portraits into 12 megapixels, each face so wide. Return their centres too.

    A portrait is a photo's path, with the box of its face.
    """
    random, centres = np.random.default_rng(seed), []
    with Image.open(background) as file:
        photo = file.convert("RGB").resize((4000, 3000))
    cell = np.divide(photo.size, (_COLUMNS, _ROWS))
    for at, (path, box) in zip(random.permutation(_COLUMNS * _ROWS), faces, strict=False):
        scale = width / (box[2] - box[0])
        with Image.open(path) as file:
            portrait = file.convert("RGB").resize([round(scale * side) for side in file.size])
        corner = cell * divmod(at, _ROWS) + random.random(2) * (cell - portrait.size)
        photo.paste(portrait, tuple(corner.astype(int).tolist()))
        x, y = corner + scale * np.add(box[:2], box[2:]) / 2
        centres.append((x, y))
    return photo, centres


def made_up_faces(count: int, seed: int = 0) -> tuple[Floats, NDArray[Any]]:
    """Return vectors and their people: a family in 40% of them, acquaintances, and strangers."""
    random = np.random.default_rng(seed)
    kinds = random.choice(3, count, p=(0.4, 0.4, 0.2))
    acquaintances = 10 + random.integers(max(count // 50, 1), size=count)
    people = np.choose(
        kinds, [random.integers(10, size=count), acquaintances, -1 - np.arange(count)]
    )
    people = np.unique(people, return_inverse=True)[1]

    def spread(rows: int, distance: float) -> Floats:
        scale = distance / (2 * _INTRINSIC) ** 0.5
        return np.asarray(random.standard_normal((rows, _INTRINSIC)) * scale, np.float32)

    own = spread(people.max() + 1, (_BETWEEN**2 - _WITHIN**2) ** 0.5)[people]
    axes = np.linalg.qr(random.standard_normal((_DIMENSION, _INTRINSIC)))[0].astype(np.float32)
    return (own + spread(count, _WITHIN)) @ axes.T, people
