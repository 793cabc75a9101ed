"""How far two bundles' vectors for the same photos lie apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cookbook.measure.estimates import Z_95
from cookbook.vectors.embeddings import Embeddings, Floats
from cookbook.vectors.gallery import Gallery

LEAST_PHOTOS = 3
MIXABLE, SAFE = 0.99, 0.9
VERDICTS = {
    "compatible": f"The mean cosine reaches {MIXABLE}: these vectors could be mixed.",
    "do-not-mix": f"The mean cosine is below {MIXABLE}: these vectors must not be mixed.",
    "risky": f"The mean cosine is below {SAFE}: these vectors must not be mixed, and the upgrade "
    "is risky. Measure it with 'cookbook evaluate' first.",
    "incomparable": "The dimensions differ: these vectors must not be mixed, and have no cosine. "
    "Measure the upgrade with 'cookbook evaluate' first.",
}
_NEIGHBOURS = 10


@dataclass(frozen=True)
class Drift:
    photos: int
    verdict: str
    cosine_mean: float | None
    cosine_mean_margin: float | None  # half of a 95% interval
    cosine_min: float | None
    worst: int | None  # the row of `cosine_min`
    neighbours: int
    neighbour_overlap: float
    neighbour_overlap_margin: float
    neighbour_overlap_by_chance: float


def measure_drift(old: Embeddings, new: Embeddings) -> Drift:
    """Row by row, and across spaces on purpose: the cosines show what mixing them would do."""
    count = len(old)
    k = min(max((count - 1) // 4, 1), _NEIGHBOURS)  # among few photos, any ten would overlap
    pairs = zip(_neighbours(old.vectors, k), _neighbours(new.vectors, k), strict=True)
    overlap = _mean(np.array([len(one & other) / k for one, other in pairs]))
    by_neighbours = (k, *overlap, round(k / (count - 1), 6))
    if old.vectors.shape != new.vectors.shape:
        return Drift(count, "incomparable", None, None, None, None, *by_neighbours)
    cosines = np.minimum(np.einsum("ij,ij->i", old.vectors, new.vectors, dtype=float), 1)
    mean, margin = _mean(cosines)
    verdict = "compatible" if mean >= MIXABLE else "do-not-mix" if mean >= SAFE else "risky"
    least = round(float(cosines.min()), 6)
    return Drift(count, verdict, mean, margin, least, int(cosines.argmin()), *by_neighbours)


def _neighbours(vectors: Floats, k: int) -> list[set[int]]:
    gallery = Gallery(vectors)
    nearest = (gallery.search(vector, k + 1)[0].tolist() for vector in vectors)
    return [set([row for row in rows if row != own][:k]) for own, rows in enumerate(nearest)]


def _mean(values: NDArray[np.float64]) -> tuple[float, float]:
    margin = Z_95 * values.std(ddof=1) / np.sqrt(len(values))
    return round(float(values.mean()), 6), round(float(margin), 6)
