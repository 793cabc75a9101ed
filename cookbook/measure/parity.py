"""How closely two models agree on the same inputs."""

from dataclasses import dataclass

import numpy as np

from cookbook.vectors.embeddings import Embeddings


@dataclass(frozen=True)
class Parity:
    samples: int
    cosine_mean: float
    cosine_min: float
    max_abs_error: float


def measure_parity(reference: Embeddings, candidate: Embeddings) -> Parity:
    cosines = reference.cosines(candidate)
    return Parity(
        samples=len(cosines),
        cosine_mean=round(min(float(cosines.mean(dtype=np.float64)), 1.0), 6),
        cosine_min=round(min(float(cosines.min()), 1.0), 6),
        max_abs_error=float(f"{np.abs(reference.vectors - candidate.vectors).max():.2g}"),
    )
