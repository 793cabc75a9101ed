"""Embedding one sample of photos with two bundles."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from cookbook.core.bundle import Bundle
from cookbook.core.errors import InputError
from cookbook.core.parallel import parallel_map, usable_cores
from cookbook.core.progress import announce, track
from cookbook.inputs.photos import load_photo
from cookbook.library.sampling import shuffled_photos
from cookbook.measure.drift import LEAST_PHOTOS, Drift, measure_drift
from cookbook.runtimes.loading import load_image_encoder
from cookbook.vectors.embeddings import Embeddings, Floats


@dataclass(frozen=True)
class DriftReport:
    drift: Drift
    sample: list[Path]

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self.drift)
        worst = fields.pop("worst")
        return fields | {"worst_photo": None if worst is None else str(self.sample[worst])}


def drift_between(old: Bundle, new: Bundle, folder: Path, size: int, seed: int) -> DriftReport:
    """Each bundle decodes in its own way, as it would when indexing."""
    towers = [
        (load_image_encoder(bundle, callers=usable_cores()), bundle.snapshot.preprocessing)
        for bundle in (old, new)
    ]

    def embed(path: Path) -> tuple[Path, list[Floats]]:
        try:
            pixels = {recipe: load_photo(path, recipe).pixels for recipe in {r for _, r in towers}}
        except InputError:
            announce(f"Passed over {path}, which cannot be decoded.")
            return path, []
        return path, [encoder.embed_pixels(pixels[recipe]) for encoder, recipe in towers]

    photos: Iterator[Path] = shuffled_photos(folder, seed)
    sample: dict[Path, list[Floats]] = {}
    while batch := list(islice(photos, size - len(sample))):  # again for each that was passed over
        embedded = track(parallel_map(embed, batch), None if sample else "Both bundles", len(batch))
        sample |= {path: vectors for path, vectors in embedded if vectors}
    if len(sample) < LEAST_PHOTOS:
        raise InputError(
            f"Drift needs {LEAST_PHOTOS} different photos or more, and got {len(sample)} from "
            f"{folder}. Name a larger folder, or raise --sample."
        )
    before, after = (
        Embeddings([vectors[at] for vectors in sample.values()], bundle.snapshot.space_id)
        for at, bundle in enumerate((old, new))
    )
    return DriftReport(measure_drift(before, after), list(sample))
