"""A video model's folder: a bundle for the window and, for some methods, one for each frame."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cookbook.core.bundle import LABELS, NetworkBundle
from cookbook.core.errors import InputError
from cookbook.core.locations import similar_path
from cookbook.inputs.photos import Pixels, to_tensor
from cookbook.matching.features import FeatureExtractor
from cookbook.measure.agreement import measure_agreement, tolerance_for
from cookbook.runtimes.parts import network_part
from cookbook.runtimes.runner import Runner
from cookbook.vectors.embeddings import Floats
from cookbook.video.packing import normalised, packed
from cookbook.video.sampling import Sample, Window

WINDOW, FRAME = "window", "frame"


@dataclass(frozen=True)
class Verdict:
    """On one window: each class's probability, or else why it was lost."""

    start: float
    end: float
    probabilities: tuple[float, ...] = ()
    lost: str = ""


class VideoModel:
    """Each network loads at its first use, so a device and its server hold only their own."""

    def __init__(self, folder: Path) -> None:
        if not (folder / WINDOW).is_dir():
            raise InputError(
                f"There is no video model at {folder}.{similar_path(folder)} "
                "Name one method's folder from 'cookbook video train'."
            )
        self.folder, self.bundle = folder, NetworkBundle.open(folder / WINDOW)
        if not (video := self.bundle.snapshot.video):
            raise InputError(f"{folder} takes no video. Make one with 'cookbook video train'.")
        self.video = video
        self.labels = (folder / WINDOW / LABELS).read_text(encoding="utf-8").splitlines()

    @cached_property
    def extractor(self) -> FeatureExtractor:
        extractor = FeatureExtractor(NetworkBundle.open(self.folder / FRAME))
        if extractor.feature_version != self.video.features:
            raise InputError(
                f"{self.folder / FRAME} makes other features than the model was trained on. "
                "Copy the whole folder again."
            )
        return extractor

    @cached_property
    def runner(self) -> Runner:
        part = network_part(self.bundle)
        runner = part.graph.open(threads=1)
        agreement = measure_agreement(part.expected[:1], [runner.run(part.probes[0])])
        if not agreement.within(tolerance_for(part.graph.settings)):
            raise InputError(
                f"{self.folder} no longer gives torch's outputs ({agreement}). "
                "Install the runtime's version that its snapshot.json records."
            )
        return runner

    def encode(self, pixels: Pixels) -> Floats:
        """The work on one frame, which every window that holds it shares."""
        if self.video.packing:
            return np.asarray(to_tensor(pixels, self.video.picture)[0])
        return normalised(self.extractor.of_pixels(pixels).ravel(), self.video.normalisation)

    def logits(self, encoded: Sequence[Floats]) -> Floats:
        stack, packing = np.stack(encoded), self.video.packing
        outputs = self.runner.run({"window": packed(stack, packing) if packing else stack[None]})
        return np.asarray(outputs["logits"][0])

    def probabilities(self, encoded: Sequence[Floats]) -> Floats:
        logits = self.logits(encoded)
        odds = np.exp(logits - logits.max())
        return np.asarray(odds / odds.sum())

    def looked_at(self, window: Sequence[Pixels]) -> Sequence[Pixels]:
        return [window[len(window) // 2]] if self.video.method == "frame" else window

    def classify(self, window: Sequence[Pixels]) -> Floats:
        if len(window) != self.video.frames:
            raise InputError(f"A window has {self.video.frames} frames, not {len(window)}.")
        return self.probabilities([self.encode(pixels) for pixels in self.looked_at(window)])

    def stream(self, samples: Iterable[Sample], stride: int) -> Iterator[Verdict]:
        """No frame is encoded twice, however much the windows overlap."""
        window = Window[Sample](self.video.frames, stride)
        encoded: deque[Floats] = deque(maxlen=self.video.frames)
        single = self.video.method == "frame"
        for sample in samples:
            if not single:
                encoded.append(self.encode(sample.pixels))
            if window.add(sample.number, sample):
                if single:
                    found = self.classify([held.pixels for held in window.items])
                else:
                    found = self.probabilities(encoded)
                yield Verdict(window.items[0].seconds, sample.seconds, tuple(found.tolist()))
