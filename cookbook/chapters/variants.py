"""Measuring snapshots that differ by one mistake, without building a bundle for each."""

from dataclasses import asdict

from cookbook.core.snapshot import Snapshot
from cookbook.inputs.captions import CaptionedPhotos
from cookbook.measure.recall import Ranks, rank_answers, recall
from cookbook.recipes.towers import Towers
from cookbook.runtimes.encoders import ImageEncoder, TextEncoder
from cookbook.vectors.embeddings import Embeddings


class Evaluator:
    """Keeps vectors by their version, so a snapshot pays only for the side that it changes."""

    def __init__(self, data: CaptionedPhotos) -> None:
        self.data = data
        self._vectors: dict[str, Embeddings] = {}

    def photos(self, snapshot: Snapshot) -> Embeddings:
        if (version := snapshot.feature_version) not in self._vectors:
            encoder = ImageEncoder(Towers(snapshot).runner("image"), snapshot)
            self._vectors[version] = encoder.embed_photos(self.data.photos, "Photos")
        return self._vectors[version]

    def captions(self, snapshot: Snapshot) -> Embeddings:
        if (version := snapshot.query_version) not in self._vectors:
            towers = Towers(snapshot)
            runner = towers.runner("text")
            encoder = TextEncoder(runner, snapshot, towers.checkpoint.vocabulary)
            self._vectors[version] = encoder.embed_texts(self.data.captions, "Captions")
        return self._vectors[version]

    def ranks(self, snapshot: Snapshot) -> Ranks:
        return rank_answers(self.captions(snapshot), self.photos(snapshot), self.data.answers)

    def with_recall(self, snapshot: Snapshot, ranks: Ranks) -> Snapshot:
        estimates = recall(ranks, self.data.answers)
        results = {"recall": {str(depth): asdict(e) for depth, e in estimates.items()}}
        return snapshot.changed(results=results)
