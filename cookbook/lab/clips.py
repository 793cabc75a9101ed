"""Clips for the chapters on video, with a frozen backbone's features of their frames."""

import csv
from pathlib import Path

import numpy as np

from cookbook.bundle.encoders import FeatureExtractor
from cookbook.core.cache import cached_folder, source_digest
from cookbook.core.progress import track
from cookbook.inputs.video import write_video
from cookbook.lab.datasets import cached_tree
from cookbook.video.clips import TABLE, Task, read_task
from cookbook.video.motion_task import motion_task
from cookbook.video.training import load_backbone

_FRAMES, _FPS = 8, 5.0


class Clips:
    """The first window of each clip: eight frames, at five a second and `size` pixels square.

    `clips` is a folder as `cookbook video train` takes it. If it is empty, four clips are made up
    from each of so many `scenes`, over the demo photos or those of `photos`.
    `model` is the backbone.

    Attributes:
        folder: The clips as files, for `cookbook video train`.
        frames: Their pixels, as `(clips, 8, size, size, 3)`.
        features: The backbone's output for each frame, as `(clips, 8, width)`.
        labels: Each clip's class.
        groups: Each clip's source. Clips of one source must stay on one side of any split.
        held_out: Whether `cookbook video train` keeps the clip to report on.
        backbone: The backbone's `Bundle`, for MNN.
        digest: A digest of what the clips were made from.
    """

    def __init__(
        self,
        model: str,
        size: int,
        clips: str = "",
        *,
        scenes: int = 200,
        photos: str = "",
        seed: int = 0,
    ) -> None:
        backbone = load_backbone(model, size)
        self.backbone, self.folder, made_up = backbone.bundle, Path(clips).expanduser(), None
        if not clips:
            made_up = motion_task(backbone.picture, _FRAMES, _FPS, scenes, photos, seed)
            key = [made_up.digest, size, source_digest("video/motion_task.py")]
            self.folder = cached_tree("clips", key, lambda folder: _write(made_up, folder))
        task = read_task(self.folder, _FRAMES, _FPS, backbone.picture)
        self.digest = (made_up or task).digest
        self.frames = np.stack([clip.windows[0] for clip in task.clips])
        self.labels = np.array([clip.label for clip in task.clips])
        self.groups = np.array([clip.group for clip in task.clips])
        self.held_out = np.array([clip.held_out for clip in task.clips])

        def embed(folder: Path) -> None:
            extractor = FeatureExtractor(self.backbone)
            windows = track(self.frames, "Embedding frames", len(self.frames))
            rows = [[extractor.of_pixels(frame).ravel() for frame in each] for each in windows]
            np.save(folder / "features.npy", rows)

        folder = cached_folder("vectors", [self.backbone.id, task.digest], embed)
        self.features = np.load(folder / "features.npy")


def _write(task: Task, folder: Path) -> None:
    rows = [("file", "label", "group", "split")]
    for at, clip in enumerate(track(task.clips, "Writing clips", len(task.clips))):
        write_video(folder / f"{at:04}.mp4", clip.windows[0], task.fps)
        rows.append((f"{at:04}.mp4", clip.label, clip.group, "test" if clip.held_out else "train"))
    with (folder / TABLE).open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
