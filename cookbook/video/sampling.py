"""Evenly spaced frames from uneven ones, and full windows of them."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from cookbook.core.errors import InputError
from cookbook.core.progress import warn
from cookbook.inputs.photos import Pixels, fitted
from cookbook.inputs.preprocessing import Preprocessing
from cookbook.inputs.video import TimedFrame, read_timed_frames

LONGEST_GAP = 1.0  # seconds without a frame; a longer wait breaks the stream

Item = TypeVar("Item")


class Sample(NamedTuple):
    number: int  # it skips one where the stream broke
    seconds: float
    pixels: Pixels


def evenly_spaced(frames: Iterable[TimedFrame], fps: float) -> Iterator[Sample]:
    """Yield the frame nearest to each tick of a steady clock, which restarts after a break."""
    previous, number, start, ticks = None, -1, 0.0, 0
    for frame in frames:
        if previous is None or abs(frame.seconds - previous.seconds) > LONGEST_GAP:
            previous, number, start, ticks = frame, number + 1, frame.seconds, 0
        elif frame.seconds < previous.seconds:  # AVI stamps frames in their order of decoding
            continue
        while (tick := start + ticks / fps) <= frame.seconds + 1e-6:
            nearest = previous if tick - previous.seconds < frame.seconds - tick else frame
            yield Sample(number, tick, nearest.pixels())
            number, ticks = number + 1, ticks + 1
        previous = frame


def read_samples(source: Path, fps: float, picture: Preprocessing) -> Iterator[Sample]:
    """Yield evenly spaced frames, at the size that a network takes."""
    expected = 0
    for number, seconds, pixels in evenly_spaced(read_timed_frames(source), fps):
        if number != expected:
            warn(f"{source} breaks off before {seconds:.1f} s. No window spans that gap.")
        expected = number + 1
        yield Sample(number, seconds, np.asarray(fitted(Image.fromarray(pixels), picture)))


def too_short(source: Path, frames: int, fps: float) -> InputError:
    return InputError(
        f"{source} is too short: a window needs {(frames - 1) / fps:.2g} s without a break.",
        "Use a longer clip, or train with a higher --fps.",
    )


class Window(Generic[Item]):
    """The latest items with consecutive numbers. It is due when full, and then every `stride`."""

    def __init__(self, length: int, stride: int) -> None:
        self.items: deque[Item] = deque(maxlen=length)
        self._length, self._stride, self._next, self._run = length, stride, 0, 0

    def add(self, number: int, item: Item) -> bool:
        """Add a frame, and return whether a window is due."""
        if number != self._next:
            self.items.clear()
            self._run = 0
        self.items.append(item)
        self._next, self._run = number + 1, self._run + 1
        return self._run >= self._length and (self._run - self._length) % self._stride == 0
