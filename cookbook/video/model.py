"""A video model's folder: a bundle for the window and, for some methods, one for each frame."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np

from cookbook.backends.graph import Runner
from cookbook.bundle.bundle import Bundle
from cookbook.bundle.encoders import FeatureExtractor
from cookbook.bundle.snapshot import NetworkSnapshot
from cookbook.core.errors import InputError, similar_path
from cookbook.core.processes import isolated
from cookbook.core.timing import own_peak_mb
from cookbook.inputs.photos import Pixels, to_tensor
from cookbook.inputs.preprocessing import Normalisation, Packing
from cookbook.vectors.embeddings import Floats
from cookbook.video.sampling import Sample, Window

WINDOW, FRAME = "window", "frame"
_RUNS = 9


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
                f"There is no video model at {folder}.",
                f"{similar_path(folder)} Name one method's folder from 'cookbook video train'.",
            )
        self.folder, self.bundle = folder, Bundle.open(folder / WINDOW)
        snapshot = self.bundle.snapshot
        if not (isinstance(snapshot, NetworkSnapshot) and (video := snapshot.video)):
            raise InputError(f"{folder} takes no video.", "Make one with 'cookbook video train'.")
        self.video = video
        self.labels = self.bundle.labels

    @cached_property
    def extractor(self) -> FeatureExtractor:
        extractor = FeatureExtractor(Bundle.open(self.folder / FRAME))
        if extractor.feature_version != self.video.features:
            raise InputError(
                f"{self.folder / FRAME} makes other features than the model was trained on.",
                "Copy the whole folder again.",
            )
        return extractor

    @cached_property
    def runner(self) -> Runner:
        return self.bundle.part().open()

    def encode(self, pixels: Pixels) -> Floats:
        """Do the work on one frame, which every window that holds it shares."""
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
        """Classify each window, encoding no frame twice however much the windows overlap."""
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


def packed(frames: Floats, packing: Packing) -> Floats:
    """Stack frames as channels. Frame-major is RGBRGB..., and channel-major RR..GG..BB.."""
    ordered = frames if packing == "frame-major" else frames.swapaxes(0, 1)
    shape = ordered.shape if packing == "5-d" else (-1, *frames.shape[2:])
    return np.ascontiguousarray(ordered).reshape(1, *shape)


def normalised(features: Floats, normalisation: Normalisation | None) -> Floats:
    if normalisation != "l2":
        return features
    lengths = np.linalg.norm(features, axis=-1, keepdims=True)
    return np.asarray(features / np.maximum(lengths, 1e-12), np.float32)


def running_cost(model: VideoModel, window: Pixels) -> dict[str, float]:
    """Median CPU time on one thread: for a whole window, and for one more frame of a stream."""
    return isolated(_run_alone, model.folder, window)


def _run_alone(folder: Path, window: Pixels) -> dict[str, float]:
    model = VideoModel(folder)
    held = [model.encode(frame) for frame in model.looked_at(list(window))]
    step_ms = _cpu_ms(lambda: model.probabilities([*held[1:], model.encode(window[-1])]))
    backbone_mb = model.extractor.graph.size_mb if model.video.features else 0
    return {
        "window_ms": _cpu_ms(lambda: model.classify(list(window))),
        "step_ms": step_ms,
        "size_mb": round(model.bundle.size_mb() + backbone_mb, 1),
        "peak_mb": round(own_peak_mb()),
    }


def _cpu_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_RUNS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return round(median(times) * 1e3, 1)
