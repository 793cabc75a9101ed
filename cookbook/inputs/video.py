"""Frames of a video file as a player shows them, and a way to write some."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cookbook.core.errors import InputError, needs_extra, not_found
from cookbook.core.files import atomic_file
from cookbook.core.progress import warn
from cookbook.inputs.photos import MAX_MEGAPIXELS, Pixels

with needs_extra("video", "Reading or writing a video"):
    import av

# Others, such as playlists, would have FFmpeg open further files or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,h264,hevc,m4v,mjpeg,yuv4mpegpipe"
_WRITTEN = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
_USUAL_FPS = 25
_MISSING_SECONDS = 0.5  # less than this is a container's rounding
STDIN = Path("-")


class TimedFrame(NamedTuple):
    seconds: float
    pixels: Callable[[], Pixels]  # most frames are never sampled, so none is converted unasked


def frame_rate(path: Path) -> float:
    with _opened(path) as stream:
        return float(stream.average_rate or stream.guessed_rate or _USUAL_FPS)


def read_frames(path: Path) -> Iterator[Pixels]:
    """Yield upright `(height, width, 3)` RGB frames, so that any length fits in memory."""
    with _opened(path) as stream:
        for frame in stream.container.decode(stream):
            yield _upright(frame)


def read_timed_frames(source: Path) -> Iterator[TimedFrame]:
    """Read a file, a camera such as /dev/video0, or `STDIN`. Damage ends it, with a warning."""
    with _opened(source, live=True) as stream:
        step, first, seconds = 1 / float(stream.guessed_rate or _USUAL_FPS), None, 0.0
        try:
            for number, frame in enumerate(stream.container.decode(stream)):
                seconds = number * step if frame.time is None else frame.time
                first = seconds if first is None else first
                step = float(frame.duration * stream.time_base) if frame.duration else step
                yield TimedFrame(seconds - first, partial(_upright, frame))
        except av.FFmpegError:
            if first is None:
                raise
            warn(f"{source} is damaged or cut short after {seconds - first:.1f} s.")
            return
        read, promised = seconds + step - (first or 0), _promised_seconds(stream)
        if source.is_file() and promised - read > _MISSING_SECONDS:
            warn(f"{source} is cut short: it holds {read:.1f} of {promised:.1f} s.")


def _promised_seconds(stream: Any) -> float:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    alone = len(stream.container.streams) == 1  # sound may outlast the pictures
    return float(alone and (stream.container.duration or 0) / av.time_base)


def _upright(frame: Any) -> Pixels:
    pixels = frame.to_ndarray(format="rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _WRITTEN:
        raise InputError(f"Cannot write {path}.", f"End its name with {' or '.join(_WRITTEN)}.")


def write_video(path: Path, frames: Iterable[Pixels], fps: float) -> None:
    """Write H.264. The file appears whole or not at all."""
    check_video_name(path)
    with atomic_file(path) as file, av.open(file, "w", _WRITTEN[path.suffix.lower()]) as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        for number, pixels in enumerate(frames):
            odd = [(0, side % 2) for side in pixels.shape[:2]]  # which players cannot show
            even = np.pad(pixels, [*odd, (0, 0)], "edge")
            if not number:
                stream.height, stream.width = even.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        container.mux(stream.encode())


@contextmanager
def _container(path: Path, live: bool) -> Iterator[Any]:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    opened = partial(av.open, mode="r", container_options=options, metadata_errors="replace")
    if live and path == STDIN:
        # Unbuffered, so that a frame does not wait for the ones behind it.
        with open(sys.stdin.fileno(), "rb", 0, closefd=False) as pipe, opened(pipe) as container:
            yield container
    elif live and path.is_char_device():
        with av.open(str(path), "r", "v4l2") as container:
            yield container
    elif path.is_file():
        with path.open("rb") as file, opened(file) as container:
            yield container
    else:
        raise not_found("video at", path)


@contextmanager
def _opened(path: Path, *, live: bool = False) -> Iterator[Any]:
    try:
        with _container(path, live) as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise InputError(f"{path} holds no pictures that can be read.", "Name a video.")
            stream = container.streams.video[0]
            if stream.width * stream.height > MAX_MEGAPIXELS * 1e6:
                raise InputError(f"{path} is over {MAX_MEGAPIXELS} megapixels.", "Scale it down.")
            yield stream
    except (av.FFmpegError, OSError) as error:
        cause = f"Cannot read {path} as a video ({error.strerror})."
        raise InputError(cause, "Copy it again, or make it an MP4.") from error
