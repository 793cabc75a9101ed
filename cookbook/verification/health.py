"""Faults in a batch of features that raise no error, and spoil every distance."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cookbook.core.errors import InputError
from cookbook.vectors.distances import Doubles
from cookbook.vectors.embeddings import paired_cosines, real_array

LEAST_COSINE = 0.99
SOURCE_LAYOUT = "NCHW"
_EVEN_NORMS = 0.01  # their deviation, as a share of their mean
_PACKS = (4, 8, 16)  # MNN's and ncnn's, for NEON or SSE, AVX and AVX-512


@dataclass(frozen=True)
class Health:
    rows: int
    norms: dict[str, float]  # min, mean, max, and spread: the deviation over the mean
    layout: str | None  # these three need a reference
    cosine_mean: float | None
    cosine_min: float | None
    faults: list[str]
    notes: list[str]


def layouts(maps: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Reorder `(n, channels, ...)` maps as each layout keeps them in memory."""
    found = {SOURCE_LAYOUT: maps}
    if maps.ndim > 2:
        found["NHWC"] = np.moveaxis(maps, 1, -1)
        planes = maps.reshape(*maps.shape[:2], -1)
        for pack in _PACKS:
            padded = np.pad(planes, [(0, 0), (0, -maps.shape[1] % pack), (0, 0)])
            packs = padded.reshape(len(maps), -1, pack, planes.shape[2])
            found[f"NC{pack}HW{pack}"] = packs.swapaxes(2, 3)
    return {name: values.reshape(len(maps), -1) for name, values in found.items()}


def check_health(features: ArrayLike, reference: ArrayLike | None = None) -> Health:
    """Look for faults. `reference` is the same inputs' float32 features, in torch's shape."""
    batch = _batch(features, "features")
    rows = batch.reshape(len(batch), -1)
    finite = np.asarray(np.isfinite(rows).all(axis=1))
    rows = np.where(finite[:, None], rows, 0)
    lengths = np.linalg.norm(rows, axis=1)
    faults = [
        f"{found.sum()} of {len(rows)} rows {fault}, such as row {found.argmax()}."
        for fault, found in (
            ("hold NaN or infinity", ~finite),
            ("are zero", finite & (lengths == 0)),
        )
        if found.any()
    ]
    if len(rows) > 1 and lengths[0] and (rows == rows[0]).all():
        faults.append("All rows are equal. Copy each output before the next run overwrites it.")
    usable = lengths[lengths > 0] if lengths.any() else lengths
    norms = {name: float(getattr(usable, name)()) for name in ("min", "mean", "max")}
    norms["spread"] = float(usable.std() / (usable.mean() or 1))
    notes = []
    if norms["spread"] > _EVEN_NORMS:
        notes.append("The lengths differ. Normalise them before any metric but the cosine.")
    if reference is None:
        return Health(len(rows), norms, None, None, None, faults, notes)

    source = _batch(reference, "reference")
    layout, cosines = _best_layout(rows, source)
    mean, alike = float(cosines.mean()), cosines.mean() >= LEAST_COSINE
    if layout != SOURCE_LAYOUT:
        faults.append(f"They are laid out as {layout}, and the source as NCHW. Convert them first.")
    if not alike:
        faults.append(
            f"Their mean cosine to the reference is {mean:.4f}, below {LEAST_COSINE}. Check the "
            "preprocessing, or keep more of the network in float."
        )
    elif cosines.min() < LEAST_COSINE:
        notes.append(f"Row {cosines.argmin()} has a cosine of only {cosines.min():.4f}.")
    scale = norms["mean"] / np.linalg.norm(source.reshape(len(source), -1), axis=1).mean()
    if alike and layout == SOURCE_LAYOUT and abs(math.log(scale)) > 0.05:
        notes.append(
            f"They are {scale:.3g} times as long as the reference. Only a cosine ignores that."
        )
    return Health(len(rows), norms, layout, mean, float(cosines.min()), faults, notes)


def _batch(values: ArrayLike, what: str) -> Doubles:
    array = real_array(values, what)
    if array.ndim < 2 or not array.size:
        raise InputError(f"The {what} must have a row for each input, not the shape {array.shape}.")
    return array.astype(np.float64)


def _best_layout(rows: Doubles, source: Doubles) -> tuple[str, Doubles]:
    if not np.isfinite(source).all() or not source.any():
        raise InputError("The reference holds NaN or infinity, or only zeros.", "Compute it again.")
    candidates = layouts(source)
    # Who reads a packed tensor as if it were plain stops before the end of its padding.
    fitting = {
        name: paired_cosines(rows, values[:, : rows.shape[1]])
        for name, values in candidates.items()
        if len(rows) == len(source) and rows.shape[1] in (values.shape[1], source[0].size)
    }
    if not fitting:
        raise InputError(
            f"Features of the shape {rows.shape} fit no layout of a reference of {source.shape}.",
            "Compute both from the same inputs, at the same layer.",
        )
    best = max(fitting, key=lambda name: fitting[name].mean())
    # Where none is near, the best is a matter of chance.
    plain = fitting.get(SOURCE_LAYOUT)
    if plain is not None and 1 - fitting[best].mean() >= (1 - plain.mean()) / 2:
        best = SOURCE_LAYOUT
    return best, fitting[best]
