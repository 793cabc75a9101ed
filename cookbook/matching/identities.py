"""Photos in a folder for each identity, and the scores of all their pairs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cookbook.core.digests import file_digest
from cookbook.core.errors import InputError
from cookbook.core.progress import track, warn
from cookbook.core.text import counted
from cookbook.inputs.photos import warn_left_out
from cookbook.inputs.scores import Pairs
from cookbook.library.walk import require_photos, walk_photos
from cookbook.matching.features import FeatureExtractor
from cookbook.matching.threshold import DISTANCES, ScoreMetric
from cookbook.vectors.distances import Doubles, distances
from cookbook.vectors.embeddings import Floats

MAX_PHOTOS = 3000  # which make 4.5 million pairs


@dataclass(frozen=True)
class Enrolled:
    photos: list[Path]
    names: list[str]  # of each photo's identity
    vectors: Floats
    feature_version: str


def identity_photos(folder: Path) -> dict[Path, str]:
    """Each photo, with the name of the folder under `folder` that it lies in."""
    require_photos(folder)
    paths = sorted(Path(file.path) for file in walk_photos([folder]))
    named = {p: p.relative_to(folder).parts[0] for p in paths if p.parent != folder}
    if not named:
        raise InputError(f"{folder} has no folders of photos. Make one for each identity.")
    if len(named) > MAX_PHOTOS:
        raise InputError(
            f"{folder} has {len(named):,} photos, and the limit is {MAX_PHOTOS:,}. Name a part."
        )
    if loose := len(paths) - len(named):
        warn(f"leaving out {counted(loose, 'photo')} in no identity's folder.")
    return named


def enrol(photos: dict[Path, str], extractor: FeatureExtractor, progress: str | None) -> Enrolled:
    """A copy would be a perfect match that proves nothing, so each content counts once."""
    vectors: dict[Path, Floats] = {}
    originals: dict[str, Path] = {}
    for path in track(photos, progress, len(photos)):
        try:
            (vector,) = extractor.of_photos([path])
        except InputError as error:
            warn_left_out(error)
            continue
        if (original := originals.setdefault(file_digest(path), path)) == path:
            vectors[path] = vector
        elif photos[original] != photos[path]:
            raise InputError(f"{path} is a copy of {original}, under another identity. Remove one.")
        else:
            warn(f"{path} is a copy of {original}. It is left out.")
    if not vectors:
        raise InputError("None of the photos can be decoded. Name another folder.")
    names = [photos[path] for path in vectors]
    return Enrolled(list(vectors), names, np.stack([*vectors.values()]), extractor.feature_version)


def scores_between(a: Floats, b: Floats, metric: ScoreMetric, *, lower_is_closer: bool) -> Doubles:
    found = distances(a, b, metric)
    return 1 - found if metric == "cosine" and not lower_is_closer else found


def all_pairs(enrolled: Enrolled, metric: ScoreMetric) -> Pairs:
    names, numbers = np.unique(enrolled.names, return_inverse=True)
    if not 2 <= len(names) < len(numbers):
        raise InputError(
            f"Found {counted(len(numbers), 'photo')} in {counted(len(names), 'folder')}. A "
            "threshold needs two identities or more, and several photos of some. Add those."
        )
    vectors, pairs = enrolled.vectors, np.triu_indices(len(numbers), 1)
    scores = scores_between(vectors, vectors, metric, lower_is_closer=metric in DISTANCES)
    identities = numbers[np.transpose(pairs)]
    return Pairs(scores[pairs], identities[:, 0] == identities[:, 1], identities)
