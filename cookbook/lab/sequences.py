"""Sequences to try trackers on: a folder's, made-up ones, and either under a moving camera."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from cookbook.core.cache import package_file
from cookbook.core.errors import InputError
from cookbook.core.files import files_digest, short_digest
from cookbook.inputs.photos import Pixels, load_photo
from cookbook.inputs.preprocessing import make_preprocessing
from cookbook.inputs.video import frame_rate, read_frames, write_video
from cookbook.lab.datasets import cached_tree, sample_photos
from cookbook.tracking.association import iou
from cookbook.tracking.mot import Boxes, read_boxes, write_boxes
from cookbook.vectors.distances import Doubles

_WALKS = ("TUD-Campus", "TUD-Stadtmitte")
_SIZE, _FPS = (640, 480), 25.0
_PICTURES = 11  # a backdrop, and one for each person


@dataclass(frozen=True)
class Sequence:
    name: str
    fps: float
    truth: Boxes
    detections: Boxes
    frames: Callable[[], Iterator[Pixels]]

    def digest(self) -> str:
        return short_digest([b.rows().round(2).tolist() for b in (self.truth, self.detections)])


def sequence_folders(
    sequences: str = "",
    detections: str = "det_frcnn.txt",
    *,
    count: int = 2,
    photos: str = "",
    seed: int = 0,
    camera: tuple[int, float, float] | None = None,
) -> list[Path]:
    """Return up to `count` folders, each with `video.mp4`, `gt/gt.txt` and `det/det.txt`.

    They are copies of those in `sequences`. If that is empty they are made up, from `photos` or the
    demo's. `camera` adds motion: its seed, and a pan and a shake in pixels a frame.
    """
    if sequences:
        folder = Path(sequences).expanduser()
        found = read_sequences(folder, detections)[:count]
        sources = sorted(folder.glob("*/video.mp4")) or [folder / "video.mp4"]
    else:
        sources = list(islice(cycle(sample_photos(_PICTURES, photos)), _PICTURES))
        found = made_up_sequences(sources, seed)[:count]
    if camera:
        found = [with_moving_camera(sequence, *camera) for sequence in found]

    def write(folder: Path) -> None:
        for sequence, source in zip(found, sources, strict=False):
            write_boxes(folder / sequence.name / "gt" / "gt.txt", sequence.truth)
            write_boxes(folder / sequence.name / "det" / "det.txt", sequence.detections)
            if sequences and not camera:
                shutil.copyfile(source, folder / sequence.name / "video.mp4")
            else:
                write_video(folder / sequence.name / "video.mp4", sequence.frames(), sequence.fps)

    key = [[(each.name, each.digest()) for each in found], files_digest(sources)]
    return [cached_tree("sequences", key, write) / each.name for each in found]


def read_sequences(folder: Path, detections: str = "det_frcnn.txt") -> list[Sequence]:
    """Read each subfolder that has `video.mp4`, `gt/gt.txt` and the detections under `det/`."""
    videos = sorted(folder.glob("*/video.mp4")) or sorted(folder.glob("video.mp4"))
    if not videos:
        raise InputError(f"{folder} holds no NAME/video.mp4.", "Give each sequence such a folder.")
    sequences = []
    for video in videos:
        truth = read_boxes(video.parent / "gt" / "gt.txt")
        counted = Boxes.of(truth.rows()[truth.scores != 0])  # 0 marks a box to be ignored
        found, frames = read_boxes(video.parent / "det" / detections), partial(read_frames, video)
        sequences.append(Sequence(video.parent.name, frame_rate(video), counted, found, frames))
    return sequences


def made_up_sequences(paths: list[Path], seed: int) -> list[Sequence]:
    """Move photos as real people walked, and simulate a detector that misses hidden ones."""
    data = package_file("motmetrics", "motmetrics/data", "track-peers", "The demo sequences")
    whole = make_preprocessing(
        width=_SIZE[0], height=_SIZE[1], filter="bicubic", mean=(0, 0, 0), std=(1, 1, 1)
    )
    pictures = [Image.fromarray(load_photo(path, whole).pixels) for path in paths]
    sequences = []
    for name in _WALKS:
        truth = read_boxes(data / name / "gt.txt")
        found = _detected(truth, np.random.default_rng(seed))
        frames = partial(_painted, truth, pictures)
        sequences.append(Sequence(f"made up after {name}", _FPS, truth, found, frames))
    return sequences


def with_moving_camera(sequence: Sequence, seed: int, pan: float, shake: float) -> Sequence:
    """Add a sweep of top speed `pan`, and a shake of deviation `shake`, in pixels a frame.

    The picture moves on a larger canvas, so that every box stays as visible as it was.
    """
    count = int(max(sequence.truth.frames.max(), sequence.detections.frames.max())) + 1
    path = np.random.default_rng(seed).normal(0, shake, (count, 2))
    path[:, 0] += pan * sequence.fps / 2 * np.sin(2 * np.arange(count) / sequence.fps)
    offsets = (path - path.min(axis=0)).round().astype(int)

    def moved(boxes: Boxes) -> Boxes:
        return replace(boxes, boxes=boxes.boxes + np.pad(offsets[boxes.frames], [(0, 0), (0, 2)]))

    def frames() -> Iterator[Pixels]:
        for offset, pixels in zip(offsets[1:], sequence.frames(), strict=False):
            margins = np.column_stack([offset, offsets.max(axis=0) - offset])[::-1]
            yield np.pad(pixels, [*margins, (0, 0)])

    truth, detections = moved(sequence.truth), moved(sequence.detections)
    return replace(sequence, truth=truth, detections=detections, frames=frames)


def _back_to_front(boxes: Doubles) -> np.ndarray:
    return np.argsort(boxes[:, 1] + boxes[:, 3], kind="stable")  # nearer feet are lower


def _painted(truth: Boxes, pictures: list[Image.Image]) -> Iterator[Pixels]:
    backdrop = Image.blend(pictures[0], Image.new("RGB", _SIZE, "gray"), 0.75)
    for frame in range(1, truth.frames.max() + 1):
        canvas, rows = backdrop.copy(), truth.in_frame(frame)
        for at in _back_to_front(truth.boxes[rows]):
            left, top, width, height = truth.boxes[rows][at].round().astype(int).tolist()
            picture = pictures[truth.ids[rows][at]]
            canvas.paste(picture.resize((width, height), reducing_gap=1.0), (left, top))
        yield np.asarray(canvas)


def _detected(truth: Boxes, random: np.random.Generator) -> Boxes:
    found = []
    for frame in np.unique(truth.frames):
        boxes = truth.boxes[truth.in_frame(frame)]
        boxes = boxes[_back_to_front(boxes)]
        hidden = np.triu(iou(boxes, boxes), 1).max(axis=1)
        for box, covered in zip(boxes, hidden, strict=True):
            if covered < 0.25 and random.random() > 0.05:
                jitter = random.normal(0, 0.05, 4) * np.tile(box[2:], 2)
                found.append([frame, -1, *(box + jitter), random.uniform(0.75, 1) - covered])
        if random.random() < 0.2:  # a false alarm
            found.append([frame, -1, *random.uniform(0, 300, 2), 60, 150, random.uniform(0.5, 0.9)])
    return Boxes.of(found)
