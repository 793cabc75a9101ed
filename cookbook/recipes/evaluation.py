"""A bundle's recall on captioned photos, alone or beside transformers in float32."""

from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from cookbook.core.bundle import Bundle
from cookbook.core.cache import cached_folder
from cookbook.core.errors import needs_extra
from cookbook.core.parallel import usable_cores
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.measure.estimates import Estimate
from cookbook.measure.parity import Parity, measure_parity
from cookbook.measure.recall import rank_answers, recall, recall_change
from cookbook.runtimes.loading import load_image_encoder, load_text_encoder
from cookbook.vectors.embeddings import Embeddings


@dataclass(frozen=True)
class Evaluation:
    photos: int
    captions: int
    # "recall", and beside a reference also "reference_recall" and "recall_change"
    tables: dict[str, dict[int, Estimate]]
    parity: dict[str, Parity]

    def as_json(self) -> dict[str, Any]:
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
    return Evaluation(len(photos), len(captions), tables, parity)


def _reference_vectors(bundle: Bundle, data: CaptionedPhotos) -> tuple[Embeddings, Embeddings]:
    """They take longer than ours, and are the same for every bundle of a checkpoint."""
    snapshot = bundle.snapshot
    with needs_extra("host", "--reference"):
        from cookbook.recipes.towers import Towers

        key = [snapshot.space_id, metadata.version("transformers"), data.digests()]

    def embed(folder: Path) -> None:
        from cookbook.models.reference import Reference

        peer = Reference(Towers(snapshot).checkpoint, snapshot.space_id)
        photos = peer.embed_photos(data.photos, "Photos in transformers")
        captions = peer.embed_texts(data.captions, "Captions in transformers")
        np.savez(folder / "vectors.npz", photos=photos.vectors, captions=captions.vectors)

    with np.load(cached_folder("reference", key, embed) / "vectors.npz") as stored:
        photos, captions = (
            Embeddings(stored[k], snapshot.space_id) for k in ("photos", "captions")
        )
    return photos, captions
