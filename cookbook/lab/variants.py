"""Measuring snapshots that differ by one mistake, without building a bundle for each."""

from dataclasses import asdict

from cookbook.bundle.encoders import ImageEncoder, TextEncoder
from cookbook.bundle.snapshot import SearchSnapshot
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.toolchain.evaluation.recall import Ranks, rank_answers, recall
from cookbook.toolchain.towers import Towers
from cookbook.vectors.embeddings import Embeddings


class Evaluator:
    """Keeps vectors by their version, so a snapshot pays only for the side that it changes."""

    def __init__(self, data: CaptionedPhotos) -> None:
        self.data = data
        self._vectors: dict[str, Embeddings] = {}
        self._towers: Towers | None = None

    def towers(self, snapshot: SearchSnapshot) -> Towers:
        self._towers = self._towers.of(snapshot) if self._towers else Towers(snapshot)
        return self._towers

    def photos(self, snapshot: SearchSnapshot) -> Embeddings:
        if (version := snapshot.feature_version) not in self._vectors:
            encoder = ImageEncoder(self.towers(snapshot).graph("image").open(1), snapshot)
            self._vectors[version] = encoder.embed_photos(self.data.photos, "Photos")
        return self._vectors[version]

    def captions(self, snapshot: SearchSnapshot) -> Embeddings:
        if (version := snapshot.query_version) not in self._vectors:
            towers = self.towers(snapshot)
            encoder = TextEncoder(towers.graph("text").open(1), snapshot, towers.tokenizer)
            self._vectors[version] = encoder.embed_texts(self.data.captions, "Captions")
        return self._vectors[version]

    def ranks(self, snapshot: SearchSnapshot) -> Ranks:
        return rank_answers(self.captions(snapshot), self.photos(snapshot), self.data.answers)

    def with_recall(self, snapshot: SearchSnapshot, ranks: Ranks) -> SearchSnapshot:
        estimates = recall(ranks, self.data.answers)
        results = {"recall": {str(depth): asdict(e) for depth, e in estimates.items()}}
        return snapshot.changed(results=results)
