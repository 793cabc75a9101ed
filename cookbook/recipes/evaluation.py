"""A bundle's recall on captioned photos, alone or beside transformers in float32."""

from dataclasses import asdict, dataclass
from typing import Any

from cookbook.core.bundle import Bundle
from cookbook.core.errors import needs_extra
from cookbook.core.parallel import usable_cores
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.measure.parity import Parity, measure_parity
from cookbook.measure.recall import Estimate, rank_answers, recall, recall_change
from cookbook.runtimes.loading import load_image_encoder, load_text_encoder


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
    peer = _load_reference(bundle) if reference else None
    photos = load_image_encoder(bundle, callers=usable_cores()).embed_photos(data.photos, "Photos")
    captions = load_text_encoder(bundle).embed_texts(data.captions, "Captions")
    ranks = rank_answers(captions, photos, data.answers)
    tables, parity = {"recall": recall(ranks, data.answers)}, {}
    if peer:
        peer_photos = peer.embed_photos(data.photos, "Photos in transformers")
        peer_captions = peer.embed_texts(data.captions, "Captions in transformers")
        peer_ranks = rank_answers(peer_captions, peer_photos, data.answers)
        tables["reference_recall"] = recall(peer_ranks, data.answers)
        tables["recall_change"] = recall_change(ranks, peer_ranks, data.answers)
        parity["image"] = measure_parity(peer_photos, photos)
        parity["text"] = measure_parity(peer_captions, captions)
    return Evaluation(len(photos), len(captions), tables, parity)


def _load_reference(bundle: Bundle) -> Any:
    with needs_extra("host", "--reference"):
        from cookbook.models.reference import Reference
        from cookbook.recipes.towers import Towers

    return Reference(Towers(bundle.snapshot).checkpoint, bundle.snapshot.space_id)
