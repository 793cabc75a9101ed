"""Recall@k of text-to-photo retrieval, with intervals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cookbook.backends.agreement import Parity, measure_parity
from cookbook.backends.config import PLAIN_ONNX
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.cache import exporter_key
from cookbook.bundle.encoders import load_image_encoder, load_text_encoder
from cookbook.core.cache import cached_folder
from cookbook.core.display import Blocks, Report, Table
from cookbook.core.errors import needs_extra
from cookbook.core.processes import usable_cores
from cookbook.core.statistics import Estimate, mean_with_interval, proportion
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.vectors.embeddings import Embeddings

DEPTHS = (1, 5, 10)
_ROW_TITLES = {
    "recall": "this bundle",
    "reference_recall": "transformers, float32",
    "recall_change": "difference",
}

Ranks = NDArray[np.int64]


def rank_answers(captions: Embeddings, photos: Embeddings, answers: Sequence[int]) -> Ranks:
    """Return the rank of each caption's photo among all photos, from 1. A tie counts against it."""
    ranks = []
    for start in range(0, len(captions), 1024):
        chunk = Embeddings(captions.vectors[start : start + 1024], captions.space)
        scores = chunk.similarities(photos)
        right = scores[np.arange(len(chunk)), answers[start : start + 1024]]
        ranks.append((scores >= right[:, None]).sum(axis=1))
    return np.concatenate(ranks)


def recall(ranks: Ranks, answers: Sequence[int]) -> dict[int, Estimate]:
    return {depth: proportion(ranks <= depth, answers) for depth in DEPTHS}


def recall_change(ranks: Ranks, reference: Ranks, answers: Sequence[int]) -> dict[int, Estimate]:
    """Return the paired difference from a reference, which is far tighter than two intervals."""
    return {
        depth: mean_with_interval((ranks <= depth).astype(float) - (reference <= depth), answers)
        for depth in DEPTHS
    }


def recall_tolerance(captions: int) -> float:
    """Return the points that a check allows: another CPU may flip two captions, or one in 100."""
    return round(max(250 / captions, 1.0), 2)


@dataclass(frozen=True)
class Evaluation(Report):
    """A bundle's recall.

    Attributes:
        ok: Recall@1 is at least `at_least`, or that was not given.
        photos: How many photos were searched.
        captions: How many captions were asked.
        recall: For 1, 5 and 10, the `value`, `low` and `high` of Recall@k in percent.
    """

    identities: dict[str, str]
    photos: int
    captions: int
    tables: dict[str, dict[int, Estimate]]  # by the keys of _ROW_TITLES
    parity: dict[str, Parity]
    at_least: float | None = None

    @property
    def ok(self) -> bool:
        return self.recall[1].value >= (self.at_least or 0)

    @property
    def recall(self) -> dict[int, Estimate]:
        return self.tables["recall"]

    def blocks(self) -> Blocks:
        yield f"{self.captions:,} captions among {self.photos:,} photos, in % with 95% intervals"
        rows = [(_ROW_TITLES[name], *table.values()) for name, table in self.tables.items()]
        yield Table(rows, ("", *(f"Recall@{depth}" for depth in DEPTHS)))
        for side, parity in self.parity.items():
            cosines = f"mean {parity.cosine_mean}, worst {parity.cosine_min}"
            yield f"{side} cosine to transformers: {cosines}"
        if not self.ok:
            yield f"Recall@1 is below {self.at_least:g}."

    def as_json(self) -> dict[str, Any]:
        return self.identities | self.results()

    def results(self) -> dict[str, Any]:
        tables = {
            name: {str(depth): asdict(estimate) for depth, estimate in table.items()}
            for name, table in self.tables.items()
        }
        parity = {f"{side}_parity": asdict(parity) for side, parity in self.parity.items()}
        return {"photos": self.photos, "captions": self.captions, **tables, **parity}


def evaluate_bundle(bundle: Bundle, data: CaptionedPhotos, *, reference: bool) -> Evaluation:
    peer = _reference_vectors(bundle, data) if reference else None
    photos = load_image_encoder(bundle, callers=usable_cores()).embed_photos(data.photos, "Photos")
    captions = load_text_encoder(bundle).embed_texts(data.captions, "Captions")
    ranks = rank_answers(captions, photos, data.answers)
    tables, parity = {"recall": recall(ranks, data.answers)}, {}
    if peer:
        peer_photos, peer_captions = peer
        peer_ranks = rank_answers(peer_captions, peer_photos, data.answers)
        tables["reference_recall"] = recall(peer_ranks, data.answers)
        tables["recall_change"] = recall_change(ranks, peer_ranks, data.answers)
        parity["image"] = measure_parity(peer_photos, photos)
        parity["text"] = measure_parity(peer_captions, captions)
    return Evaluation(bundle.snapshot.identities(), len(photos), len(captions), tables, parity)


def _reference_vectors(bundle: Bundle, data: CaptionedPhotos) -> tuple[Embeddings, Embeddings]:
    """Return transformers' vectors, cached, as every bundle of a checkpoint has the same."""
    snapshot = bundle.search_snapshot
    with needs_extra("host", "--reference"):
        from cookbook.toolchain.towers import Towers

        key = [snapshot.space_id, exporter_key(PLAIN_ONNX), data.digests()]

    def embed(folder: Path) -> None:
        from cookbook.toolchain.models.reference import Reference

        peer = Reference(Towers(snapshot).checkpoint, snapshot.space_id)
        photos = peer.embed_photos(data.photos, "Photos in transformers")
        captions = peer.embed_texts(data.captions, "Captions in transformers")
        np.savez(folder / "vectors.npz", photos=photos.vectors, captions=captions.vectors)

    with np.load(cached_folder("reference", key, embed) / "vectors.npz") as stored:
        space = snapshot.space_id
        return Embeddings(stored["photos"], space), Embeddings(stored["captions"], space)
