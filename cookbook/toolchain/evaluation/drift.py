"""`drift`: how far two bundles' vectors for the same photos lie apart."""

from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import load_image_encoder
from cookbook.bundle.snapshot_file import check_replaceable_snapshot, save_measurement
from cookbook.core.display import Blocks, Report, Table
from cookbook.core.errors import InputError, check_at_least, reporting_os_errors
from cookbook.core.files import PathLike, files_digest, to_path
from cookbook.core.processes import parallel_map, usable_cores
from cookbook.core.progress import announce, track
from cookbook.core.statistics import Z_95
from cookbook.inputs.folders import require_photos, shuffled_photos
from cookbook.inputs.photos import photo_pixels
from cookbook.resolve import BundleRef, load
from cookbook.vectors.embeddings import Embeddings, Floats, paired_cosines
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
    """Compare row by row, and across spaces on purpose, to show what mixing them would do."""
    count = len(old)
    k = min(max((count - 1) // 4, 1), _NEIGHBOURS)  # among few photos, any ten would overlap
    pairs = zip(_neighbours(old.vectors, k), _neighbours(new.vectors, k), strict=True)
    overlap = _mean(np.array([len(one & other) / k for one, other in pairs]))
    by_neighbours = (k, *overlap, round(k / (count - 1), 6))
    if old.vectors.shape != new.vectors.shape:
        return Drift(count, "incomparable", None, None, None, None, *by_neighbours)
    cosines = paired_cosines(old.vectors, new.vectors)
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


@dataclass(frozen=True)
class DriftReport(Drift, Report):
    """How far two bundles' vectors lie apart.

    Attributes:
        ok: The verdict is `compatible`.
        verdict: `compatible`, `do-not-mix`, `risky` or `incomparable`.
        cosine_mean: Between the two vectors of each photo. None if the dimensions differ.
        neighbour_overlap: The share of each photo's nearest neighbours that both bundles find.
    """

    worst_photo: str | None
    same_space: bool
    feature_versions: list[str]

    @property
    def ok(self) -> bool:
        return self.verdict == "compatible"

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "worst"}

    def blocks(self) -> Blocks:
        rows = [("photos", f"{self.photos:,}")]
        if self.cosine_mean is not None:
            rows += [
                ("mean cosine", f"{self.cosine_mean:.4f} +- {self.cosine_mean_margin:.4f}"),
                ("worst cosine", f"{self.cosine_min:.4f}  {self.worst_photo}"),
            ]
        overlap = f"{self.neighbour_overlap:.1%} +- {self.neighbour_overlap_margin:.1%}"
        chance = f"{self.neighbour_overlap_by_chance:.1%} by chance"
        yield Table([*rows, (f"nearest {self.neighbours} shared", f"{overlap}  ({chance})")])
        yield VERDICTS[self.verdict]
        if not self.same_space:
            yield "These are different models, so only the shared neighbours compare them."


@reporting_os_errors()
def drift(
    old: BundleRef,
    new: BundleRef,
    *,
    photos: PathLike,
    sample: int = 500,
    seed: int = 0,
    out: PathLike | None = None,
) -> DriftReport:
    """Embed a sample of photos with two bundles, and measure how far their vectors differ.

    Args:
        old: A bundle for photo search, or anything that `load` takes.
        new: The same.
        photos: A folder. Each bundle decodes its photos as it would when indexing.
        sample: How many photos, at most.
        seed: For drawing them.
        out: A file for the new bundle's snapshot with these results.

    Returns:
        A `DriftReport`.

    Example:
        cookbook.drift("photo-search", "photo-search-fast", photos="~/Pictures").verdict
    """
    check_at_least(1, sample=sample)
    require_photos(folder := to_path(photos))
    if out:
        check_replaceable_snapshot(to_path(out))
    bundles = load(old), load(new)
    before, after = (bundle.snapshot for bundle in bundles)
    found, files = _drift_on_sample(*bundles, folder, sample, seed)
    report = DriftReport(
        **vars(found),
        worst_photo=None if found.worst is None else str(files[found.worst]),
        same_space=before.space_id == after.space_id,
        feature_versions=[before.feature_version, after.feature_version],
    )
    if out:
        results = {"drift": {k: v for k, v in report.as_json().items() if k != "worst_photo"}}
        data, seeds = {"photos": files_digest(files)}, {"sample": seed}
        save_measurement(after, to_path(out), results=results, data=data, seeds=seeds)
    return report


def _drift_on_sample(
    old: Bundle, new: Bundle, folder: Path, size: int, seed: int
) -> tuple[Drift, list[Path]]:
    encoders = [load_image_encoder(bundle, callers=usable_cores()) for bundle in (old, new)]
    steps = [bundle.search_snapshot.preprocessing for bundle in (old, new)]

    def embed(path: Path) -> tuple[Path, list[Floats]]:
        try:
            pixels = {each: photo_pixels(path, each) for each in set(steps)}
        except InputError:
            announce(f"Passed over {path}, which cannot be decoded.")
            return path, []
        return path, [encoders[at].embed_pixels(pixels[each]) for at, each in enumerate(steps)]

    photos = shuffled_photos(folder, seed)
    sample: dict[Path, list[Floats]] = {}
    while batch := list(islice(photos, size - len(sample))):  # again for each that was passed over
        embedded = track(parallel_map(embed, batch), None if sample else "Both bundles", len(batch))
        sample |= {path: vectors for path, vectors in embedded if vectors}
    if len(sample) < LEAST_PHOTOS:
        raise InputError(
            f"Drift needs {LEAST_PHOTOS} different photos or more; {folder} gave {len(sample)}.",
            "Name a larger folder, or raise --sample.",
        )
    before, after = (
        Embeddings([vectors[at] for vectors in sample.values()], bundle.snapshot.space_id)
        for at, bundle in enumerate((old, new))
    )
    return measure_drift(before, after), list(sample)
