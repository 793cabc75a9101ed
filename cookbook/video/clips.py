"""Labelled clips from a user's folder, cut into windows and split by their source."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cookbook.core.errors import InputError, similar_path
from cookbook.core.files import file_digest, short_digest
from cookbook.core.progress import track, warn
from cookbook.inputs.photos import Pixels
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.inputs.table import read_whole_table
from cookbook.video.sampling import Window, read_samples, too_short

TABLE = "labels.csv"
WINDOWS_PER_CLIP = 3
LIMIT_GB = 4
_TEST_SHARE = 0.3
_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".ts", ".mts", ".mpg", ".3gp", ".gif")


@dataclass(frozen=True)
class Clip:
    label: str
    group: str  # clips from one source share it
    held_out: bool
    windows: Pixels  # (windows, time, height, width, 3)


@dataclass(frozen=True)
class Task:
    clips: Sequence[Clip]
    fps: float
    digest: str  # of its sources, as decoded pixels may differ from one CPU to the next

    @property
    def labels(self) -> list[str]:
        return sorted({clip.label for clip in self.clips})

    @property
    def train(self) -> list[Clip]:
        return [clip for clip in self.clips if not clip.held_out]

    @property
    def test(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.held_out]


@dataclass(frozen=True)
class Listed:
    file: Path
    label: str
    group: str
    held_out: bool | None


def read_task(folder: Path, frames: int, fps: float, picture: Preprocessing) -> Task:
    """Read a folder's clips. One that gives no window is named and left out."""
    listed = list_clips(folder)
    most = len(listed) * WINDOWS_PER_CLIP * frames * picture.width * picture.height * 3
    if most > LIMIT_GB * 1e9:
        raise InputError(f"The clips would take over {LIMIT_GB} GB.", "Use fewer, or lower --size.")
    clips, sources = [], []
    for entry in track(listed, "Reading clips", len(listed)):
        try:
            windows = _windows(entry.file, frames, fps, picture)
            clips.append(Clip(entry.label, entry.group, bool(entry.held_out), windows))
            sources.append([file_digest(entry.file), entry.label, entry.held_out])
        except InputError as error:
            warn(f"Left out: {error}")
    task = Task(clips, fps, short_digest(sources))
    if len(task.labels) < 2:
        raise InputError(f"{folder} needs two or more classes.", "Give each a folder of its clips.")
    for side, part in (("train", task.train), ("test", task.test)):
        if lacking := set(task.labels) - {clip.label for clip in part}:
            raise InputError(f"'{min(lacking)}' has no clip to {side} on.", "Add more clips of it.")
    return task


def list_clips(folder: Path) -> list[Listed]:
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder.", similar_path(folder) or " Check the path.")
    if (folder / TABLE).exists():
        listed = _from_table(folder / TABLE)
    else:
        names = (path.relative_to(folder) for path in sorted(folder.glob("*/**/*")))
        listed = [  # copies of one file are one group
            Listed(folder / name, name.parts[0], file_digest(folder / name), None)
            for name in names
            if name.suffix.lower() in _SUFFIXES
            and (folder / name).is_file()
            and not any(part.startswith(".") for part in name.parts)
        ]
    return _split(listed) if any(entry.held_out is None for entry in listed) else listed


def _from_table(table: Path) -> list[Listed]:
    header, rows = read_whole_table(table, ("file", "label"))
    listed, sides = [], dict[str, str | None]()
    for row in rows:
        cells, where = dict(zip(header, row.cells, strict=True)), f"{table}, line {row.line}"
        file, side = cells["file"].replace("\\", "/"), cells.get("split")
        group, side = cells.get("group") or file, side and side.casefold()
        if not (file and cells["label"]):
            raise InputError(f"{where}: a clip needs a file and a label.", "Fill both in.")
        if side not in ("train", "test", None):
            raise InputError(f"{where}: the split is '{side}'.", "Make it train or test.")
        if sides.setdefault(group, side) != side:
            raise InputError(f"{where}: '{group}' is in both train and test.", "Choose one side.")
        held_out = None if side is None else side == "test"
        listed.append(Listed(table.parent / file, cells["label"], group, held_out))
    return listed


def _split(listed: list[Listed]) -> list[Listed]:
    """Hold out a seeded share of each class's groups."""
    chance, held_out = random.Random(0), dict[str, bool]()
    for label in sorted({entry.label for entry in listed}):
        groups = sorted({entry.group for entry in listed if entry.label == label} - set(held_out))
        chance.shuffle(groups)
        held_out |= {g: at < round(len(groups) * _TEST_SHARE) for at, g in enumerate(groups)}
    return [replace(entry, held_out=held_out[entry.group]) for entry in listed]


def _windows(file: Path, frames: int, fps: float, picture: Preprocessing) -> Pixels:
    window, found = Window[Pixels](frames, stride=frames), []
    for sample in read_samples(file, fps, picture):
        if window.add(sample.number, sample.pixels):
            found.append(np.stack(window.items))
            if len(found) == WINDOWS_PER_CLIP:
                break
    if not found:
        raise too_short(file, frames, fps)
    return np.stack(found)
