"""Photos in a folder for each identity, and the scores of all their pairs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cookbook.bundle.encoders import Extractor
from cookbook.core.errors import InputError
from cookbook.core.files import file_digest
from cookbook.core.progress import track, warn
from cookbook.core.text import counted
from cookbook.inputs.folders import require_photos, walk_photos
from cookbook.inputs.photos import warn_left_out
from cookbook.vectors.distances import Doubles, distances
from cookbook.vectors.embeddings import Floats
from cookbook.verification.scores import Pairs
from cookbook.verification.threshold import DISTANCES, Rule, ScoreMetric

MAX_PHOTOS = 3000  # which make 4.5 million pairs


@dataclass(frozen=True)
class Enrolled:
    photos: list[Path]
    names: list[str]  # of each photo's identity
    vectors: Floats
    feature_version: str


def identity_photos(folder: Path) -> dict[Path, str]:
    """List each photo, with the name of the folder under `folder` that holds it."""
    require_photos(folder)
    paths = sorted(Path(file.path) for file in walk_photos([folder]))
    named = {p: p.relative_to(folder).parts[0] for p in paths if p.parent != folder}
    if not named:
        raise InputError(f"{folder} has no folders of photos.", "Make one for each identity.")
    if len(named) > MAX_PHOTOS:
        cause = f"{folder} has {len(named):,} photos, and the limit is {MAX_PHOTOS:,}."
        raise InputError(cause, "Name a part.")
    if loose := len(paths) - len(named):
        warn(f"leaving out {counted(loose, 'photo')} in no identity's folder.")
    return named


def enrol(photos: dict[Path, str], extractor: Extractor, progress: str | None) -> Enrolled:
    """Embed each distinct photo once: a copy would be a perfect match that proves nothing."""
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
            raise InputError(f"{path} copies {original}, under another identity.", "Remove one.")
        else:
            warn(f"{path} is a copy of {original}. It is left out.")
    if not vectors:
        raise InputError("None of the photos can be used.", "Name another folder.")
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
            "threshold needs two identities or more, and several photos of some.",
            "Add those.",
        )
    vectors, pairs = enrolled.vectors, np.triu_indices(len(numbers), 1)
    scores = scores_between(vectors, vectors, metric, lower_is_closer=metric in DISTANCES)
    identities = numbers[np.transpose(pairs)]
    return Pairs(scores[pairs], identities[:, 0] == identities[:, 1], identities)


@dataclass(frozen=True)
class Identified:
    identity: str | None  # None is "unknown"
    nearest: str
    score: float


class Matcher:
    """It exists only for the features that its threshold was calibrated on."""

    def __init__(self, threshold: Rule, feature_version: str) -> None:
        threshold.require(feature_version)
        if threshold.metric is None:
            raise InputError("The threshold records no metric.", "Calibrate again with --metric.")
        self.threshold, self._metric = threshold, threshold.metric

    def verify(self, a: Floats, b: Floats) -> tuple[bool, float]:
        score = self._scores(a[None], b[None])
        return bool(self.threshold.accepts(score).item()), score.item()

    def identify(self, vectors: Floats, gallery: Enrolled) -> list[Identified]:
        self.threshold.require(gallery.feature_version)
        scores = self._scores(vectors, gallery.vectors)
        rows = (np.argmin if self.threshold.lower_is_closer else np.argmax)(scores, axis=1)
        best = scores[np.arange(len(rows)), rows]
        return [
            Identified(gallery.names[row] if known else None, gallery.names[row], float(score))
            for row, score, known in zip(rows, best, self.threshold.accepts(best), strict=True)
        ]

    def stranger_risk(self, gallery: Enrolled) -> float:
        """Return the chance that a stranger gets a name, taking the photos as independent."""
        far = max(self.threshold.far, self.threshold.target_far or 0)
        return 1 - (1 - far) ** len(gallery.names)

    def _scores(self, a: Floats, b: Floats) -> Doubles:
        return scores_between(a, b, self._metric, lower_is_closer=self.threshold.lower_is_closer)
